"""Labels that are valid and probably wrong."""

import numpy as np

from datamodules.labels import Array, Labels

BEYOND_BOX = 0.5
BEYOND_PHOTO = 0.1
"""How far a keypoint may lie outside, as shares of the longer side."""


def stray_keypoints(labels: Labels) -> list[str]:
    """A line for each animal with keypoints far outside its photo, or else its box."""
    sizes = np.array([photo.size or (np.inf, np.inf) for photo in labels.photos]).reshape(-1, 2)[labels.photo_index]
    off_photo = _outside(labels, np.c_[np.zeros_like(sizes), sizes], BEYOND_PHOTO)
    off_box = _outside(labels, labels.boxes, BEYOND_BOX)
    lines = []
    for at in np.flatnonzero((off_photo | off_box).any(axis=1)):
        strays, what = (off_photo[at], "image") if off_photo[at].any() else (off_box[at], "box")
        names = ", ".join(name for name, stray in zip(labels.skeleton.keypoints, strays, strict=True) if stray)
        lines.append(f"{labels.records[at]}: far outside its {what}: {names}. Check these keypoints.")
    return lines


def _outside(labels: Labels, boxes: Array, share: float) -> Array:
    margin = share * boxes[:, None, 2:].max(axis=2, keepdims=True)
    offsets = labels.keypoints - boxes[:, None, :2]
    return labels.labelled & ((offsets < -margin) | (offsets > boxes[:, None, 2:] + margin)).any(axis=2)
