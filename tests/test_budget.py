"""Tracks, smoothing and time budgets, against values worked by hand."""

from dataclasses import replace

import numpy as np
import pytest

from experiments.inference.budget import Budget
from experiments.inference.identities import Tracker
from experiments.inference.options import Options
from experiments.inference.poses import Poses
from experiments.inference.smoothing import smoothed

POSTURES = ["lying", "sitting", "standing"]


def frame(time, *animals, duration=0.5):
    """Each animal is its track, posture and left edge, and perhaps the confidence of its box and keypoint."""
    rows = [(*animal, 0.9)[:4] for animal in animals]
    tracks, classes, lefts, scores = (np.array([row[at] for row in rows]) for at in range(4))
    boxes = np.array([[left, 0, 30, 40] for left in lefts], dtype=float).reshape(-1, 4)
    keypoints = np.c_[lefts, lefts, scores].reshape(-1, 1, 3)
    poses = Poses(0, 0, (640, 480), time, duration).holding(boxes, scores, classes.astype(str), keypoints)
    return replace(poses, tracks=tracks.astype(int))


def test_shares_go_by_time_and_what_is_not_seen_is_shown():
    frames = [
        frame(0.0, (1, "lying", 0), (2, "standing", 100)),
        frame(1.5, (1, "lying", 1), (2, "standing", 130)),
        frame(2.0, (1, "sitting", 0)),
        frame(3.0, (1, "sitting", 2), (2, "standing", 170), duration=1.0),
    ]
    budget = Budget(frames, POSTURES, 4.0, None)
    pen, first, second = budget.rows()
    assert [pen[f"{name}_seconds"] for name in (*POSTURES, "unseen")] == [2, 2, 3, 1]
    assert (pen["standing_percent"], pen["unseen_percent"]) == (pytest.approx(300 / 7, abs=1e-3), 12.5)
    assert (first["lying_percent"], first["posture_changes"], first["distance_pixels"]) == (50, 1, 0)
    assert (second["standing_percent"], second["unseen_percent"], second["distance_pixels"]) == (100, 25, 70)
    assert budget.timeline().tolist() == [[1, 0, 1, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 1, 1, 0]]
    assert Budget(frames, POSTURES, 4.0, animals=4).pen()["unseen"] == 100 * 9 / 16


def test_a_gap_in_the_recording_is_not_spent_in_a_posture():
    frames = [frame(time, (1, "lying", 0)) for time in (0, 0.5, 1, 99, 99.5)]
    _, track = Budget(frames, POSTURES, None, None).rows()
    assert (track["lying_seconds"], track["unseen_seconds"]) == (2.5, 97.5)


def test_a_flicker_is_no_change_of_posture():
    postures = ["lying"] * 4 + ["sitting"] + ["lying"] * 3 + ["standing"] * 2
    frames = [frame(at / 2, (1, name, 0)) for at, name in enumerate(postures)]
    assert Budget(frames, POSTURES, None, None).rows()[1]["posture_changes"] == 1


def test_an_empty_pen_is_all_unseen():
    pen = Budget([frame(0), frame(0.5)], POSTURES, None, None).pen()
    assert (pen["unseen"], pen["postures"]) == (100, dict.fromkeys(POSTURES))


def test_smoothing_keeps_to_the_track_the_window_and_the_cutoff():
    own = [("lying", 0), ("lying", 2), ("standing", 90), ("lying", 6), ("sitting", 500, 0.1), ("sitting", 10)]
    frames = [frame(at / 2, (2, "standing", 300), (1, *animal), (0, "lying", at)) for at, animal in enumerate(own)]
    found = list(smoothed(iter(frames), 1.0, cutoff=0.3))
    np.testing.assert_equal([poses.smooth_keypoints[1, 0, 0] for poses in found], [1, 2, 6, 48, np.nan, 10])
    assert [poses.smooth_classes[1] for poses in found] == ["lying"] * 4 + ["sitting"] * 2
    assert [poses.smooth_keypoints[[0, 2], 0, 0].tolist() for poses in found] == [[300, at] for at in range(6)]
    assert [poses.keypoints[1, 0, 0] for poses in found] == [animal[1] for animal in own]


def test_tracks_outlast_a_change_of_posture_a_weak_box_and_a_short_absence():
    track, seen = Tracker(0.5, Options()), []
    for at in range(30):
        walker = [] if at in (10, 11) else [(0, POSTURES[at % 3], 3 * at, 0.15 if at == 5 else 0.9)]
        sleeper = [] if 8 <= at < 25 else [(0, "lying", 400)]
        poses = track(frame(at / 2, *[*walker, *sleeper, (0, "lying", 550, 0.15)][:: (-1) ** at]))
        seen.append(poses.tracks[poses.boxes[:, 0].argsort()].tolist())
    assert seen == [[1, 2]] * 8 + [[1]] * 2 + [[]] * 2 + [[1]] * 13 + [[1, 0]] + [[1, 3]] * 4


@pytest.mark.parametrize(("score", "threshold"), [(0.45, 0.25), (0.25, 0.25), (0.12, 0.1), (0.06, 0.05)])
def test_an_animal_at_the_threshold_or_above_gets_a_track(score, threshold):
    track = Tracker(0.5, Options(threshold=threshold))
    assert [track(frame(index / 2, (0, "", 3 * index, score))).tracks.tolist() for index in range(40)] == [[1]] * 40


@pytest.mark.parametrize("threshold", [0.5, 0.25, 0.1, 0.01])
def test_lowering_the_threshold_loses_no_track_and_duplicates_start_none(threshold):
    track = Tracker(0.5, Options(threshold=threshold))
    for index in range(20):
        score = 0.15 if index % 5 == 4 else 0.9
        poses = track(frame(index / 2, (0, "", 3 * index, score), (0, "", 200, 0.8), (0, "", 208, 0.3)))
        assert poses.tracks.tolist() == [1, 2, 0][: poses.count]
        assert poses.count == (2 if threshold > 0.3 else 3)


def test_the_pen_counts_neither_duplicates_nor_more_animals_than_it_holds():
    animals = [(1, "lying", 0), (2, "standing", 100)]
    frames = [frame(index / 2, *animals, (0, "sitting", 5, 0.3)) for index in range(19)]
    frames.append(frame(9.5, (0, "sitting", 300, 0.95), *animals))
    budget = Budget(frames, POSTURES, 10.0, None)
    assert budget.animals == 2
    assert [budget.rows()[0][f"{name}_seconds"] for name in (*POSTURES, "unseen")] == [10, 0, 10, 0]
