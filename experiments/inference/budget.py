"""The time budget: how long the animals spent in each posture, and how long they were not seen."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from datamodules.labels import Array
from experiments.inference.duplicates import find_duplicates
from experiments.inference.poses import NO_TRACK, Poses
from lightning_modules.metrics.boxes import percent

MIN_BOUT_SECONDS = 1.0
"""A posture that lasts less is the model's flicker, and no change."""
MIN_MOVE = 0.1
"""Of the box's diagonal. Less is jitter, which would add up to metres while an animal sleeps."""
MAX_FRAME_SECONDS, MAX_FRAME_STEPS = 2.0, 5
"""A frame stands for the time up to the next, unless that is over both of these: then the recording has a gap."""
CROWDED_SHARE = 0.1
MAX_BINS = 200
BIN_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)


@dataclass
class Track:
    """`seconds` has a number per posture, and `bins` such numbers for each stretch in which it was seen."""

    first: float
    anchor: Array
    seconds: Array
    last: float = 0.0
    distance: float = 0.0
    changes: int = 0
    settled: int | None = None
    bout: tuple[int, float] = (-1, 0.0)
    bins: dict[int, Array] = field(default_factory=dict)

    def see(self, time: float, seconds: float, posture: int, box: Array) -> None:
        self.last = time + seconds
        self.seconds[posture] += seconds
        self.bout = (posture, seconds + self.bout[1] * (self.bout[0] == posture))
        if self.bout[1] >= MIN_BOUT_SECONDS - 1e-6:
            self.changes += self.settled not in (None, posture)
            self.settled = posture
        centre = box[:2] + box[2:] / 2
        if (moved := math.dist(centre, self.anchor)) > MIN_MOVE * math.hypot(*box[2:]):
            self.distance, self.anchor = self.distance + moved, centre


class Budget:
    """Of frames with times. It goes by the smoothed postures where there are any.

    Args:
        end: When the input ends, if that is known.
        animals: How many the pen holds. By default, the most that are seen at once for a tenth of the time. The
            pen's row counts no more than these in a frame.

    Attributes:
        edges: (T + 1,) the times between which `seen` is summed.
        seen: (T, P) animals' seconds in each posture.
        unseen: (T,) those of the animals that the pen holds beyond the seen ones.
    """

    def __init__(self, frames: Sequence[Poses], postures: list[str], end: float | None, animals: int | None) -> None:
        self.postures = postures
        times, counts = np.fromiter(((poses.time, len(_rank_animals(poses))) for poses in frames), (float, 2)).T
        last = times[-1] + frames[-1].duration
        self.end = min(last, end or last)
        spans = np.diff(times, append=self.end)
        usual = float(np.median(spans))
        spans[spans > max(MAX_FRAME_SECONDS, MAX_FRAME_STEPS * usual)] = usual
        self.animals = animals or max(
            1, int(np.quantile(counts, 1 - CROWDED_SHARE, method="inverted_cdf", weights=spans))
        )
        least = max(self.end / MAX_BINS, usual)
        self.width = next((width for width in BIN_SECONDS if width >= least - 1e-6), math.ceil(least / 3600) * 3600)
        self.edges = np.r_[np.arange(0, self.end - 1e-6, self.width), self.end]
        self.seen = np.zeros((len(self.edges) - 1, len(postures)))
        self.unseen = self.animals * np.diff(self.edges)
        self.tracks: dict[int, Track] = {}
        for poses, time, seconds in zip(frames, times, spans, strict=True):
            self._add(poses, float(time), float(seconds))

    def _add(self, poses: Poses, time: float, seconds: float) -> None:
        names = poses.classes if poses.smooth_classes is None else poses.smooth_classes
        kinds, parts = list(map(self.postures.index, names)), list(self._parts(time, time + seconds))
        animal_indices = _rank_animals(poses)[: self.animals]
        for at, part in parts:
            self.unseen[at] -= part * len(animal_indices)
            for kind, count in Counter(kinds[index] for index in animal_indices).items():
                self.seen[at, kind] += part * count
        for number, kind, box in zip(poses.tracks.tolist(), kinds, poses.boxes, strict=True):
            if number == NO_TRACK:
                continue
            if number not in self.tracks:
                bins: dict[int, Array] = defaultdict(lambda: np.zeros(len(self.postures)))
                self.tracks[number] = Track(time, box[:2] + box[2:] / 2, np.zeros(len(self.postures)), bins=bins)
            track = self.tracks[number]
            track.see(time, seconds, kind, box)
            for at, part in parts:
                track.bins[at][kind] += part

    def _parts(self, start: float, stop: float) -> Iterator[tuple[int, float]]:
        """The bins that a stretch of time lies in, and its seconds in each."""
        for at in range(int(start // self.width), min(len(self.seen), math.ceil(stop / self.width))):
            yield at, min(stop, self.edges[at + 1]) - max(start, self.edges[at])

    def pen(self) -> dict[str, Any]:
        row = self._pen_row()
        shares = {name: row[f"{name}_percent"] for name in self.postures}
        return {
            "animals": self.animals,
            "seconds": round(self.end, 3),
            "postures": shares,
            "unseen": row["unseen_percent"],
        }

    def rows(self) -> list[dict[str, Any]]:
        """The pen, and then each track. A posture's share is of the time seen, and the unseen share of all time."""
        tracks = sorted(self.tracks.items())
        return [self._pen_row(), *(self._row(key, own, self.end - own.seconds.sum(), 1) for key, own in tracks)]

    def _pen_row(self) -> dict[str, Any]:
        tracks = self.tracks.values()
        pen = Track(0.0, np.zeros(2), self.seen.sum(axis=0), self.end)
        pen.distance, pen.changes = sum(own.distance for own in tracks), sum(own.changes for own in tracks)
        return self._row("pen", pen, self.unseen.sum(), self.animals)

    def _row(self, name: str | int, track: Track, unseen: float, animals: int) -> dict[str, Any]:
        seen, unseen = track.seconds.sum(), max(0.0, unseen)
        by_posture = list(zip(self.postures, track.seconds, strict=True))
        row = {
            "track": name,
            "first_seen": track.first,
            "last_seen": track.last,
            **{f"{posture}_percent": percent(seconds, seen) for posture, seconds in by_posture},
            "unseen_percent": percent(unseen, animals * self.end),
            **{f"{posture}_seconds": seconds for posture, seconds in by_posture},
            "seen_seconds": seen,
            "unseen_seconds": unseen,
            "posture_changes": track.changes,
            "distance_pixels": track.distance,
        }
        return {key: round(float(value), 3) if isinstance(value, float) else value for key, value in row.items()}

    def timeline(self) -> Array:
        """(T, P + 1) the mean number of animals in each posture, and of those not seen."""
        return np.c_[self.seen, self.unseen.clip(0)] / np.diff(self.edges)[:, None]


def _rank_animals(poses: Poses) -> Array:
    """Return the indices of the detections, tracked ones first and then by score, without untracked duplicates."""
    untracked_mask = poses.tracks == NO_TRACK
    order = np.lexsort((-poses.box_scores, untracked_mask))
    return order[~(untracked_mask & find_duplicates(poses))[order]] if untracked_mask.any() else order
