"""The picture of a typical and the worst frame, with boxes, classes, confidences and skeletons beside the labels."""

from pathlib import Path

import numpy as np
from PIL import Image

from datamodules.geometry import fitted, map_boxes, resize_matrix, resized, to_crop
from datamodules.labels import Array, Labels, Predictions
from datamodules.photos import read_photo
from experiments.reports.colours import class_colour
from experiments.reports.painting import Panel, PosePainter, draw_labeled_box, write_sheet
from lightning_modules.metrics.boxes import detections, match_boxes
from lightning_modules.metrics.breakdown import pair_by_boxes

MIN_KEYPOINT_CONFIDENCE = 0.5
PANEL_SIZE = 690


def draw_frames(file: Path, labels: Labels, predictions: Predictions, title: str) -> None:
    order, detected = _frames_by_quality(labels, predictions), predictions.select(detections(predictions))
    truth = Predictions(
        labels.photo_index,
        labels.species_index,
        np.dstack([labels.keypoints, labels.labelled]),
        np.ones(len(labels.boxes)),
        labels.boxes,
    ).select(labels.boxed)
    rows = []
    for kind, image_index in (("Typical", order[len(order) // 2]), ("Worst", order[0])):
        captions = (f"{kind} frame", f"Labels of image {labels.photos[image_index].id!s:.40}")
        images = (_draw_instances(labels, image_index, instances) for instances in (detected, truth))
        rows.append(list(map(Panel, captions, images)))
    write_sheet(file, title, rows)


def _draw_instances(labels: Labels, image_index: int, instances: Predictions) -> Image.Image:
    """Return one image with those of `instances` that are in it."""
    # Labels and a classifier's given boxes have no confidence.
    has_scores = (instances.scores != 1).any()
    instances = instances.select(instances.photo_index == image_index)
    assert instances.boxes is not None
    photo = labels.photos[image_index]
    size = fitted(np.array(photo.size), PANEL_SIZE)
    canvas, matrix = resized(read_photo(photo), size), resize_matrix(size / np.array(photo.size))
    painter = PosePainter(labels.skeleton)
    for keypoints in instances.keypoints if instances.keypoints.size else ():
        painter.draw_pose(canvas, to_crop(keypoints[:, :2], matrix), keypoints[:, 2] >= MIN_KEYPOINT_CONFIDENCE)
    image = Image.fromarray(canvas)
    boxes = map_boxes(instances.boxes, matrix)
    for box, category_index, score in zip(boxes, instances.species_index, instances.scores, strict=True):
        name = " ".join(labels.species[category_index].name.split())[:24]
        draw_labeled_box(image, box, f"{name} {score:.2f}" if has_scores else name, class_colour(category_index))
    return image


def _frames_by_quality(labels: Labels, predictions: Predictions) -> Array:
    """The photos that have animals, worst first. A found animal of the right class counts its OKS, or else 1."""
    matches = match_boxes(labels, predictions)
    animals, rows = matches.pairs
    quality = np.zeros(len(labels.boxes))
    quality[animals] = labels.species_index[animals] == predictions.species_index[rows]
    if predictions.keypoints.size:
        pairs = pair_by_boxes(labels, predictions, matches)
        quality[pairs.animals] *= pairs.oks
    everything = np.r_[labels.photo_index[matches.animals], predictions.photo_index[matches.spurious]]
    photos = np.unique(labels.photo_index[matches.animals])
    return photos[np.argsort(np.bincount(labels.photo_index, quality)[photos] / np.bincount(everything)[photos])]
