"""Runs on W&B's server."""

import time
from collections.abc import Collection, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import wandb

from experiments.runs.folder import RunFolder
from experiments.runs.identity import code_fingerprint
from experiments.runs.run import Run
from experiments.runs.tracking import UPLOADS, speaking_to_wandb
from experiments.settings import WandbSettings
from experiments.sweeping.staleness import Policy

POLL_SECONDS = 20
SILENCE_TIMEOUT_SECONDS = 300


def fetch(settings: WandbSettings, runs: Sequence[Run], policy: Policy) -> None:
    """Bring in those of the runs that have finished elsewhere in the project: all their files but the checkpoints."""
    missing = {run.identity: run.folder for run in runs if not run.folder.finished}
    if not missing:
        return
    with speaking_to_wandb():
        for found in _runs(settings, {"config.identity": {"$in": list(missing)}, "state": "finished"}):
            if (policy == "reuse" or found.config["code"] == code_fingerprint()) and (
                folder := missing.pop(found.config["identity"], None)
            ):
                _download(found, folder)


def wait_for(settings: WandbSettings, sweeps: Sequence[str], ended_run_ids: Collection[str]) -> None:
    """Wait until no agent anywhere is at work on these sweeps.

    The server lists a cell as running from the moment that it hands it out, and may do so for hours after the cell's
    process was killed. Runs that are silent for `SILENCE_TIMEOUT_SECONDS` are therefore not waited for.

    Args:
        ended_run_ids: The runs of this machine's agents, which have exited.
    """
    filters = {"sweep": {"$in": list(sweeps)}, "state": {"$in": ["pending", "running"]}}
    first_seen_times: dict[tuple[str, str | None], float] = {}
    reported_count = 0
    with speaking_to_wandb():
        while True:
            active_count = 0
            for run in _runs(settings, filters):
                heartbeat = getattr(run, "heartbeat_at", None) if "identity" in run.config else None
                first_seen_time = first_seen_times.setdefault((run.id, heartbeat), time.monotonic())
                is_silent = time.monotonic() - first_seen_time > SILENCE_TIMEOUT_SECONDS
                active_count += run.id not in ended_run_ids and not is_silent
            if not active_count:
                return
            if active_count != reported_count:
                print(f"Waiting for {active_count} run(s) of other agents.", flush=True)
                reported_count = active_count
            time.sleep(POLL_SECONDS)


def list_started_identities(settings: WandbSettings, sweeps: Sequence[str]) -> set[str]:
    """Return the identities of the runs that an agent of these sweeps began to train."""
    with speaking_to_wandb():
        runs = _runs(settings, {"sweep": {"$in": list(sweeps)}})
        return {run.config["identity"] for run in runs if "identity" in run.config}


def _runs(settings: WandbSettings, filters: dict[str, Any]) -> list[Any]:
    api = wandb.Api()
    return list(api.runs(f"{settings.entity or api.default_entity}/{settings.project}", filters, lazy=False))


def _download(found: Any, folder: RunFolder) -> None:
    with folder.locked(), TemporaryDirectory(prefix=".", dir=folder.path.parent) as scratch:
        if folder.finished:
            return
        for file in found.files([f"{UPLOADS}/{file.name}" for file in folder.light_files]):
            if file.size:
                file.download(scratch).close()
        fetched = RunFolder(Path(scratch) / UPLOADS)
        if fetched.finished:
            # A checkpoint of an attempt here is not the one that this result tells of.
            if folder.marker.exists():
                folder.set_aside()
            folder.path.mkdir(exist_ok=True)
            for file in filter(Path.exists, fetched.light_files):
                file.replace(folder.path / file.name)
