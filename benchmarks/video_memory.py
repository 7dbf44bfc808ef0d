"""The peak memory of `predict`, with every output, on a synthetic video of one minute and on one of ten.

`ratio` is the short video's peak over the long one's. Small frames and a small input keep it to a few minutes.
"""

import time
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.footage import pen_frames, untrained_detector, write_video
from benchmarks.timing import peak_megabytes
from experiments.inference.predictor import Predictor

RATE = 10
SIZE = (384, 256)
IMAGE_SIZE = 192


def _predict(minutes: int) -> tuple[float, float, int]:
    frames = pen_frames(100, RATE)
    predictor = Predictor(untrained_detector(IMAGE_SIZE, frames[0]))
    with TemporaryDirectory() as scratch:
        looped = islice(cycle(frames + frames[::-1]), minutes * 60 * RATE)
        video = write_video(Path(scratch, "pen.mp4"), looped, SIZE, RATE)
        start = time.perf_counter()
        results = predictor.predict(video, Path(scratch, "out"), smooth=1.0)
        return peak_megabytes(), time.perf_counter() - start, results.summary["detections"]


def measure(_arguments: Namespace) -> dict[str, Any]:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        short, long = pool.map(_predict, [1, 10])
    names = ("peak_memory_mb", "seconds", "detections")
    figures = {name: [round(first), round(second)] for name, first, second in zip(names, short, long, strict=True)}
    return {"ratio": round(short[0] / long[0], 3), "minutes": [1, 10], **figures}
