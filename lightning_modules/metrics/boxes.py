"""Which prediction is of which labelled animal, by their boxes and whatever their classes."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from datamodules.labels import Array, Labels, Predictions, group_rows

MIN_IOU = 0.5
MIN_SCORE = 0.25
"""A detector lists weak candidates for AP's sake. Below this score they are no detections."""


@dataclass(frozen=True)
class BoxMatches:
    """The (G,) labelled animals, each one's prediction or -1, and the predictions that are of no animal."""

    animals: Array
    predictions: Array
    spurious: Array

    @property
    def found(self) -> Array:
        return self.predictions >= 0

    @property
    def pairs(self) -> tuple[Array, Array]:
        """The animals that were found, and their predictions."""
        return self.animals[self.found], self.predictions[self.found]


def overlap(first: Array, second: Array) -> Array:
    """The areas that (..., 4) boxes share."""
    high = np.minimum(first[..., :2] + first[..., 2:], second[..., :2] + second[..., 2:])
    return (high - np.maximum(first[..., :2], second[..., :2])).clip(0).prod(axis=-1)


def partners(boxes: Array, truth: Array) -> tuple[Array, Array]:
    """Indices into (D, G or 1, 4) boxes and (G, 4) true ones: one to one, for the most matches, then the most IoU."""
    shared = overlap(boxes, truth)
    iou = shared / (boxes[..., 2:].prod(axis=-1) + truth[:, 2:].prod(axis=-1) - shared)
    rows, columns = linear_sum_assignment((iou >= MIN_IOU) * (len(boxes) + iou), maximize=True)
    near = iou[rows, columns] >= MIN_IOU
    return rows[near], columns[near]


def detections(predictions: Predictions) -> Array:
    """The rows that count as detections. A model that was given its boxes has no others."""
    return np.flatnonzero((predictions.scores >= MIN_SCORE) | (predictions.boxes is None))


def match_boxes(labels: Labels, predictions: Predictions) -> BoxMatches:
    """A prediction inside a crowd is not spurious."""
    counted = detections(predictions)
    assigned = np.full(len(labels.boxes), -1)
    spurious = [np.empty(0, int)]
    by_photo = zip(
        group_rows(counted, predictions.photo_index, len(labels.photos)),
        labels.by_photo(labels.boxed),
        labels.by_photo(np.flatnonzero(labels.crowd)),
        strict=True,
    )
    for rows, animals, crowds in by_photo:
        chosen, found = partners(_boxes(labels, animals, predictions, rows), labels.boxes[animals])
        assigned[animals[found]] = rows[chosen]
        left = np.delete(rows, chosen)
        own = _own_boxes(predictions, left)[:, None]
        spurious.append(left[~(overlap(own, labels.boxes[crowds]) > MIN_IOU * own[..., 2:].prod(axis=-1)).any(axis=1)])
    return BoxMatches(labels.boxed, assigned[labels.boxed], np.concatenate(spurious))


def _boxes(labels: Labels, animals: Array, predictions: Predictions, rows: Array) -> Array:
    """(D, G or 1, 4). Without a box of its own, a prediction has each animal's, moved by the keypoints' mean offset."""
    if predictions.boxes is not None:
        return predictions.boxes[rows, None]
    labelled = labels.labelled[animals, :, None]
    offsets = (predictions.keypoints[rows, None, :, :2] - labels.keypoints[animals]) * labelled
    moved = labels.boxes[animals] + np.pad(offsets.sum(axis=2) / labelled.sum(axis=1).clip(1), [(0, 0), (0, 0), (0, 2)])
    return np.where(labelled.any(axis=1), moved, _own_boxes(predictions, rows)[:, None])


def _own_boxes(predictions: Predictions, rows: Array) -> Array:
    if predictions.boxes is not None:
        return predictions.boxes[rows]
    points = predictions.keypoints[rows, :, :2]
    return np.c_[points.min(axis=1), np.ptp(points, axis=1)]


def percent(part: float, whole: float) -> float | None:
    return 100 * float(part) / float(whole) if whole else None
