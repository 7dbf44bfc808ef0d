"""COCO results files, read and written."""

from pathlib import Path

import numpy as np

from datamodules.errors import refuse, require
from datamodules.files import read_json
from datamodules.formats.coco import is_coco
from datamodules.formats.label_files import parse_labels
from datamodules.formats.records import Record, id_text, keypoint_triples, look_up, numbers, parse_each
from datamodules.formats.result_references import resolve_category_ids, resolve_image_ids
from datamodules.labels import Array, Labels, Predictions


def read_results(
    file: Path, labels: Labels, category_ids: dict[str, int] | None = None, notes: list[str] | None = None
) -> Predictions:
    """The predictions of a results file. A second labelling of the same photos is read as predictions too.

    Args:
        category_ids: The file's id for each class name, where these are not the labels' ids.
        notes: Receives the count of predictions that are left out.
    """
    content = read_json(file)
    if is_coco(content):
        second = parse_labels(file, content, labels.skeleton)
        refuse(second.problems)
        return _as_predictions(second.in_order_of(labels.skeleton), labels)
    require(isinstance(content, list), f"{file}: not a COCO results file, which is a list of predictions.")
    given = [record for record in content if isinstance(record, dict)]
    if len(given) == len(content):
        content = resolve_image_ids(file, given, labels)
        if notes is not None and len(content) < len(given):
            notes.append(f"{len(given) - len(content)} predictions are left out: the labels do not list their images.")
        if category_ids is not None:
            content = resolve_category_ids(file, content, labels, category_ids)
    boxed = all(record.get("bbox") for record in given)
    # Boxes alone are a detector's or a classifier's results.
    posed = not (given and boxed) or any(record.get("keypoints") for record in given)
    count = len(labels.skeleton.keypoints) * posed
    photo_index = {id_text(photo.id): index for index, photo in enumerate(labels.photos)}
    species_index = {id_text(species.id): index for index, species in enumerate(labels.species)}

    def prediction(record: Record) -> tuple[int, int, Array, float, Array]:
        triples, score = keypoint_triples(record, count) if count else np.empty((0, 3)), numbers(record, "score", 1)[0]
        require(np.isfinite(triples).all() and np.isfinite(score), "a keypoint or the score is not a finite number.")
        box = numbers(record, "bbox", 4) if boxed or not count else np.zeros(4)
        require(np.isfinite(box).all() and box[2:].min() >= 0, "bbox must be left, top, width and height.")
        photo, species = look_up(record, "image_id", photo_index), look_up(record, "category_id", species_index)
        return photo, species, triples, score, box

    problems: list[str] = []
    rows = parse_each(file, "prediction", content, prediction, problems)
    refuse(problems)
    return Predictions(
        photo_index=np.array([row[0] for row in rows], dtype=int),
        species_index=np.array([row[1] for row in rows], dtype=int),
        keypoints=np.array([row[2] for row in rows]).reshape(len(rows), count, 3),
        scores=np.array([row[3] for row in rows]),
        boxes=np.array([row[4] for row in rows]).reshape(-1, 4) if boxed else None,
    )


def _as_predictions(second: Labels, labels: Labels) -> Predictions:
    """Photos go by their file names and categories by their names: two exports rarely share their ids."""
    photo_index = {photo.path: index for index, photo in enumerate(labels.photos)}
    known = {species.name for species in labels.species}
    problems = [f"the photo {photo.path}" for photo in second.photos if photo.path not in photo_index]
    problems += [f"the category {name}" for name in second.classes if name not in known]
    refuse([f"{second.file}: {what} is not in {labels.file}. Give both the same names." for what in problems])
    animals = second.boxed
    return Predictions(
        photo_index=np.array([photo_index[photo.path] for photo in second.photos])[second.photo_index[animals]],
        species_index=labels.species_of(second.classes)[second.class_index(second.classes)[animals]],
        keypoints=np.dstack([second.keypoints, second.labelled])[animals],
        scores=np.ones(len(animals)),
        boxes=second.boxes[animals],
    )


def as_results(predictions: Predictions, labels: Labels) -> list[Record]:
    """The records of a results file. A `bbox` changes pycocotools' APM and APL, so only predicted ones are written."""
    return [
        {
            "image_id": labels.photos[predictions.photo_index[row]].id,
            "category_id": labels.species[predictions.species_index[row]].id,
            **({"keypoints": predictions.keypoints[row].ravel().tolist()} if predictions.keypoints.size else {}),
            **({} if predictions.boxes is None else {"bbox": predictions.boxes[row].tolist()}),
            "score": float(score),
        }
        for row, score in enumerate(predictions.scores)
    ]
