"""Object keypoint similarity, as COCO defines it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from datamodules.labels import Array, Labels, Predictions


def keypoint_similarity(offsets: Array, areas: Array, sigmas: Sequence[float]) -> Array:
    """(..., K, 2) offsets on animals of (...) areas to (..., K) similarities."""
    scale = 2 * (areas[..., None] + np.spacing(1)) * (2 * np.asarray(sigmas)) ** 2
    return np.exp(-np.square(offsets).sum(axis=-1) / scale)


def oks_matrix(points: Array, labels: Labels, animals: Array) -> Array:
    """(D, G) OKS of (D, K, 2) predicted points with G labelled animals.

    For an animal with no labelled keypoint, the distance is that to its box grown by its own size on every side.
    """
    points, boxes, labelled = points[:, None], labels.boxes[animals, None], labels.labelled[animals]
    blank: Array = np.logical_not(labelled.any(axis=1, keepdims=True))
    nearest = points.clip(boxes[..., :2] - boxes[..., 2:], boxes[..., :2] + 2 * boxes[..., 2:])
    offsets = points - np.where(blank[..., None], nearest, labels.keypoints[animals])
    similarity = keypoint_similarity(offsets, labels.areas[animals], labels.skeleton.oks_sigmas)
    return similarity.mean(axis=-1, where=labelled | blank)


def rows_by_photo_and_species(table: Labels | Predictions) -> defaultdict[tuple[int, int], list[int]]:
    """Only predictions and labels that share both can match."""
    rows = defaultdict(list)
    for row, key in enumerate(zip(table.photo_index.tolist(), table.species_index.tolist(), strict=True)):
        rows[key].append(row)
    return rows
