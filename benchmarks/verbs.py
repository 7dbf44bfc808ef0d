"""The seconds of each verb as a whole command, and of the Python API, on synthetic animals and on ten times as many.

The networks are the `demo` scale's, so the time around them shows. `ratio` is ten over the worst growth in time.
"""

import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from datamodules.synthetic.quadrupeds import write_quadrupeds

PHOTOS = (200, 2000)
API = "import sys, experiments; experiments.load(sys.argv[1]).predict(sys.argv[2])"


def _seconds(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return round(time.perf_counter() - start, 1)


def _verbs(folder: Path, photos: int) -> dict[str, float]:
    data, run, tables = folder / "data", folder / "run", folder / "tables"
    write_quadrupeds(data, photos)
    val, short = data / "annotations" / "val.json", ("--scale=demo", "--trainer.max_epochs=1", "--wandb.mode=disabled")
    commands = {
        "fit --help": ("fit", "--help"),
        "dataset": ("dataset", data),
        "fit, one epoch": ("fit", "--data.root", data, "--output", run, *short),
        "evaluate --run": ("evaluate", "--run", run),
        "evaluate --predictions": ("evaluate", "--annotations", val, "--predictions", run / "predictions.json"),
        "sweep, two runs": ("sweep", "demo", "--data.root", data, "--output", tables, *short),
        "report": ("report", tables),
        "predict": ("predict", "--run", run, "--input", data, "--boxes", val, "--output", folder / "found"),
        "export": ("export", "--run", run),
    }
    seconds = {name: _seconds("-m", f"experiments.{verb}", *flags) for name, (verb, *flags) in commands.items()}
    return seconds | {"load and predict all photos": _seconds("-c", API, run, data)}


def measure(_arguments: Namespace) -> dict[str, Any]:
    with TemporaryDirectory() as scratch:
        small, large = (_verbs(Path(scratch, str(photos)), photos) for photos in PHOTOS)
    growth = max(large[name] / small[name] for name in small)
    return {"ratio": round(10 / growth, 2), "photos": PHOTOS, **{name: (small[name], large[name]) for name in small}}
