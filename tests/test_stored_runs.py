"""Runs and sweeps that commit 425421c wrote open with the results that it gave. See data/README.md."""

import csv
import shutil

import pytest

from experiments import evaluate, export, fit, predict, report, sweep
from experiments.config import flatten, resolve
from experiments.runs.folder import RunFolder
from experiments.runs.run import plan_run
from tests.commands import FORMAT_1, error_of, json_of, read, records

EXPECTED = read(FORMAT_1 / "expected.json")
IDENTITY_AND_FINGERPRINT = {
    "prompts": ("7d911a0c31c1", "8efceb7169bd75f4"),
    "baseline": ("cb40f31556e4", "6545c4be635eb1e0"),
    "yolo": ("9c1e855b3887", "6bcdc2b2f18a983e"),
    "resnet18": ("adfe481f9ef9", "6bcdc2b2f18a983e"),
    "mlp": ("ec4e3e4f5872", "6bcdc2b2f18a983e"),
}
each_family = pytest.mark.parametrize("family", IDENTITY_AND_FINGERPRINT)


def get_flags(name):
    return EXPECTED[name]["flags"].split()


def assert_contains(actual, expected, tolerance):
    actual, expected = flatten(actual), flatten(expected)
    assert {key: actual[key] for key in expected} == {
        key: pytest.approx(value, abs=tolerance) for key, value in expected.items()
    }


@each_family
def test_stored_run_evaluates_to_its_stored_metrics(family, stored, capsys):
    assert_contains(json_of(evaluate.main, ["--run", family], capsys), EXPECTED[family]["evaluation"], 0.01)


@each_family
def test_stored_run_gives_its_stored_predictions(family, stored, capsys):
    json_of(predict.main, ["--run", family, *EXPECTED[family]["input_flags"].split(), "--output=out"], capsys)
    for actual, expected in zip(read(stored / "out/predictions.json"), EXPECTED[family]["predictions"], strict=True):
        assert_contains(actual, expected, 0.02)


@each_family
def test_stored_command_gives_the_pinned_identity_and_fingerprint(family, stored, capsys):
    stored_result = (stored / family / "result.json").read_bytes()
    result = json_of(fit.main, [*get_flags(family), "--output", family], capsys)
    assert (result["identity"], result["data"]["fingerprint"]) == IDENTITY_AND_FINGERPRINT[family]
    assert (stored / family / "result.json").read_bytes() == stored_result


def test_stored_run_exports(stored, capsys):
    assert json_of(export.main, ["--run", "mlp"], capsys)["classes"] == ["lying", "sitting", "standing"]


@pytest.mark.parametrize("is_default_directory", [False, True])
def test_interrupted_run_resumes_to_the_uninterrupted_result(is_default_directory, stored, capsys):
    directory, output_flags = stored / "interrupted", ["--output=interrupted"]
    if is_default_directory:
        directory, output_flags = shutil.move(directory, stored / "results/pens-demo/runs/caddca83ed8c"), []
    assert fit.main([*get_flags("interrupted"), *output_flags]) == 0
    assert "Resuming from step 30 of 60" in capsys.readouterr().out
    result, expected = read(directory / "result.json"), EXPECTED["interrupted"]["result"]
    assert result["identity"] == "caddca83ed8c"
    assert_contains(result, {key: expected[key] for key in ("metrics", "data", "steps", "best_epoch")}, 0.01)
    losses, expected_losses = (
        [float(row["train/loss"]) for row in csv.DictReader(text.splitlines())]
        for text in ((directory / "metrics.csv").read_text(), EXPECTED["interrupted"]["metrics"])
    )
    assert losses == pytest.approx(expected_losses, rel=1e-3)
    assert_contains(json_of(evaluate.main, ["--run", directory], capsys), expected["metrics"]["test"], 0.01)


def assert_stored_table(directory):
    for actual, expected in zip(records(directory, "demo"), records(FORMAT_1 / "sweep", "demo"), strict=True):
        for key, value in expected.items():
            assert actual[key] == value or float(actual[key]) == pytest.approx(float(value))
    assert "data:image/jpeg" in (directory / "report.html").read_text()


def test_stored_sweep_reports_its_stored_table(stored):
    shutil.rmtree(stored / "sweep/tables")
    assert report.main(["sweep"]) == 0
    assert_stored_table(stored / "sweep")


def test_stored_sweep_is_reused_without_training(stored, capsys):
    counts = json_of(sweep.main, [*get_flags("sweep"), "--output=sweep", "--reuse"], capsys)
    assert (counts["finished"], counts["trained"]) == (2, 0)
    assert sorted(path.name for path in stored.glob("sweep/runs/*")) == ["7d911a0c31c1", "e21f531a2869"]
    assert_stored_table(stored / "sweep")


def test_stored_sweep_is_not_mixed_with_new_runs_unless_asked(stored, capsys):
    flags = [*get_flags("sweep"), "--output=sweep"]
    assert "--reuse" in error_of(sweep.main, flags, capsys)
    assert json_of(sweep.main, [*flags, "--retrain", "--dry-run"], capsys)["finished"] == 0


def test_stored_config_repeats_its_splits_on_its_own_data_only(stored):
    settings = resolve(["prompts/config.yaml"], {})
    assert plan_run(settings, RunFolder(stored / "repeated")).identity == IDENTITY_AND_FINGERPRINT["prompts"][0]
    assert resolve(["prompts/config.yaml"], {"data.root": "other"}).data.split_version is None
