import json

import numpy as np
import pytest
import torch

from datamodules.dataset import training_data
from datamodules.errors import UserError
from datamodules.settings import DataSettings
from experiments import evaluate, fit
from experiments.runs.folder import RunFolder
from tests.commands import json_of, pig_flags, quick_flags


def folds_of(root, folds=2, **more):
    return [training_data(DataSettings(root=str(root), fold=fold, folds=folds, **more)) for fold in range(folds)]


def ids(labels, field="id"):
    return {getattr(photo, field) for photo in labels.photos}


@pytest.mark.parametrize("folds", [2, 3])
@pytest.mark.parametrize("split_by", ["video", "image"])
def test_each_frame_is_held_out_once_and_videos_stay_whole(pens, folds, split_by):
    datasets = folds_of(pens, folds, split_by=split_by)
    assert sorted(id_ for dataset in datasets for id_ in ids(dataset.splits["test"])) == list(range(1, 49))
    for dataset in datasets:
        assert sorted(id_ for labels in dataset.splits.values() for id_ in ids(labels)) == list(range(1, 49))
        clips = [{(id_ - 1) // 6 for id_ in ids(labels)} for labels in dataset.splits.values()]
        assert (sum(map(len, clips)) == 8) == (split_by == "video")
        assert f"{folds} folds by {'video' if split_by == 'video' else 'frame'}" in dataset.split_method


def test_folds_are_balanced_over_the_classes(pens):
    counts = [np.bincount(dataset.splits["test"].species_index) for dataset in folds_of(pens, split_by="image")]
    assert (abs(counts[0] - counts[1]) <= 0.1 * sum(counts)).all()


def test_fewer_videos_than_folds(edit_pens):
    root = edit_pens(lambda content: [image.update(video_id=image["id"] % 2) for image in content["images"]])
    with pytest.raises(UserError, match=r"3 folds need a labelled video each, and it has 2.*split_by image"):
        folds_of(root, 3)
    first, second = folds_of(root)
    assert ids(first.splits["test"], "video") == ids(second.splits["train"], "video")
    assert "val is frames of the one training video" in first.split_method


def test_the_held_out_fold_influences_neither_stopping_nor_standardisation(pens, edit_pens, tmp_path, capsys):
    held_out = ids(folds_of(pens)[0].splits["test"])

    def scramble(content):
        for pig in content["annotations"]:
            if pig["image_id"] in held_out:
                pig["keypoints"] = [0, 0, 0, *[500, 7, 2] * 5]

    runs = [RunFolder(tmp_path / name) for name in "ab"]
    for run, root in zip(runs, (pens, edit_pens(scramble)), strict=True):
        more = ["--trainer.max_epochs=60", "--trainer.patience=4", "--config=posture-mlp.yaml", "--data.root", root]
        json_of(fit.main, pig_flags(run.path, *more), capsys)
    first, second = (run.read_result() for run in runs)
    assert (first["steps"], first["metrics"]["val"]) == (second["steps"], second["metrics"]["val"])
    assert len(runs[0].read_metrics()) < 60
    assert first["metrics"]["test"]["accuracy"] > second["metrics"]["test"]["accuracy"]
    weights = [torch.load(run.best, weights_only=True)["state_dict"] for run in runs]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_class_that_one_video_has_is_absent_from_the_other_fold(edit_pens, tmp_path, capsys):
    def confine(content):
        for pig in content["annotations"]:
            pig["category_id"] = 2 if pig["image_id"] == 1 else 1 if pig["category_id"] == 2 else pig["category_id"]

    root, results = edit_pens(confine), []
    for fold in "01":
        flags = pig_flags(tmp_path / fold, "--config=posture-mlp.yaml", "--data.root", root, "--data.fold", fold)
        results.append(json_of(fit.main, flags, capsys))
    without, with_it = sorted(results, key=lambda result: result["data"]["classes"]["test"]["sitting"])
    recalls = {name: row["recall"] for name, row in without["metrics"]["test"]["per_class"].items()}
    assert recalls.get("sitting") is None
    assert without["metrics"]["test"]["mean_recall"] == pytest.approx((recalls["lying"] + recalls["standing"]) / 2)
    assert "No animal in test is sitting" in json.dumps(without)
    assert "No animal in train is sitting, so the model cannot learn it." in with_it["data"]["absent_classes"]


def test_a_top_down_model_is_cross_validated_over_its_pooled_splits(rendered, tmp_path, capsys):
    result = json_of(fit.main, quick_flags(rendered, tmp_path, "--data.fold=1", "--trainer.max_epochs=1"), capsys)
    assert (sum(result["data"]["photos"].values()), result["data"]["photos"]["test"]) == (60, pytest.approx(30, abs=2))
    scores = json_of(evaluate.main, ["--run", tmp_path], capsys)
    assert (scores["split"], scores["per_keypoint"]) == ("test", result["metrics"]["test"]["per_keypoint"])
