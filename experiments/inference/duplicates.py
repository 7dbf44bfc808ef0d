"""Weak second boxes on an animal that a better box already covers."""

import numpy as np

from datamodules.labels import Array
from experiments.inference.poses import Poses
from lightning_modules.metrics.boxes import overlap

CONFIDENT_SCORE = 0.5
"""A box with this score is an animal of its own, whatever it overlaps."""
MAX_IOU = 0.4
MAX_COVERED_FRACTION = 0.8


def find_duplicates(poses: Poses) -> Array:
    """Return the (N,) mask of unconfident boxes that overlap a box with a higher score, or lie within one."""
    duplicate_mask = poses.box_scores < CONFIDENT_SCORE
    if not duplicate_mask.any():
        return duplicate_mask
    ranks = np.argsort(np.argsort(-poses.box_scores, kind="stable"))
    areas = poses.boxes[:, 2:].prod(axis=1)
    weak_areas = areas[duplicate_mask, None]
    intersections = overlap(poses.boxes[duplicate_mask, None], poses.boxes)
    overlap_mask = intersections > MAX_IOU * (weak_areas + areas - intersections)
    overlap_mask |= intersections > MAX_COVERED_FRACTION * weak_areas
    duplicate_mask[duplicate_mask] = (overlap_mask & (ranks < ranks[duplicate_mask, None])).any(axis=1)
    return duplicate_mask
