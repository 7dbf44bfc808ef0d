"""Each track's median keypoints and commonest posture, over a window centred on each frame."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from experiments.inference.poses import NO_TRACK, Poses

TIME_TOLERANCE = 1e-6


def smoothed(frames: Iterable[Poses], seconds: float, cutoff: float) -> Iterator[Poses]:
    """Only the frames of one window are held."""
    reach = seconds / 2 + TIME_TOLERANCE
    window: deque[Poses] = deque()
    waiting: deque[Poses] = deque()

    def first() -> Poses:
        poses = waiting.popleft()
        while _apart(window[0], poses) > reach:
            window.popleft()
        return _smooth(poses, window, cutoff)

    for poses in frames:
        while waiting and _apart(waiting[0], poses) > reach:
            yield first()
        window.append(poses)
        waiting.append(poses)
    while waiting:
        yield first()


def _apart(earlier: Poses, later: Poses) -> float:
    return (later.time or 0) - (earlier.time or 0)


def _smooth(poses: Poses, window: Sequence[Poses], cutoff: float) -> Poses:
    """An animal without a track has only itself to go by. A keypoint under the cut-off neither counts nor is filled."""
    tracks, keypoints, classes = (
        np.concatenate([getattr(other, name) for other in window]) for name in ("tracks", "keypoints", "classes")
    )
    points, postures = np.full((*poses.keypoints.shape[:2], 2), np.nan), []
    for at, track in enumerate(poses.tracks):
        own, names = (
            (poses.keypoints[[at]], poses.classes[[at]])
            if track == NO_TRACK
            else (keypoints[tracks == track], classes[tracks == track])
        )
        shown, sure = np.flatnonzero(poses.keypoints[at, :, 2] >= cutoff), own[..., 2] >= cutoff
        # Unsure points sort last, so the middle of the others is their median.
        ranked, counts = np.sort(np.where(sure[..., None], own[..., :2], np.inf), axis=0), sure.sum(axis=0)[shown]
        points[at, shown] = (ranked[(counts - 1) // 2, shown] + ranked[counts // 2, shown]) / 2
        kinds, votes = np.unique(names, return_counts=True)
        postures.append(kinds[(votes + 0.5 * (kinds == poses.classes[at])).argmax()])
    return replace(poses, smooth_keypoints=points.round(4), smooth_classes=np.array(postures, dtype=str))
