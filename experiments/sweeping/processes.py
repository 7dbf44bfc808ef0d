"""A sweep's child processes: which GPUs each gets, what it prints, and that none outlives the sweep."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from experiments.settings import TrainerSettings

POLL_SECONDS = 0.2
GRACE_SECONDS = 10
RELAYED = (
    *("Cell ", "Epoch ", "Error: ", "Expected duration", "Flipping is off", "Logging to W&B", "Resuming from"),
    "Waiting for",
)
RENDEZVOUS_VARIABLES = ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK")
"""Each child is a run on one node and chooses its own port. With the job's, runs on one machine would meet."""
Environment = Mapping[str, str]


def slots(trainers: Sequence[TrainerSettings]) -> list[Environment]:
    """The environment of each run that can go at once: its own share of the visible GPUs, or the whole machine."""
    if all(trainer.accelerator in ("auto", "cuda") for trainer in trainers):
        import torch

        size, count = max(trainer.devices for trainer in trainers), torch.cuda.device_count()
        named = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = named.split(",") if named else list(map(str, range(count)))
        if count >= size:
            return [{"CUDA_VISIBLE_DEVICES": ",".join(gpus[at : at + size])} for at in range(0, count - size + 1, size)]
    return [{}]


class Child:
    """`python -m ...` in a session of its own, which its DDP ranks and workers share.

    It prints to a file rather than a pipe, so that it can finish its run if the sweep is killed outright.
    """

    def __init__(self, label: str, arguments: Sequence[object], environment: Environment, log: Path) -> None:
        self.label, self.log, self.last_line = label, log, ""
        self.errors: list[str] = []
        inherited = {name: value for name, value in os.environ.items() if name not in RENDEZVOUS_VARIABLES}
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as stream:
            self._read = stream.tell()
            self.process = subprocess.Popen(
                [sys.executable, "-m", *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                env={**inherited, "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", **environment},
                start_new_session=True,
            )

    def has_ended(self) -> bool:
        """Also relays its progress and, once it has ended, ends whatever it left running."""
        ended = self.process.poll() is not None
        with self.log.open("rb") as stream:
            stream.seek(self._read)
            whole_lines = b"".join(stream.read().rpartition(b"\n")[:2])
        self._read += len(whole_lines)
        for line in filter(str.strip, whole_lines.decode(errors="replace").splitlines()):
            self.last_line = line
            if line.startswith("Error: "):
                self.errors.append(line.removeprefix("Error: "))
            if line.startswith(RELAYED):
                print(f"  {self.label}: {line}", flush=True)
        if ended:
            self.send(signal.SIGKILL)
        return ended

    def send(self, number: int) -> None:
        for pid in psutil.pids():
            with suppress(ProcessLookupError, PermissionError):
                if pid and os.getsid(pid) == self.process.pid:
                    os.kill(pid, number)


@contextmanager
def supervised() -> Iterator[dict[int, Child]]:
    """The running children by slot. However the block is left, they are ended."""
    children: dict[int, Child] = {}
    try:
        yield children
    finally:
        try:
            for child in children.values():
                child.send(signal.SIGTERM)
            deadline = time.monotonic() + GRACE_SECONDS
            while time.monotonic() < deadline and any(child.process.poll() is None for child in children.values()):
                time.sleep(POLL_SECONDS)
        finally:
            for child in children.values():
                child.send(signal.SIGKILL)
                child.process.wait()
