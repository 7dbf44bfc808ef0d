"""The pig paper's scores, on cases worked by hand, through `evaluate`."""

import json
from math import exp, sqrt

import numpy as np
import pytest

from datamodules.skeletons import load_skeleton
from experiments import evaluate
from tests.commands import error_of, json_of

NAMES = ["tail", "back", "shoulder", "nose", "left_ear", "right_ear"]
K_HUMAN, K_PIG = [0.089, 0.107, 0.079, 0.026, 0.035, 0.035], [0.464, 0.429, 0.342, 0.482, 0.485, 0.482]
# In a box of 80 × 60, so PDJ's limit is 5 pixels. Back and shoulder are 20 apart, so PCK's is 10.
POSE = np.array([[5, 30], [25, 30], [45, 30], [75, 30], [60, 20], [60, 40]])
POSTURES = ("lying", "sitting", "standing")


def pig(left, kind=1, hidden=(), photo=1, **more):
    points = np.c_[POSE[:, 0] + left, POSE[:, 1], [2] * 6]
    points[list(hidden)] = 0
    return {
        "image_id": photo,
        "category_id": kind,
        "bbox": [left, 0, 80, 60],
        "keypoints": points.ravel().tolist(),
        **more,
    }


def found(left, errors=0, kind=1, score=0.9, photo=1):
    """A prediction whose keypoints lie this far below the pig's."""
    points = np.c_[POSE[:, 0] + left, POSE[:, 1] + errors, np.ones(6)]
    return pig(left, kind, photo=photo) | {"keypoints": points.ravel().tolist(), "score": score}


def coco(pigs, kinds=("pig",)):
    return {
        "images": [{"id": id_, "file_name": f"{id_}.jpg"} for id_ in (1, 2)],
        "categories": [{"id": id_, "name": kind, "keypoints": NAMES} for id_, kind in enumerate(kinds, start=1)],
        "annotations": [{"id": id_, **record} for id_, record in enumerate(pigs)],
    }


@pytest.fixture
def flags(tmp_path):
    def write(pigs, predictions, kinds=("pig",)):
        (tmp_path / "labels.json").write_text(json.dumps(coco(pigs, kinds)))
        (tmp_path / "results.json").write_text(json.dumps(predictions))
        return ["--annotations", tmp_path / "labels.json", "--predictions", tmp_path / "results.json"]

    return write


@pytest.fixture
def score(flags, capsys):
    return lambda *case: json_of(evaluate.main, flags(*case), capsys)


def oks(errors, area, constants):
    return sum(exp(-(d**2) / (2 * area * k**2)) for d, k in zip(errors, constants, strict=True))


@pytest.mark.parametrize("boxes", [True, False])
def test_a_missed_pig_is_wrong_and_a_spurious_one_is_counted(score, boxes):
    errors = [0, 4.9, 5, -9.9, 10, -30]
    predictions = [found(0, errors), found(400), found(0, photo=2)]
    predictions = [record if boxes else record | {"bbox": None} for record in predictions]
    scores = score([pig(0, area=2000), pig(200, area=2000)], predictions)
    assert (scores["missed"], scores["spurious"], scores["count"]) == (1, 2, 2)
    assert [scores["PDJ"], scores["PCK"]] == pytest.approx([100 * 2 / 12, 100 * 4 / 12])
    assert [scores["matched_only"][name] for name in ("PDJ", "PCK")] == pytest.approx([100 * 2 / 6, 100 * 4 / 6])
    assert scores["OKS_human"] == pytest.approx(100 * oks(errors, 2000, K_HUMAN) / 12)
    assert scores["OKS_pig"] == pytest.approx(100 * oks(errors, 2000, K_PIG) / 12)
    assert [scores["per_keypoint"][name]["PCK"] for name in NAMES] == [50, 50, 50, 50, 0, 0]


def test_unlabelled_keypoints_count_nowhere(score):
    pigs = [pig(0, hidden=[0]), pig(100, hidden=[1, 3]), pig(200, hidden=range(6))]
    scores = score(pigs, [found(0, [99, 0, 0, 0, 0, 7]), found(100, [20, 99, 0, 99, 0, 0]), found(200, 99)])
    assert (scores["missed"], scores["spurious"], scores["left_out_of_PCK"]) == (0, 0, 1)
    assert [scores["PDJ"], scores["PCK"]] == pytest.approx([100 * 7 / 9, 100])
    assert (scores["per_keypoint"]["tail"]["PDJ"], scores["per_keypoint"]["tail"]["PCK"]) == (0, None)


