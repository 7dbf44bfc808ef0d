"""YOLOv8n-pose from scratch at 320 pixels on the CPU: `experiments.fit` against ultralytics' own trainer.

Both have the same data, epochs, batch, updates and threads, and validate after every epoch. `experiments.evaluate`
scores both on val. The times are those of whole commands, start-up included.
"""

import json
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from datamodules.layout import read_splits
from datamodules.synthetic.cache import rendered_folder

EPOCHS = 50
RENDERED_PHOTOS = 300


def _python(module: str, *arguments: object, capture: bool = False) -> str:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE if capture else sys.stderr).stdout


def measure(arguments: Namespace) -> dict[str, Any]:
    data, epochs = arguments.data or rendered_folder("pig-keypoints", RENDERED_PHOTOS), arguments.epochs or EPOCHS
    settings = {
        "config": "pig-keypoints.yaml",
        "scale": "cpu",
        "data.root": data,
        "model.weights": "none",
        "trainer.max_epochs": epochs,
        "trainer.min_epoch_steps": 1,
        "trainer.check_val_every_n_epoch": 1,
        "trainer.accelerator": "cpu",
        "wandb.mode": "disabled",
    }
    annotations = read_splits(data, None, 1).splits["val"].file
    with TemporaryDirectory() as scratch:
        ours, theirs = Path(scratch, "ours"), Path(scratch, "theirs")
        start = time.perf_counter()
        _python("experiments.fit", "--output", ours, *(f"--{key}={value}" for key, value in settings.items()))
        seconds = time.perf_counter() - start
        _python("benchmarks.ultralytics_trainer", ours / "config.yaml", theirs)
        baseline = float((theirs / "seconds").read_text())
        figures = {
            "ratio": round(baseline / seconds, 2),
            "seconds": round(seconds),
            "baseline_seconds": round(baseline),
        }
        for prefix, file in (("", ours / "predictions.json"), ("baseline_", theirs / "val.json")):
            flags = ("--annotations", annotations, "--predictions", file, "--json")
            scores = json.loads(_python("experiments.evaluate", *flags, capture=True))
            figures |= {prefix + name: round(scores[name], 1) for name in ("AP", "AP50")}
    return figures | {"epochs": epochs, "data": data.name if arguments.data else "synthetic pens"}
