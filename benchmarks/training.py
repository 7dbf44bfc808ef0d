"""Images a second of a whole `fit`, loading included: ViT-B/16 dynamic prompts by the paper's recipe.

The weights are random, and the data is 1280×720 JPEGs of synthetic animals. On a GPU an epoch is as long as AP-10K's.
The first epoch, which compiles, and the last, which validates, are given apart. The baseline is the plain form's step,
which loads nothing.
"""

import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.data_loading import enlarged
from benchmarks.train_step import BATCH, time_step
from datamodules.dataset import training_data
from datamodules.formats.coco_writer import as_coco
from datamodules.settings import DataSettings
from experiments.files import write_json
from experiments.runs.folder import RunFolder
from lightning_modules import hardware

PHOTOS_EPOCHS_AND_STEPS = {"cpu": (30, 3, 3), "cuda": (600, 8, 285)}


def write_photos(folder: Path, photos: int) -> Path:
    small = training_data(DataSettings(rendered_photos=photos))
    splits = {name: enlarged(small.split(name), folder) for name in ("train", "val")}
    write_json(folder / "labels.json", as_coco(splits, folder))
    return folder / "labels.json"


def measure(arguments: Namespace) -> dict[str, Any]:
    device = hardware.find_device()
    (photos, epochs, steps), batch = PHOTOS_EPOCHS_AND_STEPS[device.type], BATCH[device.type]
    with TemporaryDirectory() as scratch:
        run = RunFolder(Path(scratch, "run"))
        settings = {
            "config": "ablation.yaml",
            "output": run.path,
            "data.root": write_photos(Path(scratch), photos),
            "data.batch_size": batch,
            "model.weights": "none",
            "trainer.max_epochs": epochs,
            "trainer.min_epoch_steps": steps,
            "trainer.precision": arguments.precision or "auto",
            "wandb.mode": "disabled",
        }
        command = [sys.executable, "-m", "experiments.fit", *(f"--{key}={value}" for key, value in settings.items())]
        subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | {"FAUNAPOSE_CACHE": scratch})
        (first, *_, timed, last), precision = run.read_metrics(), run.read_result()["precision"]
    speed = batch * (timed["step"] - first["step"]) / (timed["seconds"] - first["seconds"])
    baseline = batch / time_step(None)[0]
    return {
        "ratio": round(speed / baseline, 2),
        "images_per_second": round(speed, 1),
        "baseline_images_per_second": round(baseline, 1),
        "first_epoch_seconds": first["seconds"],
        "last_epoch_seconds": round(last["seconds"] - timed["seconds"], 1),
        "batch_size": batch,
        "precision": precision,
        "hardware": hardware.describe(device),
    }
