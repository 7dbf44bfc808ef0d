"""The keypoints as DeepLabCut writes its predictions: a row per frame, and columns per individual."""

from collections import Counter
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import numpy as np

from experiments.inference.poses import NO_TRACK, Poses
from experiments.inference.results import Results
from experiments.inference.rows import cells, csv_writer, open_text

MIN_NAMED_TRACKS = 100
MAX_NAMED_CELLS = 20_000_000
"""Every row has cells for all individuals. Past both limits, the shortest tracks share individuals, one at a time."""


class IndividualAssigner:
    """Gives every detection an individual: its track's or, in an image that is not tracked, its number's.

    Detections without an individual of their own take the first free one of `other_1`, `other_2` and so on.
    """

    def __init__(self, results: Results, is_tracked: bool) -> None:
        self._is_tracked = is_tracked
        frame_counts: Counter[int] = Counter()
        self._last_frames: dict[int, int] = {}
        max_detection_count = 0
        for poses in results:
            tracks = self._list_tracks(poses)
            frame_counts.update(tracks)
            self._last_frames.update(dict.fromkeys(tracks, poses.frame))
            max_detection_count = max(max_detection_count, poses.count)
        del frame_counts[NO_TRACK]
        cells_per_track = max(1, 3 * len(results.skeleton.keypoints) * len(results))
        named_count = max(MIN_NAMED_TRACKS, MAX_NAMED_CELLS // cells_per_track) if is_tracked else None
        named_tracks = sorted(track for track, _ in frame_counts.most_common(named_count))
        self._index_by_track = {track: index for index, track in enumerate(named_tracks)}
        self.shared_track_count = len(frame_counts) - len(named_tracks)
        self.names = [f"{'track' if is_tracked else 'animal'}_{track}" for track in named_tracks]
        if max_detection_count <= 1 and len(frame_counts) <= 1:
            # The frames before one animal's track is confirmed show that animal too.
            self._index_by_track[NO_TRACK] = 0
            self.names = ["animal_1"]
        self._named_count = len(self.names)
        self._shared_indices: dict[int, int] = {}
        if NO_TRACK in self._last_frames or self.shared_track_count:
            individual_count = max(max(self.assign_indices(poses), default=0) for poses in results) + 1
            self.names += [f"other_{number + 1}" for number in range(individual_count - self._named_count)]

    def assign_indices(self, poses: Poses) -> list[int]:
        """Return each detection's index into `names`. Call it for all frames in order: a track keeps its index."""
        used_indices = set(self._shared_indices.values())
        free_indices = (index for index in count(self._named_count) if index not in used_indices)
        indices = []
        for track in self._list_tracks(poses):
            index = self._index_by_track.get(track, self._shared_indices.get(track))
            if index is None:
                index = next(free_indices)
                if track != NO_TRACK:
                    self._shared_indices[track] = index
            indices.append(index)
        self._shared_indices = {
            track: index for track, index in self._shared_indices.items() if self._last_frames[track] > poses.frame
        }
        return indices

    def _list_tracks(self, poses: Poses) -> list[int]:
        return poses.tracks.tolist() if self._is_tracked else list(range(1, poses.count + 1))


def write_deeplabcut(file: Path, results: Results, tracked: bool) -> list[str]:
    """Write the raw keypoints of all detections, and return notes. One individual gives the single-animal form."""
    individuals, keypoint_names = IndividualAssigner(results, tracked), results.skeleton.keypoints
    columns = [
        ("faunapose", individual, keypoint, part)
        for individual in individuals.names
        for keypoint in keypoint_names
        for part in ("x", "y", "likelihood")
    ]
    headers = list(zip(("scorer", "individuals", "bodyparts", "coords"), *columns, strict=True))
    if len(individuals.names) == 1:
        del headers[1]
    with ExitStack() as stack:
        writer = csv_writer(open_text(file, stack), *headers)
        for poses in results:
            row = np.full((len(individuals.names), len(keypoint_names), 3), np.nan)
            if poses.count:
                row[individuals.assign_indices(poses)] = poses.keypoints
            writer.writerow([poses.frame, *cells(row.ravel())])
    if not individuals.shared_track_count:
        return []
    return [f"In {file.name}, the {individuals.shared_track_count} shortest tracks share the individuals other_N."]
