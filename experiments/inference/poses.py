"""A frame, and the animals in it."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from datamodules.labels import Array, Id

NO_TRACK = 0


@dataclass(frozen=True)
class Poses:
    """The N animals of one frame or image, in its upright pixels.

    Attributes:
        frame: Its place in the input, from 0.
        image_id: Its id in COCO results: the box file's, or else `frame`.
        size: Width and height.
        time: Seconds since the first frame. None for images that are no sequence.
        duration: The seconds for which it is shown.
        file: An image's path within the input folder.
        boxes: (N, 4) left, top, width, height.
        box_scores: (N,) the detector's, or 1 for a labelled box.
        scores: (N,) the box's score, times the keypoints' mean confidence for a top-down model.
        keypoints: (N, K, 3) x, y and confidence.
        classes: (N,) the names of the postures or species, or empty texts.
        tracks: (N,) identities from 1, and 0 for an animal that has none.
        areas: (N,) those that scale OKS.
        smooth_keypoints: (N, K, 2) with NaN under the cut-off, where smoothing was asked for.
        smooth_classes: (N,) likewise.
    """

    frame: int
    image_id: Id
    size: tuple[int, int]
    time: float | None = None
    duration: float = 0.0
    file: str = ""
    boxes: Array = field(default_factory=partial(np.empty, (0, 4)))
    box_scores: Array = field(default_factory=partial(np.empty, 0))
    scores: Array = field(default_factory=partial(np.empty, 0))
    keypoints: Array = field(default_factory=partial(np.empty, (0, 0, 3)))
    classes: Array = field(default_factory=partial(np.empty, 0, str))
    tracks: Array = field(default_factory=partial(np.empty, 0, int))
    areas: Array = field(default_factory=partial(np.empty, 0))
    smooth_keypoints: Array | None = None
    smooth_classes: Array | None = None

    @property
    def count(self) -> int:
        return len(self.boxes)

    def holding(
        self, boxes: Array, scores: Array, classes: Array, keypoints: Array, areas: Array | None = None
    ) -> "Poses":
        """This frame with these animals, as yet untracked."""
        areas = boxes[:, 2:].prod(axis=1) if areas is None else areas
        found = replace(self, boxes=boxes, box_scores=scores, scores=scores, classes=classes, keypoints=keypoints)
        return replace(found, areas=areas, tracks=np.full(len(boxes), NO_TRACK))

    def select(self, rows: Array) -> "Poses":
        columns: dict[str, Any] = {name: own[rows] for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **columns)


class Frame(NamedTuple):
    """(H, W, 3) RGB bytes, and what is known of them so far."""

    pixels: Array
    poses: Poses

    @classmethod
    def of(cls, pixels: Array, number: int, **known: Any) -> "Frame":
        known.setdefault("image_id", number)
        return cls(pixels, Poses(number, size=(pixels.shape[1], pixels.shape[0]), **known))