def test_overlapping_pigs_are_matched_one_to_one(score):
    # The box at 8 is nearest to the pig at 0, but only that pig is near enough to the box at -20.
    scores = score([pig(0), pig(20)], [found(8, score=0.99), found(-20)])
    assert (scores["missed"], scores["spurious"]) == (0, 0)
    assert scores["per_keypoint"]["nose"]["mean_px"] == pytest.approx((12 + 20) / 2)
    scores = score([pig(0), pig(20)], [found(2)])
    assert (scores["missed"], scores["PDJ"]) == (1, 50)
    assert score([pig(0)], [found(0), found(1)])["spurious"] == 1


@pytest.mark.parametrize(("shift", "missed"), [(26, 0), (27, 1)])
def test_a_match_needs_half_the_union(score, shift, missed):
    assert score([pig(0)], [found(shift)])["missed"] == missed


def test_weak_candidates_and_those_in_a_crowd_are_not_spurious(score):
    scores = score([pig(0), pig(200, hidden=range(6), iscrowd=1)], [found(0), found(100, score=0.1), found(210)])
    assert (scores["missed"], scores["spurious"], scores["count"]) == (0, 0, 1)


@pytest.mark.parametrize(
    ("fields", "area", "source"),
    [
        ({"area": 999, "segmentation": [[0, 0, 80, 0, 0, 60]]}, 2400, "outline"),
        ({"area": 999, "segmentation": {"size": [60, 80], "counts": [100, 1500, 3000, 200]}}, 1700, "outline"),
        ({"area": 999, "segmentation": []}, 999, "area field"),
        ({}, 4800, "box"),
    ],
)
def test_the_area_is_the_outlines_else_the_fields_else_the_boxs(score, fields, area, source):
    scores = score([pig(0, **fields)], [found(0, 6)])
    assert (scores["OKS_pig"], scores["areas_from"]) == (
        pytest.approx(100 * oks([6] * 6, area, K_PIG) / 6),
        {source: 1},
    )


def test_no_detections_score_zero(score):
    scores = score([pig(0), pig(100, kind=2)], [], POSTURES)
    assert [scores[name] for name in ("PDJ", "PCK", "OKS_pig", "AP", "accuracy", "missed")] == [0, 0, 0, 0, 0, 2]
    assert scores["matched_only"]["PDJ"] is None


def test_postures(score):
    truth, given = [1, 1, 1, 1, 3, 3], [1, 1, 2, None, 3, 1]
    pigs = [pig(100 * at, kind) for at, kind in enumerate(truth)]
    predictions = [found(100 * at, kind=kind) for at, kind in enumerate(given) if kind] + [found(900, kind=3)]
    for records in (predictions, [record | {"keypoints": None} for record in predictions]):
        scores = score(pigs, records, POSTURES)
        assert [scores["per_class"][name]["recall"] for name in POSTURES] == [50, None, 50]
        assert (scores["accuracy"], scores["mean_recall"], scores["missed"], scores["spurious"]) == (50, 50, 1, 1)
        assert [scores["matched_only"][name] for name in ("accuracy", "mean_recall")] == pytest.approx([60, 175 / 3])
        assert [list(row.values()) for row in scores["confusion"].values()] == [[2, 1, 0], [0, 0, 0], [1, 0, 1]]


@pytest.mark.parametrize("second_labelling", [False, True])
def test_calibration(flags, tmp_path, capsys, second_labelling):
    predictions = [found(0, 3), found(100, [4, 4, 4, 4, 4, 99])]
    pigs = [pig(0, area=900), pig(100, hidden=[5], area=400), pig(300)]
    arguments, file = flags(pigs, coco(predictions) if second_labelling else predictions), tmp_path / "mine.yaml"
    before = json_of(evaluate.main, [*arguments, "--calibrate", file], capsys)
    k = [2 * sqrt((9 / 900 + 16 / 400) / 2)] * 5 + [2 * sqrt(9 / 900)]
    assert load_skeleton(str(file)).k["calibrated"] == pytest.approx(k, abs=1e-4)
    after = json_of(evaluate.main, [*arguments, "--skeleton", file], capsys)
    assert after["OKS_pig"] == before["OKS_pig"]
    assert after["matched_only"]["OKS_calibrated"] >= 100 * exp(-1 / 8)

    kept = file.read_bytes()
    assert "exists" in error_of(evaluate.main, [*flags(pigs, [found(0, 1)]), "--calibrate", file], capsys)
    assert file.read_bytes() == kept
    assert "cannot be fitted" in error_of(evaluate.main, [*flags(pigs, []), "--calibrate", file], capsys)
