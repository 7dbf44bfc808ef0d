"""The real `wandb sweep` and `wandb agent`, against a stand-in for the server."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import wandb

from experiments import sweep
from experiments.runs.tracking import chosen_mode
from experiments.settings import WandbSettings
from experiments.sweeping import agents, cell, remote
from tests.commands import (
    ROOT,
    change_json,
    descendants_of,
    error_of,
    finish,
    in_this_process,
    quick_flags,
    read,
    records,
    start,
    sweep_flags,
    wait_until,
    write_sweep,
)
from tests.wandb_server import StandIn, config_of

ONE_ROW = {"model.context_length": {"value": 2}}


@pytest.fixture
def server(monkeypatch):
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        monkeypatch.delenv("WANDB_MODE")
        # W&B keeps its settings and service for the life of a process.
        wandb.teardown()
        yield server
        wandb.teardown()
        server.shutdown()


def runs_of(server, job_type):
    return [run for run in server.runs.values() if run.get("jobType") == job_type]


def succeed(process):
    code, out, err = finish(process)
    assert code == 0, out + err
    return out


@pytest.mark.slow
def test_a_shipped_file_runs_under_wandbs_own_commands_on_two_processes(server, rendered, tmp_path):
    quick = {"scale": "demo", "data.root": str(rendered), "trainer.max_epochs": 1, "trainer.devices": 2}
    environment = {
        **os.environ,
        **cell.machine_environment(tmp_path, quick | {"trainer.accelerator": "cpu"}),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    for words in (["sweep", "--project=p", ROOT / "sweeps/losses.yaml"], ["agent", "--count=1", "team/p/s0"]):
        subprocess.run([sys.executable, "-m", "wandb", *words], cwd=tmp_path, env=environment, check=True, timeout=300)
    (run,) = server.runs.values()
    config = config_of(run)
    assert (run["sweep"], run["state"], run["displayName"], config["model.attention"]) == (
        "s0",
        "finished",
        "Baseline",
        False,
    )
    result = read(tmp_path / "runs" / config["identity"] / "result.json")
    assert (result["processes"], run["summary"]["best/val/AP"]) == (2, result["metrics"]["val"]["AP"])
    assert len(server.sweeps["s0"]["cells"]) == 3


def test_the_back_end_makes_a_table_and_another_folder_gets_it_through_the_api(server, rendered, tmp_path):
    file = write_sweep(tmp_path, ONE_ROW | {"row": {"value": {"model.sigma": 2.0, "optim.milestones": [1.0]}}})
    here, there = tmp_path / "here", tmp_path / "there"
    assert "--join team/faunapose/s0" in succeed(start("sweep", file, "--backend=wandb", *sweep_flags(rendered, here)))
    (run,), (table,), (view,) = runs_of(server, "train"), runs_of(server, "table"), server.views
    assert len(server.runs) == 2
    assert (run["groupName"], run["displayName"], table["groupName"]) == ("mine", "mine, seed 0", "mine")
    assert config_of(run).items() >= {"model.context_length": 2, "q": 2, "seed": 0}.items()
    assert {"best/val/per_keypoint.nose.OKS", "predictions"} <= run["summary"].keys()
    assert table["summary"]["tables/mine"]["_type"] == "table-file"
    assert all(part in view["spec"] for part in ("Parallel Coordinates Plot", "Scatter Plot", "config:q.value"))

    succeed(start("sweep", file, "--backend=wandb", *sweep_flags(rendered, there)))
    assert records(there) == records(here)
    assert not list(there.rglob("*.ckpt"))
    assert runs_of(server, "train")[1]["history"][0]["val/AP"] == run["history"][0]["val/AP"]


@pytest.mark.slow
def test_another_machine_joins_and_a_failure_is_reported(server, data, rendered, tmp_path):
    file = write_sweep(tmp_path, {"optim.lr": {"values": [0.001, 0.002, 1e30]}})
    owner = start("sweep", file, "--backend=wandb", *sweep_flags(rendered, tmp_path / "owner"))
    wait_until(lambda: server.sweeps, owner)
    succeed(start("sweep", "--join", "team/faunapose/s0", "--data.root", data, "--output", tmp_path / "helper"))
    assert finish(owner)[0] == 1
    assert [record["status"] for record in records(tmp_path / "owner")] == ["finished", "finished", "failed"]
    assert [len(list(tmp_path.glob(f"{name}/runs/*/*/best.ckpt"))) for name in ("owner", "helper")] == [1, 1]


@pytest.mark.slow
def test_a_stopped_sweep_leaves_no_agent_and_no_run(server, rendered, tmp_path):
    flags = [write_sweep(tmp_path, ONE_ROW), "--backend=wandb", *quick_flags(rendered, tmp_path, "--trainer.devices=2")]
    process = start("sweep", *flags)
    wait_until(lambda: list(tmp_path.glob("runs/*/checkpoints/last.ckpt")), process)
    process.terminate()
    assert (finish(process)[0], descendants_of(process)) == (143, [])
    assert "Resuming from step" in succeed(start("sweep", *flags))


def test_an_agent_with_other_data_refuses_the_cell(tmp_path, rendered, capsys):
    parameters = {"scale": "demo", "data.root": str(rendered), **cell.expectation({"another": "row"}, "ask")}
    (tmp_path / "cell.json").write_text(json.dumps(parameters))
    assert "differ from those that the sweep" in error_of(cell.main, ["--config", tmp_path / "cell.json"], capsys)


def test_the_back_end_needs_a_login(rendered, tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    assert "wandb login" in error_of(
        sweep.main, ["losses", "--backend=wandb", *sweep_flags(rendered, tmp_path)], capsys
    )


def run_wandb_command(*words):
    subprocess.run([sys.executable, "-m", "wandb", *words], check=True, timeout=120, capture_output=True)


def test_the_mode_follows_wandbs_own_commands_and_a_self_hosted_login(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("WANDB_CONFIG_DIR", "NETRC"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.delenv("WANDB_API_KEY")
    assert chosen_mode(WandbSettings()) == "offline"
    run_wandb_command("login", "--host", server.url, "0" * 40)
    monkeypatch.delenv("WANDB_BASE_URL")
    assert chosen_mode(WandbSettings()) == "online"
    monkeypatch.setenv("WANDB_BASE_URL", server.url)
    for mode in ("offline", "disabled"):
        run_wandb_command(mode)
        assert chosen_mode(WandbSettings()) == mode
    assert chosen_mode(WandbSettings(mode="online")) == "online"


@pytest.mark.parametrize("uploads_images", [False, True])
def test_an_online_sweep_says_so_and_uploads_images_only_if_asked(uploads_images, server, data, tmp_path, capsys):
    for path in data.glob("annotations/*.json"):
        change_json(path, lambda content: content.pop("info"))
    flags = sweep_flags(data, tmp_path / "out", f"--wandb.upload_images={uploads_images}")
    with in_this_process():
        assert sweep.main([str(write_sweep(tmp_path, {"grid": {"value": "mine"}})), *flags]) == 0
    assert (
        f"Logging to W&B online, {'with pictures' if uploads_images else 'without images'}" in capsys.readouterr().out
    )
    names = " ".join(server.files)
    assert all(part in names for part in ("run/result.json", "images/plots/mine_"))
    for part in ("images/predictions", "run/predictions.png", "predictions-test.png", "examples-val", "mine-grid"):
        assert (part in names) == uploads_images


def create_sweep(server, parameters):
    """Put a sweep of one cell on the server, and return its path."""
    config = {"method": "grid", "program": cell.MODULE, "parameters": {k: {"value": v} for k, v in parameters.items()}}
    server.on_UpsertSweep({"config": json.dumps(config), "projectName": "faunapose"})
    return "team/faunapose/s0"


def test_a_cell_that_fails_before_it_trains_ends_its_run(server, tmp_path, monkeypatch):
    create_sweep(server, {"data.root": "missing"})
    run = server.hand_out_cell("s0")
    (tmp_path / "cell.json").write_text(json.dumps(config_of(run)))
    for name, value in {"SWEEP_ID": "s0", "RUN_ID": run["name"], "PROJECT": "faunapose", "ENTITY": "team"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    code, _, err = finish(start("sweeping.cell", "--config", tmp_path / "cell.json"))
    assert (code, "no such folder" in err, run["state"]) == (1, True, "failed")


def test_a_machine_with_other_data_takes_no_cell(server, rendered, tmp_path, capsys):
    path = create_sweep(server, {"scale": "demo", **cell.expectation({"another": "row"}, "ask")})
    flags = ["--join", path, "--data.root", rendered, "--output", tmp_path]
    assert "differ from those that the sweep" in error_of(sweep.main, flags, capsys)
    assert (len(server.sweeps["s0"]["cells"]), server.runs) == (1, {})


def test_a_cell_whose_process_was_killed_times_out_and_is_trained_locally(server, rendered, tmp_path, monkeypatch):
    def lose_cell(*_arguments):
        server.hand_out_cell("s0")
        return set()

    monkeypatch.setattr(agents, "run_agents", lose_cell)
    monkeypatch.setattr(remote, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(remote, "SILENCE_TIMEOUT_SECONDS", 0.2)
    with in_this_process():
        assert (
            sweep.main([str(write_sweep(tmp_path, ONE_ROW)), "--backend=wandb", *sweep_flags(rendered, tmp_path)]) == 0
        )
    assert (server.runs["s0r0"]["state"], records(tmp_path)[0]["status"]) == ("running", "finished")


def test_a_run_with_a_heartbeat_is_waited_for_past_the_timeout(server, monkeypatch):
    create_sweep(server, {"identity": "a"})
    run, poll_times = server.hand_out_cell("s0"), []

    def advance_run(_seconds):
        poll_times.append(len(poll_times) * remote.SILENCE_TIMEOUT_SECONDS)
        server.stream(run["name"], {"complete": len(poll_times) == 5, "exitcode": 0})

    monkeypatch.setattr(remote, "time", SimpleNamespace(sleep=advance_run, monotonic=lambda: sum(poll_times[-1:])))
    remote.wait_for(WandbSettings(), ["s0"], ended_run_ids=())
    assert run["state"] == "finished"
