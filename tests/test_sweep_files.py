import pytest
import torch
import yaml

from experiments import sweep
from experiments.settings import TrainerSettings
from experiments.sweeping.agents import COMMAND
from experiments.sweeping.grid import read_grid
from experiments.sweeping.processes import slots
from tests.commands import ROOT, error_of, json_of, sweep_flags, write_sweep


@pytest.mark.parametrize(
    ("names", "seeds", "rows", "runs"),
    [
        ("losses prompts context-length", 1, 13, 11),
        ("losses prompts context-length", 3, 13, 33),
        ("factorial losses", 1, 12, 8),
    ],
)
def test_tables_share_their_runs(names, seeds, rows, runs, rendered, tmp_path, capsys):
    flags = [*(f"sweeps/{name}.yaml" for name in names.split()), "--seeds", seeds, "--dry-run"]
    counts = json_of(sweep.main, [*flags, *sweep_flags(rendered, tmp_path / "out")], capsys)
    assert counts == {"rows": rows, "runs": runs, "finished": 0}
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("file", sorted(ROOT.glob("sweeps/*")), ids=lambda file: file.name)
def test_a_shipped_file_tells_an_agent_how_to_run_it(file):
    content = yaml.safe_load(file.read_text())
    assert (content["method"], content["command"], content["name"]) == ("grid", COMMAND, file.stem)


def test_rows_are_named_by_what_varies(tmp_path):
    assert list(read_grid("context-length").rows) == ["q=4", "q=6", "q=8", "q=10", "q=12"]
    assert read_grid("context-length").reference == "q=8"
    assert read_grid("factorial").reference == "no L_S, no L_Q, no A"
    nested = {"optim": {"parameters": {"lr": {"values": ["1e-3", 0.01]}}}, "data.zoom": {"value": 0.1}}
    grid = read_grid(str(write_sweep(tmp_path, {"config": {"values": ["clamp.yaml", "ablation.yaml"]}, **nested})))
    assert list(grid.rows)[:3] == ["clamp, optim.lr=0.001", "clamp, optim.lr=0.01", "ablation, optim.lr=0.001"]
    assert read_grid(str(write_sweep(tmp_path, {"seed": {"values": [3, 5]}}))).seeds == [3, 5]


def test_row_names_stay_as_typed(tmp_path):
    rows = "[{name: off, model.attention: off}, {name: 1.10}, {name: 010, optim.lr: 1}]"
    (tmp_path / "mine.yaml").write_text(f"parameters: {{reference: {{value: 1.10}}, row: {{values: {rows}}}}}")
    grid = read_grid(str(tmp_path / "mine.yaml"))
    assert (list(grid.rows), grid.reference) == (["off", "1.10", "010"], "1.10")
    assert grid.rows["off"].values == {"model.attention": False}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("parameters: {model.contxt_length: {values: [4]}}", "Did you mean model.context_length"),
        ("parameters: {model.context_length: {values: [4, many]}}", "model.context_length"),
        ("parameters: {model.context_length: {values: [4, 4.5]}}", "model.context_length"),
        ("parameters: {model.context_length: {values: [4, 0]}}", "must be from 1 to 64"),
        ("parameters: {model.context_length: {values: [4, 4]}}", "occurs 2 times"),
        ("parameters: {model.attention: {values: [true, 3]}}", "model.attention"),
        ("parameters: {model.context_length: [4, 6]}", "needs either `values"),
        ("parameters: {model.context_length: {values: []}}", "needs either `values"),
        ("parameters: {optim.lr: {min: 0.1, max: 1}}", "needs either `values"),
        ("parameters: {row: {values: [{name: a, model: {atention: true}}]}}", "unknown setting model.atention"),
        ("parameters: {row: {values: [a]}}", "each value of row"),
        ("parameters: {row: {values: [{name: a}, {name: a, optim.lr: 1}]}}", "the row a occurs 2 times"),
        ("parameters: {row: {values: [{seed: 1}]}}", "seed is a parameter of its own"),
        ("parameters: {scales.cpu.optim.lr: {value: 1}}", "belongs in a config file"),
        ("parameters: {reference: {value: best}}", "the reference best is none of its rows"),
        ("parameters: {config: {value: nope.yaml}}", "The config nope.yaml is neither"),
        ("parameters: {data.batch_size: {values: [2, 4]}}", "sweeps data.batch_size, so a flag"),
        (f"parameters: {{seed: {{values: {list(range(99))}}}, optim.lr: {{values: {list(range(99))}}}}}", "the limit"),
        ("parameters: {optim.lr: {value: 1}, optim: {parameters: {lr: {value: 2}}}}", "optim.lr is set twice"),
        ("parameters: {row: {values: [{optim.lr: 1, optim: {lr: 2}}]}}", "optim.lr is set twice"),
        ("method: bayes\nparameters: {seed: {value: 1}}", "needs `method: grid`"),
        ("paramters: {}", "Did you mean parameters"),
        ("", "it needs `parameters`"),
    ],
    ids=lambda value: value[:60],
)
def test_a_bad_file_is_refused_before_any_run(text, message, rendered, tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text(text)
    error = error_of(sweep.main, ["losses", tmp_path / "mine.yaml", *sweep_flags(rendered, tmp_path / "out")], capsys)
    assert (message in error, "mine.yaml" in error, error.count("\n")) == (True, True, 1), error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("visible", "count", "trainer", "expected"),
    [
        (None, 3, {}, ["0", "1", "2"]),
        ("7,2,GPU-5a,4,1", 5, {"devices": 2}, ["7,2", "GPU-5a,4"]),
        (None, 0, {"devices": 2}, [None]),
        (None, 4, {"accelerator": "cpu"}, [None]),
    ],
)
def test_runs_are_spread_over_the_visible_gpus(visible, count, trainer, expected, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    assert [slot.get("CUDA_VISIBLE_DEVICES") for slot in slots([TrainerSettings(**trainer)])] == expected
