"""Random crops and views for training: geometry as one affine warp, colour and occlusion by albumentations."""

import os
from functools import cached_property
from typing import Any

import numpy as np

from datamodules.geometry import box_region, crop_matrix, view_matrix
from datamodules.labels import Array
from datamodules.settings import DataSettings

ROTATED_SHARE = 0.6
HALF_BODY_MIN_KEYPOINTS = 9
HALF_BODY_PADDING = 1.5


class Augmentation:
    """Every draw comes from the generator that is passed in, so a sample does not depend on its worker."""

    def __init__(self, settings: DataSettings, can_flip: bool) -> None:
        self.settings = settings
        self.flip = settings.flip if can_flip else 0.0

    def geometry(self, box: Array, points: Array, rng: np.random.Generator) -> tuple[Array, bool]:
        """The crop's matrix and whether it mirrors, for an animal with these (n, 2) labelled points."""
        settings = self.settings
        centre, side = box_region(box, settings.padding)
        if rng.random() < settings.half_body and len(points) >= HALF_BODY_MIN_KEYPOINTS:
            ordered, middle = points[points[:, box[2:].argmax()].argsort()], (len(points) + 1) // 2
            half = ordered[middle:] if rng.integers(2) else ordered[:middle]
            low, high = half.min(axis=0), half.max(axis=0)
            centre, half_side = box_region(np.concatenate([low, high - low]), HALF_BODY_PADDING)
            side = max(half_side, side / 4)
        side *= 1 + settings.zoom * _normal_within(1, rng)
        degrees, mirrored = self._turn(rng)
        return crop_matrix(centre, side, settings.image_size, degrees, mirrored), mirrored

    def view(self, centre: Array, canvas: Array, rng: np.random.Generator) -> tuple[Array, bool]:
        """The matrix of a whole frame's view around `centre`, and whether it mirrors."""
        scale = 1 + self.settings.zoom * rng.uniform(-1, 1)
        centre = centre + canvas * self.settings.shift * rng.uniform(-1, 1, 2) / scale
        degrees, mirrored = self._turn(rng)
        return view_matrix(centre, canvas, scale, degrees, mirrored), mirrored

    def appearance(self, crop: Array, rng: np.random.Generator) -> Array:
        if not (self.settings.color or self.settings.occlusion):
            return crop
        self._transforms.set_random_seed(int(rng.integers(2**32)))
        return self._transforms(image=crop)["image"]

    def _turn(self, rng: np.random.Generator) -> tuple[float, bool]:
        degrees = self.settings.rotation * _normal_within(2, rng) * (rng.random() < ROTATED_SHARE)
        return degrees, rng.random() < self.flip

    @cached_property
    def _transforms(self) -> Any:
        # Imported late: it takes a second or two, and it would look online for updates.
        os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
        import albumentations

        hole = (0.15, 0.4)
        return albumentations.Compose(
            [
                albumentations.ColorJitter(0.3, 0.3, 0.3, 0.05, p=self.settings.color),
                albumentations.CoarseDropout((1, 1), hole, hole, p=self.settings.occlusion),
            ]
        )


def _normal_within(limit: float, rng: np.random.Generator) -> float:
    return max(-limit, min(limit, rng.normal()))
