"""No score includes an image that the model was trained on."""

import shutil

import cv2
import pytest

from experiments import evaluate, fit
from tests.commands import change_json, error_of, json_of, pig_flags, quick_flags, read


def train_briefly(root, output, *more):
    assert fit.main(quick_flags(root, output, "--trainer.max_epochs=1", "--trainer.min_epoch_steps=1", *more)) == 0
    return read(output / "result.json")


def move_keypoint(content, annotation_indices=(0,)):
    for index in annotation_indices:
        content["annotations"][index]["keypoints"][6] += 0.25


def read_split_names(run, split):
    return {row[0] for row in read(run / "splits.json")["splits"][split]}


@pytest.fixture(scope="module")
def drawn_run(rendered, tmp_path_factory):
    """A run on the 50 images of train.json, with drawn splits, and its image counts."""
    output = tmp_path_factory.mktemp("drawn")
    return output, train_briefly(rendered / "annotations/train.json", output)["data"]["photos"]


def count_images(flags, capsys):
    scores = json_of(evaluate.main, flags, capsys)
    return scores["images"], scores["trained_images_left_out"]


def test_edited_labels_are_scored_without_the_training_images(drawn_run, edit, capsys):
    run, counts = drawn_run
    flags = ["--run", run, "--data.root", edit("train", move_keypoint)]
    assert count_images(flags, capsys) == (counts["val"] + counts["test"], counts["train"])
    assert count_images([*flags, "--split=test"], capsys) == (counts["test"], 0)
    assert evaluate.main(list(map(str, flags))) == 0
    assert f"{counts['train']} images of the split all are left out" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("template", "options"), [("{}-renamed.png", []), ("{}_jpg.rf.0a1b.jpg", [cv2.IMWRITE_JPEG_QUALITY, 75])]
)
def test_exported_copies_of_training_images_are_recognized(template, options, drawn_run, data, edit, capsys):
    def export_images(content):
        for image in content["images"]:
            pixels = cv2.imread(data / "images" / image["file_name"])
            image["file_name"] = template.format(image["file_name"].removesuffix(".jpg"))
            cv2.imwrite(data / "images" / image["file_name"], pixels, options)

    run, counts = drawn_run
    assert count_images(["--run", run, "--data.root", edit("train", export_images)], capsys)[1] == counts["train"]


def test_other_images_with_the_same_names_are_scored(drawn_run, data, capsys):
    for path in data.glob("images/*"):
        cv2.imwrite(path, cv2.imread(path)[:, ::-1])
    assert count_images(["--run", drawn_run[0], "--data.root", data / "annotations/train.json"], capsys) == (50, 0)


def test_data_with_only_training_images_is_refused(finished_run, data, capsys):
    flags = ["--run", finished_run, "--data.root", data / "annotations/train.json"]
    assert "was trained on 50 images of the split all" in error_of(evaluate.main, flags, capsys)


def test_a_lone_test_file_is_scored_whole(finished_run, data, capsys):
    flags = ["--run", finished_run, "--data.root", data / "annotations/test.json"]
    scores = json_of(evaluate.main, [*flags, "--split=test"], capsys)
    assert scores["per_keypoint"] == read(finished_run / "result.json")["metrics"]["test"]["per_keypoint"]
    assert "is the test split" in error_of(evaluate.main, [*flags, "--split=val"], capsys)


@pytest.mark.parametrize("copies_checkpoint", [False, True])
def test_fine_tuning_keeps_the_source_runs_splits(copies_checkpoint, drawn_run, rendered, tmp_path):
    run, _ = drawn_run
    source = shutil.copy(run / "checkpoints/best.ckpt", tmp_path) if copies_checkpoint else run
    flags = ["--model.start_from", source, "--data.split_seed=7"]
    train_briefly(rendered / "annotations/train.json", tmp_path / "run", *flags)
    for split in ("train", "val", "test"):
        assert read_split_names(tmp_path / "run", split) == read_split_names(run, split)


def test_fine_tuning_leaves_the_source_runs_images_out_of_given_splits(finished_run, data, edit, tmp_path, capsys):
    train = read(data / "annotations/train.json")

    def add_training_images(content):
        content["images"] += train["images"][:3]
        content["annotations"] += [
            animal | {"id": 100 + animal["id"]} for animal in train["annotations"] if animal["image_id"] <= 13
        ]

    def keep_last_images(content):
        content["images"] = train["images"][30:]
        content["annotations"] = [animal for animal in train["annotations"] if animal["image_id"] > 40]

    edit("val", add_training_images)
    edit("train", keep_last_images)
    result = train_briefly(data, tmp_path / "run", "--model.start_from", finished_run)
    assert (result["data"]["photos"]["val"], result["data"]["trained_images_left_out"]) == (5, {"val": 3})
    assert {prediction["image_id"] for prediction in read(tmp_path / "run/predictions.json")} == {1, 2, 3, 4, 5}
    assert count_images(["--run", tmp_path / "run"], capsys) == (5, 3)
    assert read_split_names(tmp_path / "run", "train") == read_split_names(finished_run, "train")


def test_the_detectors_training_images_are_left_out(pens, tmp_path, capsys):
    for name, config, more in (("model", "mlp", []), ("detector", "yolo", ["--data.split_by=image"])):
        assert (
            fit.main(pig_flags(tmp_path / name, f"--config=posture-{config}.yaml", f"--data.root={pens}", *more)) == 0
        )
    test_names = read_split_names(tmp_path / "model", "test")
    trained_names = test_names & read_split_names(tmp_path / "detector", "train")
    counts = count_images(["--run", tmp_path / "model", "--detector", tmp_path / "detector"], capsys)
    assert counts == (len(test_names - trained_names), len(trained_names))
    assert trained_names


@pytest.mark.parametrize("annotation_indices", [(0,), range(20)], ids=["one label", "all labels"])
def test_a_format_1_run_recovers_its_splits_from_edited_labels(annotation_indices, stored, capsys):
    path = change_json(stored / "quadrupeds/annotations/train.json", lambda c: move_keypoint(c, annotation_indices))
    flags = ["--run", "prompts", "--data.root", path]
    assert count_images(flags, capsys) == (9, 11)
    assert count_images([*flags, "--split=val"], capsys) == (6, 0)


def test_a_format_1_run_on_grown_data_scores_only_its_stored_held_out_images(stored, capsys):
    extra = read(stored / "quadrupeds/annotations/test.json")

    def add_images(content):
        content["images"] += extra["images"]
        content["annotations"] += [animal | {"id": 100 + animal["id"]} for animal in extra["annotations"]]

    path = change_json(stored / "quadrupeds/annotations/train.json", add_images)
    assert count_images(["--run", "prompts", "--data.root", path], capsys) == (9, 13)


def test_a_format_1_run_refuses_its_dataset_if_no_split_can_be_verified(stored, capsys):
    def change_everything(content):
        move_keypoint(content, range(len(content["annotations"])))
        removed_id = content["images"].pop()["id"]
        content["annotations"] = [animal for animal in content["annotations"] if animal["image_id"] != removed_id]

    path = change_json(stored / "quadrupeds/annotations/train.json", change_everything)
    assert "no record of its training images" in error_of(evaluate.main, ["--run=prompts", "--data.root", path], capsys)
