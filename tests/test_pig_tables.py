import shutil
from statistics import fmean

import pytest

from experiments import report, sweep
from experiments.config import resolve
from tests.commands import FEW_STEPS, error_of, in_this_process, json_of, pig_flags, read, records, write_sweep

MODELS = ["MLP", "ResNet-18", "YOLOv8-pose", "Commonest class"]
ALL_TABLES = ["context-length", "losses", "prompts", "factorial", "baselines", "pig-keypoints", "pig-posture"]


def test_the_shipped_configs_are_the_published_recipes():
    keypoints, mlp, resnet, yolo = (
        resolve([name], {"data.root": "pigs"})
        for name in ("pig-keypoints", "posture-mlp", "posture-resnet18", "posture-yolo")
    )
    for settings in (keypoints, yolo):
        recipe = (settings.optim.lr, settings.data.batch_size, settings.trainer.max_epochs, settings.trainer.patience)
        assert (settings.model.yolo, *recipe) == ("x-p6", 0.01, 16, 400, 50)
    assert [settings.model.weights for settings in (keypoints, mlp, resnet, yolo)] == ["coco", "none", "none", "none"]
    assert (mlp.optim.lr, resnet.optim.lr, resnet.optim.schedule, resnet.data.batch_size) == (1e-4, 1e-3, "plateau", 4)


def test_the_keypoint_tables(pig_swept):
    rows = {(row["row"], row["score"]): row for row in records(pig_swept, "pig-keypoints")}
    scores = ["PDJ", "PCK", "OKS_human", "OKS_pig", "AP", "missed", "spurious"]
    assert list(rows) == [(model, score) for model in ("YOLOv8-pose", "Mean pose") for score in scores]
    (run,) = read(pig_swept / "sweeps/pig-keypoints.json")["rows"][0]["runs"]
    trivial = read(pig_swept / "runs" / run / "result.json")["mean_pose"]["test"]
    assert float(rows["Mean pose", "OKS_pig"]["nose"]) == trivial["per_keypoint"]["nose"]["OKS_pig"]
    assert [row["frames"] for row in records(pig_swept, "pig-keypoints-data")] == ["36", "6", "6", "48"]


def test_the_posture_tables(pig_swept, pens):
    rows = records(pig_swept, "pig-posture")
    assert [(row["fold"], row["model"]) for row in rows] == [(f, m) for f in ("0", "1", "mean") for m in MODELS]
    for first, second, mean in zip(rows[:4], rows[4:8], rows[8:], strict=True):
        assert float(mean["accuracy"]) == pytest.approx(fmean([float(first["accuracy"]), float(second["accuracy"])]))
    first, _, both = records(pig_swept, "pig-posture-data")
    kinds = [pig["category_id"] for pig in read(pens / "annotations/postures.json")["annotations"]]
    assert [int(both[name]) for name in ("lying", "sitting", "standing")] == [kinds.count(id_) for id_ in (1, 2, 3)]
    assert float(rows[3]["accuracy"]) == pytest.approx(100 * int(first["lying"]) / int(first["animals"]))
    assert "rendered pens (synthetic), 2 folds by video" in (pig_swept / "tables/pig-posture.md").read_text()
    assert all((pig_swept / f"tables/{name}-frame.png").exists() for name in ("pig-keypoints", "pig-posture"))


def test_unfinished_runs_are_told_and_give_no_mean(pig_swept, tmp_path):
    output = shutil.copytree(pig_swept, tmp_path / "out", ignore=shutil.ignore_patterns("*.ckpt"))
    (output / "runs" / read(output / "sweeps/pig-posture.json")["rows"][0]["runs"][0] / "result.json").unlink()
    assert report.main([str(output)]) == 0
    found = [(row["status"], bool(row["accuracy"])) for row in records(output, "pig-posture") if row["model"] == "MLP"]
    assert found == [("not finished", False), ("finished", True), ("not finished", False)]
    for file in output.glob("runs/*/result.json"):
        file.unlink()
    assert report.main([str(output)]) == 0
    assert records(output, "pig-keypoints")[0]["status"] == "not finished"


def test_real_pigs_have_no_keypoints_and_the_rest_of_the_table_is_made(real_data, tmp_path, capsys):
    with in_this_process():
        flags = ["--data.root", real_data / "pig-postures", *FEW_STEPS]
        counts = json_of(sweep.main, ["pig-posture", *pig_flags(tmp_path, *flags)], capsys)
    assert (counts["runs"], counts["failed"]) == (4, {})
    means = records(tmp_path, "pig-posture")[8:]
    assert [row["status"] for row in means] == ["this data has no keypoints", *["finished"] * 3]
    assert "2 folds by time block with seed 0, test" in (tmp_path / "tables/pig-posture.md").read_text()
    both = records(tmp_path, "pig-posture-data")[-1]
    assert [both[name] for name in ("frames", "lying", "standing")] == ["106", "723", "412"]


def test_all_tables_are_those_that_fit_the_data(rendered, pens, edit_pens, tmp_path, capsys):
    def boxes_only(content):
        for record in content["annotations"] + content["categories"]:
            del record["keypoints"]

    for root, rows in ((rendered, 36), (pens, 43), (edit_pens(boxes_only), 6)):
        flags = [*ALL_TABLES, "--fitting", "--dry-run", "--data.root", root, "--output", tmp_path / "out"]
        assert json_of(sweep.main, flags, capsys)["rows"] == rows
    assert "has no keypoints" in error_of(sweep.main, ["pig-keypoints", "--data.root", root], capsys)


def test_the_folds_follow_their_flag_and_a_table_needs_its_scores(tmp_path, capsys):
    assert (
        json_of(sweep.main, ["pig-posture", "--dry-run", *pig_flags(tmp_path, "--data.folds=3")], capsys)["runs"] == 9
    )
    mixed = write_sweep(tmp_path, {"config": {"values": ["pig-keypoints.yaml", "posture-mlp.yaml"]}})
    assert "no scores for the ablation table" in error_of(sweep.main, [mixed, *pig_flags(tmp_path)], capsys)
