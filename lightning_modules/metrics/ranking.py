"""From keypoints in labelled boxes to scored predictions, by MMPose's rules, so that AP compares with published AP."""

from collections import defaultdict

import numpy as np

from datamodules.labels import Array, Labels, Predictions
from datamodules.skeletons import Skeleton
from lightning_modules.metrics.oks import keypoint_similarity

CONFIDENT = 0.2
SUPPRESSING_OKS = 0.9


def pose_scores(keypoints: Array) -> Array:
    """(M,) the mean confidence of the confident ones of (M, K, 3) keypoints."""
    confident = keypoints[..., 2] > CONFIDENT
    return (keypoints[..., 2] * confident).sum(axis=1) / confident.sum(axis=1).clip(1)


def distinct(keypoints: Array, scores: Array, areas: Array, photo_index: Array, skeleton: Skeleton) -> Array:
    """The rows, in order, that are no near copy of a better one in the same photo."""
    points = keypoints[..., :2]
    kept: defaultdict[int, list[int]] = defaultdict(list)
    for row in np.argsort(-scores, kind="stable"):
        better = kept[photo_index[row]]
        oks = keypoint_similarity(points[better] - points[row], (areas[better] + areas[row]) / 2, skeleton.oks_sigmas)
        if not (oks.mean(axis=-1) > SUPPRESSING_OKS).any():
            better.append(row)
    return np.sort(np.array([row for rows in kept.values() for row in rows], dtype=int))


def rank_and_suppress(labels: Labels, animals: Array, keypoints: Array) -> Predictions:
    """Predictions from the (M, K, 3) keypoints of these animals. A labelled box's own score is 1."""
    photo_index, scores = labels.photo_index[animals], pose_scores(keypoints)
    everything = Predictions(photo_index, labels.species_index[animals], keypoints, scores)
    return everything.select(distinct(keypoints, scores, labels.areas[animals], photo_index, labels.skeleton))
