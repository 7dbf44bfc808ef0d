import copy
import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from datamodules.formats.coco import parse_coco
from datamodules.labels import Predictions
from datamodules.skeletons import load_skeleton
from experiments import evaluate
from lightning_modules.metrics.breakdown import mean_pose, pair_up, per_keypoint
from lightning_modules.metrics.ranking import rank_and_suppress
from tests.commands import error_of, json_of, read

AP10K = load_skeleton("ap10k")
STATS = {"AP": 0, "AP50": 1, "AP75": 2, "APM": 3, "APL": 4, "AR": 5}


def pycocotools_scores(labels, results, sigmas=AP10K.sigmas, category=None):
    truth = COCO()
    truth.dataset = {"info": {}, **copy.deepcopy(labels)}
    for number, annotation in enumerate(truth.dataset["annotations"], start=1):
        annotation["id"] = number
    truth.createIndex()
    scorer = COCOeval(truth, truth.loadRes(copy.deepcopy(results)), "keypoints")
    scorer.params.kpt_oks_sigmas = np.array(sigmas)
    if category is not None:
        scorer.params.catIds = [category]
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return {name: None if scorer.stats[at] == -1 else 100 * scorer.stats[at] for name, at in STATS.items()}


def random_case(seed):
    """Species, crowds, blank and overlapping animals, misses, false alarms, tied scores and ids from 0."""
    rng = np.random.default_rng(seed)
    labels = {
        "categories": [{"id": id_, "name": f"s{id_}", "keypoints": list(AP10K.keypoints)} for id_ in range(4)],
        "images": [{"id": int(id_), "file_name": f"{id_}.jpg"} for id_ in rng.permutation(14)],
        "annotations": [],
    }
    results = []
    for image in labels["images"]:
        for index in range(rng.integers(5)):
            if index == 0 or rng.random() < 0.6:
                side, corner, species = rng.choice([20, 32, 60, 96, 200]), rng.uniform(0, 99, 2), int(rng.integers(3))
                shape = corner + side * rng.random((17, 2))
            points = shape + rng.normal(0, 0.03 * side, (17, 2))
            flags = rng.integers(3, size=17) * (rng.random() > 0.15)
            where = {"image_id": image["id"], "category_id": species}
            labels["annotations"].append(
                {
                    **where,
                    "id": len(labels["annotations"]),
                    "bbox": [*corner.tolist(), int(side), int(side)],
                    "area": int(side**2),
                    "iscrowd": int(rng.random() < 0.15),
                    "keypoints": np.c_[points * (flags > 0)[:, None], flags].ravel().tolist(),
                    "num_keypoints": int((flags > 0).sum()),
                }
            )
            for _ in range(rng.choice([0, 1, 1, 1, 2, 3, 25], p=[0.15, 0.2, 0.2, 0.2, 0.15, 0.07, 0.03])):
                guess = points + rng.normal(0, rng.choice([0.01, 0.04, 0.08, 1.5]) * side, (17, 2))
                stray = {"category_id": int(rng.integers(4))} if rng.random() < 0.1 else {}
                keypoints = np.c_[guess, np.ones(17)].ravel().tolist()
                results.append({**where, **stray, "keypoints": keypoints, "score": round(rng.random(), 1)})
    return labels, results


def flags_for(tmp_path, labels, results):
    for name, content in (("labels", labels), ("results", results)):
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    return ["--annotations", tmp_path / "labels.json", "--predictions", tmp_path / "results.json"]


def headline(scores):
    return {name: scores[name] for name in STATS}


@pytest.mark.parametrize("seed", range(40))
def test_scores_equal_pycocotools(seed, tmp_path, capsys):
    labels, results = random_case(seed)
    ours = json_of(evaluate.main, flags_for(tmp_path, labels, results), capsys)
    assert headline(ours) == pytest.approx(pycocotools_scores(labels, results), abs=1e-9)
    for name, scores in ours["per_species"].items():
        assert headline(scores) == pytest.approx(pycocotools_scores(labels, results, category=int(name[1])), abs=1e-9)


def test_a_runs_scores_equal_pycocotools_on_its_files(finished_run, rendered):
    for split, file in (("val", "predictions.json"), ("test", "predictions-test.json")):
        expected = pycocotools_scores(read(rendered / "annotations" / f"{split}.json"), read(finished_run / file))
        assert headline(read(finished_run / "result.json")["metrics"][split]) == pytest.approx(expected)


