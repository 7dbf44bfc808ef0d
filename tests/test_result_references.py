"""`evaluate --predictions`: which image and category a prediction is of, and how many predictions count."""

import json

import numpy as np
import pytest

from experiments import evaluate, predict
from tests.commands import error_of, json_of, read
from tests.test_scores import flags_for, pycocotools_scores


def build_case(file_names, animal_count=1):
    """Return labels whose animals differ between the images, and perfect predictions."""
    annotations = []
    for image_id in range(len(file_names)):
        for index in range(animal_count):
            x, y = 200 * index, 200 * image_id
            animal = {"bbox": [x, y, 100, 100], "area": 10_000, "iscrowd": 0, "num_keypoints": 2}
            animal["keypoints"] = [x + 10, y + 10, 2, x + 90, y + 90, 2]
            annotations.append(animal | {"id": len(annotations), "image_id": image_id, "category_id": 1})
    labels = {
        "categories": [{"id": 1, "name": "worm", "keypoints": ["head", "tail"]}],
        "images": [{"id": id_, "file_name": name} for id_, name in enumerate(file_names)],
        "annotations": annotations,
    }
    keys = ("image_id", "category_id", "keypoints")
    return labels, [{key: animal[key] for key in keys} | {"score": 0.9} for animal in annotations]


def rename_predictions(predictions, file_names):
    """Give the predictions these file names, and the ids of other images."""
    pairs = zip(predictions, file_names, strict=True)
    return [record | {"image_id": 1 - record["image_id"], "file_name": name} for record, name in pairs]


@pytest.mark.parametrize(
    ("label_names", "prediction_names"),
    [
        (["a.jpg", "b.jpg"], ["images/a.jpg", "images/b.jpg"]),
        (["x\\1.JPG", "y\\1.JPG"], ["x/1.jpg", "y/1.jpg"]),
        (["/server/a.jpg", "/server/b.jpg"], ["copy/a.png", "copy/b.png"]),
    ],
)
def test_file_name_wins_over_a_contradicting_image_id(label_names, prediction_names, tmp_path, capsys):
    labels, predictions = build_case(label_names)
    flags = flags_for(tmp_path, labels, rename_predictions(predictions, prediction_names))
    assert json_of(evaluate.main, flags, capsys)["AP"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("label_names", "prediction_names", "message"),
    [
        (["a.jpg", "b.jpg"], ["c.jpg", "d.jpg"], "lists none of its file names"),
        (["x/1.jpg", "y/1.jpg"], ["1.jpg", "2.jpg"], "1.jpg could be x/1.jpg or y/1.jpg"),
        (["1.jpg", "2.jpg"], ["x/1.jpg", "y/1.jpg"], "could both be 1.jpg"),
    ],
)
def test_an_ambiguous_file_name_is_refused(label_names, prediction_names, message, tmp_path, capsys):
    labels, predictions = build_case(label_names)
    flags = flags_for(tmp_path, labels, rename_predictions(predictions, prediction_names))
    assert message in error_of(evaluate.main, flags, capsys)


def test_predictions_on_a_directory_score_as_with_the_labels_ids(finished_run, rendered, tmp_path, capsys):
    json_of(predict.main, ["--run", finished_run, "--input", rendered, "--output", tmp_path, "--no-overlay"], capsys)
    annotations = rendered / "annotations/test.json"
    labels = read(annotations)
    id_by_name = {f"images/{image['file_name']}": image["id"] for image in labels["images"]}
    category_by_image = {animal["image_id"]: animal["category_id"] for animal in labels["annotations"]}
    corrected = [
        {
            "image_id": id_,
            "category_id": category_by_image[id_],
            "keypoints": record["keypoints"],
            "score": record["score"],
        }
        for record in read(tmp_path / "predictions.json")
        if (id_ := id_by_name.get(record["file_name"]))
    ]
    (tmp_path / "corrected.json").write_text(json.dumps(corrected))
    actual, expected = (
        json_of(evaluate.main, ["--annotations", annotations, "--predictions", tmp_path / name, "--split=test"], capsys)
        for name in ("predictions.json", "corrected.json")
    )
    assert actual == expected
    assert actual["per_keypoint"]["nose"]["count"] > 0


def test_classes_are_matched_by_name_through_the_summary(tmp_path, capsys):
    labels, predictions = build_case(["a.jpg", "b.jpg"])
    labels["categories"].append(labels["categories"][0] | {"id": 2, "name": "snake"})
    labels["annotations"][1]["category_id"] = predictions[0]["category_id"] = 2
    flags = flags_for(tmp_path, labels, predictions)
    (tmp_path / "summary.json").write_text(json.dumps({"boxes": None, "categories": {"snake": 1, "worm": 2}}))
    flags[-1] = (tmp_path / "results.json").rename(tmp_path / "predictions.json")
    assert json_of(evaluate.main, flags, capsys)["AP"] == pytest.approx(100)


def test_one_results_file_serves_each_split_of_one_label_file(tmp_path, capsys):
    labels, predictions = build_case(["train/a.jpg", "valid/b.jpg", "test/c.jpg"])
    predictions[2]["keypoints"] = [0] * 6
    flags = flags_for(tmp_path, labels, predictions)
    assert json_of(evaluate.main, flags, capsys)["AP"] == pytest.approx(100)
    assert json_of(evaluate.main, [*flags, "--split=test"], capsys)["AP"] == 0
    assert "no prediction is for" in error_of(evaluate.main, flags_for(tmp_path, labels, predictions[2:]), capsys)


@pytest.mark.parametrize("animal_count", [21, 30, 100, 400])
def test_perfect_predictions_of_many_animals_score_100(animal_count, tmp_path, capsys):
    scores = json_of(evaluate.main, flags_for(tmp_path, *build_case(["a.jpg"], animal_count)), capsys)
    assert (scores["AP"], scores["AR"]) == pytest.approx((100, 100))


def test_twenty_animals_with_further_predictions_score_as_in_pycocotools(tmp_path, capsys):
    labels, predictions = build_case(["a.jpg"], 20)
    rng = np.random.default_rng(0)
    predictions = [
        record | {"keypoints": rng.normal(record["keypoints"], 6).tolist(), "score": rng.random()}
        for record in 2 * predictions
    ]
    expected = pycocotools_scores(labels, predictions, [0.072] * 2)
    scores = json_of(evaluate.main, flags_for(tmp_path, labels, predictions), capsys)
    assert (scores["AP"], scores["AR"]) == pytest.approx((expected["AP"], expected["AR"]))
    assert scores["AR"] < 80
