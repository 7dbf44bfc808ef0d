"""The W&B back end: a sweep on the server for each file, and an agent for each share of this machine's GPUs."""

import os
import shlex
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import wandb

from datamodules.dataset import Dataset
from datamodules.errors import UserError, require
from experiments.config import Flat
from experiments.runs import tracking
from experiments.runs.identity import MACHINE_KEYS, run_identity
from experiments.runs.suitability import lack
from experiments.settings import TrainerSettings, WandbSettings
from experiments.sweeping import cell, local, processes, remote
from experiments.sweeping.grid import MAX_RUNS, Grid, expand_grid, parse_choices
from experiments.sweeping.manifest import Manifest
from experiments.sweeping.plan import Plan, load_shared_dataset, run_name
from experiments.sweeping.staleness import Policy

COMMAND = ["${env}", "${interpreter}", "-m", "${program}", "--config", "${args_json_file}"]


def run_with_agents(plan: Plan, policy: Policy) -> dict[str, str]:
    """Train what has finished neither here nor in the W&B project. Returns the runs that failed, by identity."""
    runs = [job.run for job in plan.jobs.values()]
    settings = runs[0].settings.wandb
    require_online(settings)
    sweeps = []
    with tracking.speaking_to_wandb():
        owner = settings.entity or wandb.Api().default_entity
        for grid, manifest in zip(plan.grids, plan.manifests, strict=True):
            if not all(plan.jobs[run].run.folder.finished for row in manifest.rows for run in row.runs):
                sweeps.append(wandb.sweep(_sweep_config(grid, manifest, plan.flags, policy), owner, settings.project))
    if not sweeps:
        return {}
    paths = [f"{owner}/{settings.project}/{sweep}" for sweep in sweeps]
    print(f"Other machines can join with: python -m experiments.sweep --join {shlex.join(paths)}", flush=True)
    flags = {key: value for key, value in plan.flags.items() if key.startswith(MACHINE_KEYS)}
    ended_run_ids = run_agents(paths, plan.output, flags, [run.settings.trainer for run in runs])
    remote.wait_for(settings, sweeps, ended_run_ids)
    remote.fetch(settings, runs, policy)
    failures = {job.run.identity: "No agent finished it: see the agents' logs." for job in plan.unfinished}
    started_identities = remote.list_started_identities(settings, sweeps) if failures else set()
    # The server does not hand out a cell again, even if the agent that took it could not start it.
    if lost_jobs := {identity: plan.jobs[identity] for identity in failures if identity not in started_identities}:
        print(f"No agent started {len(lost_jobs)} run(s), so they are trained here.", flush=True)
        failures = {identity: cause for identity, cause in failures.items() if identity not in lost_jobs}
        failures |= local.run_locally(replace(plan, jobs=lost_jobs), policy)
    return failures


def check_can_join(sweeps: Sequence[str], flags: Flat) -> None:
    """Refuse to join with other data, configs or code than the sweeps', before a cell is taken from the server."""
    datasets: dict[str, Dataset] = {}
    for path in sweeps:
        try:
            config = wandb.Api().sweep(path).config
        except wandb.Error:
            # The agent reports why the sweep cannot be read.
            continue
        for parameters in expand_grid(parse_choices(config.get("parameters"), path)):
            _, settings = cell.resolve_cell(parameters, flags)
            dataset = load_shared_dataset(settings, datasets)
            if not lack(settings.model, dataset):
                cell.check_expectation(parameters, run_identity(settings, dataset.fingerprint))


def require_online(settings: WandbSettings) -> None:
    require(
        tracking.chosen_mode(settings) == "online",
        "W&B's sweeps need its server. Run `wandb login` and leave W&B's mode online, or use the local back end.",
    )


def run_agents(
    sweeps: Sequence[str], output: Path | None, flags: Flat, trainers: Sequence[TrainerSettings]
) -> set[str]:
    """Run until the server has no more cells of these sweeps to hand out. Return the W&B ids of the cells taken."""
    slots = processes.slots(trainers)
    logs = (output or Path("results")).absolute() / "logs"
    agent_directory = logs / f"agents-{uuid4().hex[:6]}"
    agent_directory.mkdir(parents=True)
    environment = {
        **cell.machine_environment(output, flags),
        # An agent starts whichever `python` comes first.
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
        "WANDB_DIR": str(agent_directory),
        "WANDB_AGENT_DISABLE_FLAPPING": "true",
        "WANDB_AGENT_MAX_INITIAL_FAILURES": str(MAX_RUNS),
        "WANDB_ERROR_REPORTING": os.environ.get("WANDB_ERROR_REPORTING", "false"),
    }
    queues = [list(sweeps) for _ in slots]
    broken = []
    with processes.supervised() as children:
        while children or any(queues):
            ended_slots = [slot for slot, child in children.items() if child.has_ended()]
            if any(cell.MISMATCH_MESSAGE in child.errors for child in children.values()):
                raise UserError(cell.MISMATCH_MESSAGE)
            for slot in ended_slots:
                if (child := children.pop(slot)).process.returncode:
                    broken.append(f"{child.last_line} (see {child.log})")
            for slot, queue in enumerate(queues):
                if queue and slot not in children:
                    arguments = ["wandb", "agent", "--forward-signals", "--", queue.pop(0)]
                    log = logs / f"agent-{os.getpid()}-{slot}.log"
                    children[slot] = processes.Child(f"agent {slot}", arguments, {**environment, **slots[slot]}, log)
            time.sleep(processes.POLL_SECONDS)
    require(not broken, f"A W&B agent stopped early: {'; '.join(broken)}")
    # An agent writes this file before it starts a cell's process.
    return {path.stem.removeprefix("config-") for path in agent_directory.glob("wandb/sweep-*/config-*.yaml")}


def _sweep_config(grid: Grid, manifest: Manifest, flags: Flat, policy: Policy) -> dict[str, Any]:
    """The file's own grid, with the seeds and the flags as further parameters."""
    names = {
        run: run_name(row.name, seed) for row in manifest.rows for run, seed in zip(row.runs, grid.seeds, strict=False)
    }
    shared = {key: value for key, value in flags.items() if not key.startswith(MACHINE_KEYS)}
    fixed = {key: [value] for key, value in (shared | cell.expectation(names, policy)).items()}
    choices = {"wandb.group": [grid.name]} | grid.choices | fixed | {"seed": grid.seeds}
    choices = {key: list(map(_encode_parameter, values)) for key, values in choices.items()}
    return {
        "name": grid.name,
        "metric": {"name": "best/val/AP", "goal": "maximize"},
        **{key: value for key, value in grid.content.items() if key not in ("project", "entity")},
        "method": "grid",
        "program": cell.MODULE,
        "command": COMMAND,
        "parameters": {key: {"values": found} if found[1:] else {"value": found[0]} for key, found in choices.items()},
    }


def _encode_parameter(value: Any, is_nested: bool = False) -> Any:
    """Write a whole-number float inside a mapping or list as an integer, or as text if it is too large for one.

    The server stores 1.0 as 1. Its grid search would not recognize such a cell as done, and would repeat it forever.
    """
    if isinstance(value, dict):
        return {key: _encode_parameter(item, is_nested=True) for key, item in value.items()}
    if isinstance(value, list):
        return [_encode_parameter(item, is_nested=True) for item in value]
    if is_nested and isinstance(value, float) and value.is_integer():
        return int(value) if abs(value) < 2**53 else repr(value)
    return value
