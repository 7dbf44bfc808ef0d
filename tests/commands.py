"""Running the verbs as a user does."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock
from uuid import uuid4

import psutil
import pytest
import torch
import yaml

from experiments.sweeping import cell, local

ROOT = Path(__file__).parent.parent
FORMAT_1 = ROOT / "tests/data/format-1"
ABLATIONS = sorted(
    file.stem
    for file in ROOT.glob("sweeps/*.yaml")
    if not file.stem.startswith(("pig-", "baselines", "few-shot", "recipe"))
)
FEW_STEPS = ("--data.batch_size=64", "--data.image_size=32")
"""For pig models whose scores do not matter. The time of a ResNet-18 step hardly depends on the batch."""
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def quick_flags(data, output, *more):
    """A run of a few seconds that uses every source of randomness."""
    settings = {
        "scale": "demo",
        "data.root": data,
        "output": output,
        "data.batch_size": 8,
        "data.half_body": 0.3,
        "model.drop_path": 0.3,
        "trainer.max_epochs": 4,
        "trainer.min_epoch_steps": 8,
        "trainer.check_val_every_n_epoch": 1,
        "trainer.accelerator": "cpu",
    }
    return [*(f"--{key}={value}" for key, value in settings.items()), *map(str, more)]


def sweep_flags(data, output, *more):
    """Runs of two steps."""
    return quick_flags(
        data, output, "--trainer.max_epochs=1", "--trainer.min_epoch_steps=2", "--data.batch_size=32", *more
    )


def pig_flags(output, *more):
    """Runs of a few steps, for any of the pig paper's models."""
    settings = {
        "scale": "demo",
        "output": output,
        "data.rendered_photos": 48,
        "data.image_size": 64,
        "data.batch_size": 8,
        "trainer.max_epochs": 1,
        "trainer.min_epoch_steps": 2,
        "trainer.accelerator": "cpu",
    }
    return [*(f"--{key}={value}" for key, value in settings.items()), *map(str, more)]


@contextmanager
def in_this_process():
    """A local sweep's cells run here, which saves each the start of an interpreter."""

    def run(plan, policy):
        with mock.patch.dict(os.environ, cell.machine_environment(plan.output, {})):
            for job in plan.unfinished:
                assert cell.main(["--config", str(local.write_cell(plan, job, policy))]) == 0
        return {}

    with mock.patch.object(local, "run_locally", run):
        yield


def write_sweep(folder, parameters, name="mine"):
    file = folder / f"{name}.yaml"
    file.write_text(yaml.safe_dump({"parameters": parameters}, sort_keys=False))
    return file


def records(output, name="mine"):
    return list(csv.DictReader((output / "tables" / f"{name}.csv").read_text().splitlines()))


def descendants_of(process):
    """The processes that `start` led to and that still live, wherever they were reparented."""
    found = []
    for other in psutil.process_iter():
        with suppress(psutil.Error):
            if other.pid != process.pid and other.environ().get("STARTED_AS") == process.token:
                found.append(other)
    return found


def start(verb, *flags, launcher=()):
    command = [sys.executable, *launcher, "-m", f"experiments.{verb}", *map(str, flags)]
    token = uuid4().hex
    process = subprocess.Popen(
        command,
        cwd=ROOT,
        env=os.environ | {"STARTED_AS": token},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # Background jobs ignore Ctrl-C and nohup ignores a hang-up, and their children inherit that.
        preexec_fn=lambda: [signal.signal(stop, signal.SIG_DFL) for stop in (signal.SIGINT, signal.SIGHUP)],
    )
    process.token = token
    return process


def finish(process):
    """Exit code, standard output and standard error."""
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    return process.returncode, out, err


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, finish(process)
        assert time.monotonic() < deadline
        time.sleep(0.005)


def json_of(main, flags, capsys):
    capsys.readouterr()
    code = main([*map(str, flags), "--json"])
    printed = capsys.readouterr()
    assert code == 0, printed.err
    return json.loads(printed.out)


def error_of(main, flags, capsys):
    capsys.readouterr()
    assert main(list(map(str, flags))) != 0
    return capsys.readouterr().err


def read(file):
    return json.loads(file.read_text())


def change_json(file, change):
    content = read(file)
    change(content)
    file.write_text(json.dumps(content))
    return file
