import csv
import shutil

import open_clip
import pytest
import torch

from experiments import evaluate, fit
from tests.commands import error_of, finish, json_of, quick_flags, read, start


def test_the_model_learns_rendered_animals(tmp_path, capsys):
    flags = ["--data.rendered_photos", 600, "--trainer.max_epochs", 10, "--output", tmp_path]
    result = json_of(fit.main, ["--config", "ablation.yaml", *flags], capsys)
    assert (result["scale"], result["data"]["synthetic"]) == ("demo", True)
    assert result["metrics"]["val"]["AP"] > result["mean_pose"]["val"]["AP"] + 20


def test_the_run_folder(finished_run):
    files = {path.relative_to(finished_run).as_posix() for path in finished_run.rglob("[!.]*.*")}
    tables = {"config.yaml", "metrics.csv", "predictions.json", "predictions-test.json", "result.json", "run.json"}
    arrays = {f"{kind}-{split}.npz" for kind in ("matches", "examples") for split in ("val", "test")}
    assert files == tables | arrays | {
        "checkpoints/best.ckpt",
        "predictions.png",
        "predictions-test.png",
        "splits.json",
    }
    result = read(finished_run / "result.json")
    assert (result["format"], result["seed"], result["weights"], result["steps"]) == (1, 0, "tiny/none", 32)
    rows = list(csv.DictReader((finished_run / "metrics.csv").read_text().splitlines()))
    assert [row["epoch"] for row in rows] == ["1", "2", "3", "4"]
    assert float(rows[result["best_epoch"] - 1]["val/AP"]) == max(float(row["val/AP"]) for row in rows)
    plan = torch.load(finished_run / "checkpoints/best.ckpt", weights_only=True)["plan"]
    assert (plan["prompts"], plan["skeleton"]["name"]) == (result["prompts"], "ap10k")


def test_its_config_repeats_a_run(finished_run, tmp_path, capsys):
    json_of(fit.main, ["--config", finished_run / "config.yaml", "--output", tmp_path], capsys)
    assert read(tmp_path / "predictions.json") == read(finished_run / "predictions.json")


def test_a_finished_run_is_not_trained_again_nor_replaced(finished_run, rendered, tmp_path, capsys):
    before = (finished_run / "result.json").stat().st_mtime_ns
    assert fit.main(quick_flags(rendered, finished_run)) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("Scale demo, data: quadrupeds (synthetic)")
    assert str(finished_run / "predictions.png") in printed
    assert "holds a different run" in error_of(fit.main, quick_flags(rendered, finished_run, "--seed", 1), capsys)
    assert (finished_run / "result.json").stat().st_mtime_ns == before

    (tmp_path / "config.yaml").write_text("mine")
    assert "holds a different run" in error_of(fit.main, quick_flags(rendered, tmp_path), capsys)
    assert (tmp_path / "config.yaml").read_text() == "mine"


