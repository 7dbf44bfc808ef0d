"""Identities across frames, by ByteTrack."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

from datamodules.labels import Array
from experiments.inference.duplicates import find_duplicates
from experiments.inference.options import Options
from experiments.inference.poses import NO_TRACK, Poses

CONTINUING_WEIGHT = 0.25
"""Of a duplicate or a box under the threshold. Such a box can continue a track that has no other, but not start one."""
MIN_STARTING_WEIGHT = 0.5
"""ByteTrack multiplies overlaps by scores, so a box that scores under 0.2 could never match. It is given weights."""
MAX_DISTANCE = 0.8
"""One minus the overlap of a box with where its track was expected."""


@dataclass(frozen=True)
class Boxes:
    """As ultralytics' trackers read them: (N, 4) centres and sizes, and (N,) scores and classes."""

    xywh: Array
    conf: Array
    cls: Array

    def __len__(self) -> int:
        return len(self.conf)

    def __getitem__(self, rows: Array) -> "Boxes":
        return Boxes(self.xywh[rows], self.conf[rows], self.cls[rows])


class Tracker:
    """Classes have no say, as a posture changes. A new track gets its number in its second frame."""

    def __init__(self, step: float, options: Options) -> None:
        from lightning_modules.networks.ultralytics_parts import contained

        with contained():
            from ultralytics.trackers import BYTETracker

        settings = SimpleNamespace(
            track_high_thresh=MIN_STARTING_WEIGHT,
            track_low_thresh=0,
            new_track_thresh=MIN_STARTING_WEIGHT,
            track_buffer=max(1, round(options.memory / step)),
            match_thresh=MAX_DISTANCE,
            fuse_score=True,
        )
        self.tracker, self.threshold = BYTETracker(settings), options.threshold
        self.numbers: dict[int, int] = {}

    def __call__(self, poses: Poses) -> Poses:
        """With the tracks, and without the weak boxes that belong to none."""
        corners, sizes = np.hsplit(poses.boxes, 2)
        starting_mask = (poses.box_scores >= self.threshold) & ~find_duplicates(poses)
        weights = np.where(
            starting_mask, np.interp(poses.box_scores, [0, 1], [MIN_STARTING_WEIGHT, 1]), CONTINUING_WEIGHT
        )
        boxes = Boxes(np.c_[corners + sizes / 2, sizes], weights, np.zeros(poses.count))
        tracks = np.full(poses.count, NO_TRACK)
        for *_, id_, _, _, row in self.tracker.update(boxes).tolist():
            tracks[int(row)] = self.numbers.setdefault(int(id_), len(self.numbers) + 1)
        return replace(poses, tracks=tracks).select((tracks != NO_TRACK) | (poses.box_scores >= self.threshold))


def only_animal(poses: Poses) -> Poses:
    """Whole frames show one animal, always the same."""
    return replace(poses, tracks=np.arange(1, poses.count + 1))
