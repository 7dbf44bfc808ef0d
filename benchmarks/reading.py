"""Reading and validating a COCO file of 10,000 and of 100,000 synthetic animals, against pycocotools' loading alone.

Each side has a fresh process, and neither opens a photo. `ratio` is that of the larger file. The growths are the larger
file's time and memory over the smaller one's, so 10 is linear.
"""

import io
import json
import time
import tracemalloc
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pycocotools.coco import COCO

from datamodules.errors import refuse
from datamodules.layout import read_splits
from datamodules.skeletons import load_skeleton

SIZES = (10_000, 100_000)
ANIMALS_A_PHOTO = 1.3
"""As in AP-10K."""
REPEATS = 3


def write_labels(file: Path, animals: int) -> None:
    rng, names, photos = np.random.default_rng(0), load_skeleton("ap10k").keypoints, round(animals / ANIMALS_A_PHOTO)
    boxes = rng.uniform(100, 300, (animals, 4)).round(2)
    points = (boxes[:, None, :2] + rng.random((animals, len(names), 2)) * boxes[:, None, 2:]).round(2)
    flags = 2 * (rng.random(points.shape[:2]) < 0.8)
    annotations = [
        {
            "id": at + 1,
            "image_id": at % photos + 1,
            "category_id": at % 50 + 1,
            "bbox": box,
            "area": round(box[2] * box[3], 2),
            "iscrowd": 0,
            "keypoints": [
                value for (x, y), flag in zip(own, marks, strict=True) for value in ((x, y, 2) if flag else (0, 0, 0))
            ],
        }
        for at, (box, own, marks) in enumerate(zip(boxes.tolist(), points.tolist(), flags.tolist(), strict=True))
    ]
    content = {
        "categories": [{"id": id_, "name": f"species {id_}", "keypoints": names} for id_ in range(1, 51)],
        "images": [
            {"id": id_, "file_name": f"{id_:012}.jpg", "width": 640, "height": 640} for id_ in range(1, photos + 1)
        ],
        "annotations": annotations,
    }
    file.write_text(json.dumps(content))


def _load(file: Path, ours: bool) -> object:
    if not ours:
        with redirect_stdout(io.StringIO()):
            return COCO(file)
    reading = read_splits(file, None, 1)
    refuse(reading.problems)
    return reading


def _measure(file: Path, ours: bool) -> tuple[float, float]:
    """The least seconds, and the peak megabytes."""
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        loaded = _load(file, ours)
        seconds.append(time.perf_counter() - start)
        del loaded
    tracemalloc.start()
    _load(file, ours)
    return round(min(seconds), 3), round(tracemalloc.get_traced_memory()[1] / 1e6)


def measure(_arguments: Namespace) -> dict[str, Any]:
    figures: dict[str, dict[int, float]] = {}
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for size in SIZES:
            write_labels(file := Path(scratch, f"{size}.json"), size)
            for side in ("", "baseline_"):
                for name, value in zip(
                    ("seconds", "peak_memory_mb"), pool.submit(_measure, file, not side).result(), strict=True
                ):
                    figures.setdefault(side + name, {})[size] = value
    small, large = SIZES
    return {
        "ratio": round(figures["baseline_seconds"][large] / figures["seconds"][large], 2),
        "time_growth": round(figures["seconds"][large] / figures["seconds"][small], 1),
        "memory_growth": round(figures["peak_memory_mb"][large] / figures["peak_memory_mb"][small], 1),
        **figures,
    }