@pytest.mark.parametrize("truncates", [False, True])
def test_a_finished_run_without_its_checkpoint_is_trained_again(truncates, finished_run, rendered, tmp_path, capsys):
    run = shutil.copytree(finished_run, tmp_path / "run")
    (run / "notes.txt").write_text("mine")
    checkpoint = run / "checkpoints/best.ckpt"
    cut_short(checkpoint) if truncates else checkpoint.unlink()
    result = json_of(fit.main, quick_flags(rendered, run), capsys)
    assert json_of(evaluate.main, ["--run", run], capsys)["per_keypoint"] == result["metrics"]["val"]["per_keypoint"]
    assert [read(path) for path in run.glob("replaced/*/result.json")] == [read(finished_run / "result.json")]
    assert (run / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: {root: animals}\nseed: 1\ndata: {zoom: 0.1}", "the key data is on line 1 and again on line 3"),
        ("data:\n  zoom: 0.1\n  zoom: 0.2", "the key zoom is on line 2 and again on line 3"),
        ("data.zoom: 0.1\ndata: {zoom: 0.2}", "data.zoom is set twice"),
    ],
)
def test_a_repeated_config_key_is_refused(text, message, tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text(text)
    assert message in error_of(fit.main, ["--config", tmp_path / "mine.yaml"], capsys)


def test_a_second_data_root_is_refused(rendered, tmp_path, capsys):
    assert "--data.root is given twice" in error_of(
        fit.main, quick_flags(rendered, tmp_path, "--data.root", "b"), capsys
    )


@pytest.mark.parametrize("split", ["val", "test"])
def test_evaluating_a_moved_run_gives_its_scores(finished_run, tmp_path, capsys, split):
    moved = shutil.copytree(finished_run, tmp_path / "moved")
    scores = json_of(evaluate.main, ["--run", moved, "--split", split], capsys)
    assert read(moved / "result.json")["metrics"][split].items() <= scores.items()


def test_evaluating_on_other_data_matches_keypoints_by_name(finished_run, edit, capsys):
    def reverse(content):
        for category in content["categories"]:
            category["keypoints"].reverse()
        for animal in content["annotations"]:
            animal["keypoints"] = [v for at in range(48, -1, -3) for v in animal["keypoints"][at : at + 3]]

    scores = json_of(evaluate.main, ["--run", finished_run, "--data.root", edit("test", reverse)], capsys)
    assert scores["split"] == "all"
    assert scores["per_keypoint"] == read(finished_run / "result.json")["metrics"]["test"]["per_keypoint"]
    renamed = edit("val", lambda content: [c["keypoints"].__setitem__(0, "horn") for c in content["categories"]])
    assert "are not those of" in error_of(evaluate.main, ["--run", finished_run, "--data.root", renamed], capsys)


def test_predictions_do_not_depend_on_the_labels(finished_run, data, edit, tmp_path, capsys):
    def scramble(content):
        for animal in content["annotations"]:
            animal["keypoints"] = [3, 4, 2] + [0] * 48

    edit("test", scramble)
    json_of(fit.main, quick_flags(data, tmp_path / "run"), capsys)
    assert read(tmp_path / "run/predictions-test.json") == read(finished_run / "predictions-test.json")


def cut_short(file):
    file.write_bytes(file.read_bytes()[:2000])


MISTAKES = {
    "missing photo": (lambda data, edit: (data / "images/000020.jpg").unlink(), "000020.jpg is missing"),
    "cut photo": (lambda data, edit: cut_short(data / "images/000006.jpg"), "000006.jpg cannot be read"),
    "empty photo": (lambda data, edit: (data / "images/000001.jpg").write_text(""), "val.json: image id 2: "),
    "keypoint count": (
        lambda data, edit: edit("train", lambda content: content["annotations"][2]["keypoints"].pop()),
        "train.json: annotation id 3: keypoints has 50 values where 51 are needed",
    ),
    "empty val": (lambda data, edit: edit("val", lambda c: c.update(annotations=[])), "the val split is empty"),
    "empty test": (
        lambda data, edit: edit("test", lambda c: c.update(images=[], annotations=[])),
        "test split is empty",
    ),
    "leak": (
        lambda data, edit: shutil.copy(data / "images/000020.jpg", data / "images/000000.jpg"),
        "(000000.jpg) in val is the same photo as",
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_bad_data_is_refused_before_training(name, data, edit, tmp_path, capsys):
    damage, message = MISTAKES[name]
    damage(data, edit)
    assert message in error_of(fit.main, quick_flags(data, tmp_path / "run"), capsys)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("weights", "message"), [("openai", "could not be downloaded"), ("opnai", "neither a file")])
def test_weights_that_cannot_be_had_are_an_error(rendered, tmp_path, capsys, monkeypatch, weights, message):
    def unreachable(_source):
        raise ConnectionError("no route")

    monkeypatch.setattr(open_clip, "download_pretrained", unreachable)
    flags = quick_flags(rendered, tmp_path / "run", "--model.clip", "ViT-B-32", "--model.weights", weights)
    error = error_of(fit.main, flags, capsys)
    assert message in error
    assert "--model.weights FILE" in error
    assert not (tmp_path / "run").exists()


def test_a_non_finite_loss_stops_the_run(rendered, tmp_path, capsys):
    assert "The loss is not finite" in error_of(fit.main, quick_flags(rendered, tmp_path, "--optim.lr", 1e30), capsys)
    assert not (tmp_path / "result.json").exists()
    assert not list(tmp_path.glob("checkpoints/*"))


def test_unknown_names_train_without_flips_and_state_their_sigmas(edit, tmp_path, capsys):
    file = edit("train", lambda c: [k.update(keypoints=[f"spine {n}" for n in range(17)]) for k in c["categories"]])
    assert fit.main(quick_flags(file, tmp_path / "run", "--config", "clamp.yaml", "--trainer.max_epochs", 1)) == 0
    printed = capsys.readouterr().out
    assert "Flipping is off" in printed
    assert "these scores use 0.072" in printed
    assert read(tmp_path / "run/result.json")["prompts"][3] == "spine 3"


def test_without_a_login_wandb_logs_offline_and_json_stays_clean(rendered, tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    code, out, err = finish(start("fit", *quick_flags(rendered, tmp_path, "--json", "--trainer.max_epochs", 2)))
    assert (code, out.count("\n"), "Warning" in err) == (0, 1, False), err
    assert "Expected duration" in err
    (log,) = tmp_path.glob("wandb/offline-run-*/run-*.wandb")
    assert all(key in log.read_bytes() for key in (b"val/AP", b"model.context_length", b"per_keypoint.nose.mean_px"))
    assert list(log.parent.glob("files/media/images/predictions*"))
