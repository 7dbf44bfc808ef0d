"""The local back end: a process per run, as many at once as the GPUs allow."""

import signal
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from experiments.config import as_flat
from experiments.files import write_json
from experiments.sweeping import cell, processes
from experiments.sweeping.plan import Job, Plan
from experiments.sweeping.staleness import Policy


def write_cell(plan: Plan, job: Job, policy: Policy) -> Path:
    file = plan.output / "logs" / f"{job.run.identity}.json"
    values = as_flat(job.run.settings) | {"wandb.group": job.run.settings.wandb.group or job.table}
    write_json(file, values | cell.expectation({job.run.identity: job.name}, policy))
    return file


def run_locally(plan: Plan, policy: Policy) -> dict[str, str]:
    """Train what is unfinished. Returns why each failed run failed, by identity."""
    waiting, failures = plan.unfinished, {}
    if not waiting:
        return {}
    slots = processes.slots([job.run.settings.trainer for job in waiting])
    # A run's own lock is taken seconds after its start. These let two sweeps in one folder share out the work.
    claims = {job.run.identity: FileLock(plan.output / "logs" / f".{job.run.identity}.lock") for job in waiting}
    running: dict[int, Job] = {}
    told = False
    with processes.supervised() as children:
        while waiting or running:
            for slot in [slot for slot, child in children.items() if child.has_ended()]:
                job, child = running.pop(slot), children.pop(slot)
                if not job.run.folder.finished:
                    failures[job.run.identity] = _cause(child)
                    print(f"  {job.name}: failed. Its output is in {child.log}.", flush=True)
                claims[job.run.identity].release()
            waiting = [job for job in waiting if not job.run.folder.finished]
            for slot in sorted(set(range(len(slots))) - running.keys()):
                if claimed := next((job for job in waiting if _claim(claims[job.run.identity])), None):
                    waiting = [job for job in waiting if job is not claimed]
                    running[slot], file = claimed, write_cell(plan, claimed, policy)
                    print(f"Run {len(plan.jobs) - len(waiting)} of {len(plan.jobs)}: {claimed.name}", flush=True)
                    environment = {**slots[slot], **cell.machine_environment(plan.output, {})}
                    arguments = [cell.MODULE, "--config", file.absolute()]
                    children[slot] = processes.Child(claimed.name, arguments, environment, file.with_suffix(".log"))
            if waiting and not running and not told:
                print(f"Waiting for another sweep that is training {len(waiting)} of these runs.", flush=True)
                told = True
            time.sleep(processes.POLL_SECONDS)
    return failures


def _claim(lock: FileLock) -> bool:
    with suppress(Timeout):
        lock.acquire(blocking=False)
    return lock.is_locked


def _cause(child: processes.Child) -> str:
    code = child.process.returncode
    return signal.strsignal(-code) or "Killed" if code < 0 else child.last_line.removeprefix("Error: ")
