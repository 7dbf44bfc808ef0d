import subprocess
import sys
from dataclasses import replace

import pytest

from datamodules.dataset import training_data
from datamodules.errors import UserError
from datamodules.settings import DataSettings
from experiments import fit, sweep
from experiments.config import resolve
from experiments.runs.identity import run_identity
from tests.commands import ROOT, error_of, write_sweep


@pytest.fixture
def config(tmp_path):
    def write(text, name="mine.yaml"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return str(tmp_path / name)

    return write


def test_data_chooses_the_published_recipe_and_no_data_the_demo():
    assert resolve(["ablation.yaml"], {}).scale == "demo"
    paper = resolve(["ablation.yaml"], {"data.root": "animals"})
    assert (paper.scale, paper.data.batch_size, paper.data.image_size, paper.trainer.max_epochs) == (
        "paper",
        32,
        256,
        210,
    )
    assert (paper.optim.lr, paper.optim.weight_decay, paper.model.weights) == (1e-4, 1e-4, "openai")
    clamp = resolve(["clamp.yaml"], {"data.root": "animals"})
    assert clamp == replace(paper, model=replace(paper.model, templates=False, conditional=False))


def test_later_wins(config):
    first = config("data: {image_size: 96}\noptim: {lr: 1}\nseed: 4", "first.yaml")
    further = config("\ufeffoptim:\r\n  lr: 5e-4\r\ndata.batch_size: 2\r\n")
    settings = resolve([first, further], {"scale": "cpu", "data.batch_size": 6})
    assert (settings.seed, settings.data.image_size, settings.optim.lr, settings.data.batch_size) == (4, 128, 5e-4, 6)


def test_a_first_config_that_names_its_scale_wins_over_it(config):
    mine = config("scale: cpu\ndata: {batch_size: 2}")
    assert (resolve([mine], {}).data.batch_size, resolve([mine], {}).data.image_size) == (2, 128)
    with pytest.raises(UserError, match="is for the scale cpu"):
        resolve([mine], {"scale": "paper"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "model: {context_lenght: 4}",
            "mine.yaml: unknown setting model.context_lenght. Did you mean model.context_length",
        ),
        ("model: {context_length: many}", "mine.yaml: The setting"),
        ("model: {context_length: null}", "mine.yaml: model.context_length needs a value"),
        ("model: {context_length: 0}", "model.context_length is 0"),
        ("model: {class_path: os.system}", "unknown setting model.class_path"),
        ("seed: !!python/name:os.system", "mine.yaml: not valid YAML"),
        ("- a list", "mine.yaml: it must map names"),
        ("trainer: {devices: 3}", "make it a multiple of 3"),
    ],
)
def test_bad_configs_get_one_clear_line(config, capsys, text, message):
    error = error_of(fit.main, ["--config", "ablation.yaml", "--config", config(text)], capsys)
    assert message in error
    assert error.count("\n") == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model.template false", "Did you mean model.templates"),
        ("--model.attention perhaps", "model.attention"),
        ("--config nope.yaml", "ablation.yaml, "),
        ("--epochs 3", "--epochs"),
        ("--model clamp.yaml", "--model"),
    ],
)
def test_bad_flags_are_refused(capsys, flags, message):
    assert message in error_of(fit.main, flags.split(), capsys)


def test_identity_follows_what_affects_the_result():
    def identity(flags, data="data"):
        return run_identity(resolve([], flags), data)

    same = [{"trainer.devices": 2}, {"data.workers": 3}, {"wandb.name": "x"}, {"model.feature_weight": 2}]
    assert {identity(flags) for flags in same} == {identity({})}
    different = [{}, {"seed": 1}, {"model.attention": False}, {"optim.lr": 0.5}, {"data.zoom": 0.3}]
    assert len({identity({}, "other"), *map(identity, different)}) == 6


@pytest.mark.parametrize(
    "verb", sorted(file.stem for file in ROOT.glob("experiments/*.py") if "__main__" in file.read_text())
)
def test_help_needs_no_torch(verb):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", f"experiments.{verb}", "--help"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "--json" in done.stdout, " torch\n" in done.stderr) == (0, True, False)


def test_an_overlays_section_holds_for_its_scale_alone_and_flags_still_win(config):
    overlay = config("data: {image_size: 96}\nscales: {cpu: {data: {image_size: 160, zoom: 0.3}}}")
    cpu, demo = (resolve(["ablation", overlay], {"scale": scale, "data.zoom": 0.4}).data for scale in ("cpu", "demo"))
    assert (cpu.image_size, cpu.zoom, demo.image_size) == (160, 0.4, 96)
    assert resolve(["ablation", "tuned"], {"data.root": "animals"}).data.image_size == 256
    later = config("data.image_size: 224", "later.yaml")
    assert resolve(["ablation", overlay, later], {"scale": "cpu"}).data.image_size == 224
    assert resolve(["ablation", later, overlay], {"scale": "cpu"}).data.image_size == 160
    for text in ("scales: {cpus: {seed: 1}}", "scales: {paper: {sead: 1}}"):
        with pytest.raises(UserError, match="unknown setting"):
            resolve([config(text)], {})
    with pytest.raises(UserError, match="seed cannot depend on the scale"):
        resolve([config("scales: {cpu: {seed: 1}}")], {})


def test_a_sweep_takes_an_overlays_section_for_each_cells_own_scale(rendered, tmp_path, capsys):
    file = write_sweep(tmp_path, {"scale": {"values": ["cpu", "paper"]}})
    assert sweep.main([str(file), "--config=tuned", f"--data.root={rendered}", "--dry-run"]) == 0
    listing, data = capsys.readouterr().out, training_data(DataSettings(root=str(rendered)))
    for scale in ("cpu", "paper"):
        assert run_identity(resolve(["ablation", "tuned"], {"scale": scale}), data.fingerprint) in listing
    file = write_sweep(tmp_path, {"data.zoom": {"values": [0.1, 0.2]}})
    assert "sweeps data.zoom" in error_of(sweep.main, [file, "--config=tuned", "--scale=cpu", "--dry-run"], capsys)
