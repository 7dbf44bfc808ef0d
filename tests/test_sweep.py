import shutil
import signal

import psutil
import pytest

from experiments import sweep
from experiments.files import write_json
from experiments.sweeping import processes
from tests.commands import (
    ABLATIONS,
    descendants_of,
    error_of,
    finish,
    in_this_process,
    json_of,
    quick_flags,
    read,
    records,
    start,
    sweep_flags,
    wait_until,
    write_sweep,
)

TWO_ROWS = {"model.context_length": {"values": [2, 3]}}


def stamps(output):
    return {file: file.stat().st_mtime_ns for file in output.glob("runs/*/result.json")}


@pytest.mark.parametrize("name", ABLATIONS)
def test_every_cell_of_a_shipped_sweep_runs(name, swept, rendered, capsys):
    assert {record["status"] for record in records(swept, name)} == {"finished"}
    assert {file.suffix for file in swept.glob(f"tables/{name}.*")} == {".md", ".csv", ".tex", ".png"}
    counts = json_of(sweep.main, [name, "--dry-run", *sweep_flags(rendered, swept)], capsys)
    assert counts["rows"] == counts["runs"] == counts["finished"] == len(records(swept, name))


def test_a_rows_run_has_the_rows_settings(swept):
    for row in read(swept / "sweeps/prompts.json")["rows"]:
        prompts = read(swept / "runs" / row["runs"][0] / "result.json")["prompts"]
        assert (prompts[2] != "nose") == row["values"]["model.templates"] == (row["name"][0] in "TD")


def test_a_failed_run_does_not_stop_the_others(rendered, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(processes, "slots", lambda _trainers: [{"OMP_NUM_THREADS": "1"}] * 2)
    file = write_sweep(tmp_path, {"optim.lr": {"values": [1e30, 0.001]}})
    assert "1 run(s) failed" in error_of(sweep.main, [file, *sweep_flags(rendered, tmp_path)], capsys)
    assert [record["status"] for record in records(tmp_path)] == ["failed", "finished"]
    table = (tmp_path / "tables/mine.md").read_text()
    assert "| optim.lr=1e+30 | failed |" in table
    assert "failed: The loss is not finite" in table


def test_runs_of_other_code_need_a_decision(swept, rendered, tmp_path, capsys):
    output = shutil.copytree(swept, tmp_path / "out")
    run = output / "runs" / read(output / "sweeps/demo.json")["rows"][0]["runs"][0]
    write_json(run / "result.json", read(run / "result.json") | {"code": "older"})
    flags = ["demo", *sweep_flags(rendered, output)]
    assert "Pass --reuse" in error_of(sweep.main, flags, capsys)
    assert json_of(sweep.main, [*flags, "--reuse"], capsys)["trained"] == 0
    assert "different versions" in (output / "tables/demo.md").read_text()
    with in_this_process():
        assert json_of(sweep.main, [*flags, "--retrain"], capsys)["trained"] == 1
    assert [read(file)["code"] for file in output.glob("replaced/*/result.json")] == ["older"]
    assert json_of(sweep.main, flags, capsys)["trained"] == 0


def test_two_sweeps_and_a_fit_train_each_run_once(rendered, tmp_path, capsys):
    flags = [write_sweep(tmp_path, TWO_ROWS), *sweep_flags(rendered, tmp_path)]
    assert sweep.main([*map(str, flags), "--dry-run"]) == 0
    identity = capsys.readouterr().out.splitlines()[2].split()[-3]
    lone = start("fit", *sweep_flags(rendered, tmp_path / "runs" / identity, "--model.context_length=2"))
    ended = [finish(process) for process in [lone, start("sweep", *flags), start("sweep", *flags)]]
    assert [code for code, _, _ in ended] == [0, 0, 0], ended
    printed = ended[0][1] + "".join(log.read_text() for log in tmp_path.glob("logs/*.log"))
    assert printed.count("Training into") == len(stamps(tmp_path)) == 2


@pytest.mark.parametrize(
    ("stop", "code", "devices"),
    [
        (signal.SIGTERM, 143, 1),
        pytest.param(signal.SIGINT, 130, 2, marks=pytest.mark.slow),
        pytest.param(signal.SIGHUP, 129, 1, marks=pytest.mark.slow),
        pytest.param(signal.SIGKILL, -9, 1, marks=pytest.mark.slow),
    ],
)
def test_a_stopped_sweep_goes_on_with_what_is_left(stop, code, devices, rendered, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    flags = [write_sweep(tmp_path, TWO_ROWS), *quick_flags(rendered, tmp_path, "--trainer.devices", devices)]
    process = start("sweep", *flags, "--data.workers", 1)

    def second_is_under_way():
        return stamps(tmp_path) and any(
            not f.parents[1].joinpath("result.json").exists() for f in tmp_path.glob("runs/*/*/last.ckpt")
        )

    wait_until(second_is_under_way, process)
    before = stamps(tmp_path)
    assert descendants_of(process)
    process.send_signal(stop)
    returned, _, err = finish(process)
    assert (returned, "Traceback" in err) == (code, False), err
    if stop != signal.SIGKILL:
        assert not descendants_of(process)
        assert stamps(tmp_path) == before
    assert finish(start("sweep", *flags))[0] == 0
    assert before.items() < stamps(tmp_path).items()
    printed = "".join(log.read_text() for log in tmp_path.glob("logs/*.log"))
    assert printed.count("Epoch 1:") == 2


@pytest.mark.slow
def test_a_waiting_sweep_takes_over_from_one_that_dies(rendered, tmp_path):
    flags = [write_sweep(tmp_path, {"seed": {"value": 0}}), *quick_flags(rendered, tmp_path)]
    first = start("sweep", *flags)
    wait_until(lambda: list(tmp_path.glob("runs/*/checkpoints/last.ckpt")), first)
    victims = [*descendants_of(first), first]
    for victim in victims:
        victim.send_signal(signal.SIGSTOP)
    second = start("sweep", *flags)
    try:
        assert any("Waiting for another sweep" in line for line in second.stdout)
    finally:
        for victim in victims:
            victim.kill()
    code, out, _ = finish(second)
    assert (code, "Resuming from step" in out, finish(first)[0]) == (0, True, -9)


@pytest.mark.slow
def test_a_killed_run_fails_alone_and_leaves_no_rank_behind(rendered, tmp_path):
    process = start("sweep", write_sweep(tmp_path, TWO_ROWS), *quick_flags(rendered, tmp_path, "--trainer.devices", 2))
    wait_until(lambda: list(tmp_path.glob("runs/*/checkpoints/last.ckpt")), process)
    psutil.Process(process.pid).children()[0].kill()
    assert finish(process)[0] == 1
    assert [record["status"] for record in records(tmp_path)] == ["failed", "finished"]
    assert not descendants_of(process)