def test_sheep_scores_equal_pycocotools(real_data, tmp_path, capsys):
    labels, rng = read(real_data / "sheep/annotations/val_annotations.coco.json"), np.random.default_rng(0)
    results = [
        {key: animal[key] for key in ("image_id", "category_id")}
        | {"keypoints": rng.normal(animal["keypoints"], 7).tolist(), "score": rng.random()}
        for animal in labels["annotations"]
    ]
    ours = json_of(evaluate.main, flags_for(tmp_path, labels, results), capsys)
    assert headline(ours) == pytest.approx(pycocotools_scores(labels, results, load_skeleton("livestock").sigmas))


def two_point_animals(*animals):
    """100-pixel boxes in one photo, each given as its left edge and its keypoints."""
    return {
        "categories": [{"id": 1, "name": "worm", "keypoints": ["head", "tail"]}],
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "annotations": [
            {"id": id_, "image_id": 1, "category_id": 1, "bbox": [left, 0, 100, 100], "keypoints": keypoints}
            for id_, (left, keypoints) in enumerate(animals)
        ],
    }


def test_no_detections_score_zero_and_undefined_scores_are_null(tmp_path, capsys):
    scores = json_of(evaluate.main, flags_for(tmp_path, two_point_animals((0, [1, 1, 2, 9, 9, 2])), []), capsys)
    assert headline(scores) == {"AP": 0, "AP50": 0, "AP75": 0, "APM": None, "APL": 0, "AR": 0}
    assert (scores["sigmas_from"], scores["sigmas"]) == ("default", [0.072, 0.072])


def test_a_box_in_a_prediction_changes_no_coco_score(tmp_path, capsys):
    labels, results = random_case(0)
    boxed = [result | {"bbox": [0, 0, 50, 50]} for result in results]
    plain = json_of(evaluate.main, flags_for(tmp_path, labels, results), capsys)
    scores = json_of(evaluate.main, flags_for(tmp_path, labels, boxed), capsys)
    for name in ("AP", "AP50", "AP75", "APM", "APL", "AR"):
        assert scores[name] == plain[name]


def test_ids_may_be_floats_and_categories_may_spell_a_keypoint_differently(tmp_path, capsys):
    labels, results = random_case(0)
    plain = json_of(evaluate.main, flags_for(tmp_path, labels, results), capsys)
    floats = [result | {key: float(result[key]) for key in ("image_id", "category_id")} for result in results]
    labels["categories"][-1]["keypoints"] = [f" {name.upper()}" for name in labels["categories"][-1]["keypoints"]]
    assert json_of(evaluate.main, flags_for(tmp_path, labels, floats), capsys) == plain


def test_all_bad_predictions_are_named(tmp_path, capsys):
    labels, results = random_case(0)
    results[0]["image_id"], results[1]["keypoints"], results[2]["score"] = 99, [1, 2, 3], None
    message = error_of(evaluate.main, flags_for(tmp_path, labels, results), capsys)
    for part in ("number 1: image_id 99", "number 2: keypoints has 3 values where 51", "number 3: a keypoint or the"):
        assert f"results.json: prediction {part}" in message


def test_keypoint_errors_worked_by_hand():
    labels = parse_coco(Path("a"), two_point_animals((0, [10, 10, 2, 0, 0, 0]), (200, [210, 10, 2, 290, 90, 1])))
    points = np.array([[[210, 25, 1], [290, 90, 1]], [[13, 14, 1], [70, 70, 1]]], dtype=float)
    predictions = Predictions(np.zeros(2, int), np.zeros(2, int), points, np.ones(2))
    scores = per_keypoint(labels, predictions, pair_up(labels, predictions))
    oks = 50 * (np.exp(-25 / (2e4 * 0.144**2)) + np.exp(-225 / (2e4 * 0.144**2)))
    assert scores["head"] == pytest.approx({"OKS": oks, "mean_px": 10, "median_px": 10, "count": 2})
    assert scores["tail"] == {"OKS": 100, "mean_px": 0, "median_px": 0, "count": 1}


def test_scores_are_mean_confidences_and_near_copies_are_suppressed():
    labels = parse_coco(Path("a"), two_point_animals(*[(0, [10, 10, 2, 90, 90, 2])] * 3))
    points = np.array([[[10, 10, 0.5], [90, 90, 0.7]], [[11, 10, 0.8], [90, 90, 0.1]], [[50, 10, 0.1], [9, 9, 0.2]]])
    assert rank_and_suppress(labels, np.arange(3), points).scores.tolist() == [0.8, 0]


def test_mean_pose_worked_by_hand():
    train = parse_coco(Path("a"), two_point_animals((0, [10, 20, 2, 0, 0, 0]), (100, [130, 40, 2, 190, 90, 2])))
    val = parse_coco(Path("b"), two_point_animals((500, [501, 1, 2, 502, 2, 2])))
    assert mean_pose(train, val).keypoints[0, :, :2] == pytest.approx(np.array([[520, 30], [590, 90]]))
