"""Frames a second from a 720p file to results, against `ultralytics.YOLO.predict(stream=True)`.

Both run the same untrained YOLOv8n-pose at 640 pixels, in fp32, with the same threads and threshold, and both are
warmed up first. Ours also tracks, and writes its tables and time budget.

`overlay_ratio` adds our overlay video. `int8_ratio` is the speed alone of the 8-bit form, whose cost in AP
`experiments.export --int8` measures on a trained run.
"""

import copy
import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import torch

from benchmarks.footage import network_input, pen_frames, untrained_detector, write_video
from experiments.inference.eight_bits import quantised
from experiments.inference.engines import OpenVino
from experiments.inference.options import Options
from experiments.inference.predictor import Predictor
from experiments.runs.trained import TrainedRun
from lightning_modules import hardware
from lightning_modules.networks.ultralytics_parts import contained

SIZE = (1280, 720)
IMAGE_SIZE = 640
FRAMES = 200
ROUNDS = 2


def _baseline(run: TrainedRun) -> Callable[[Path], int]:
    with contained():
        from ultralytics import YOLO

    model, threads = YOLO("yolov8n-pose.yaml"), torch.get_num_threads()
    model.model = copy.deepcopy(run.module.get_submodule("average"))
    model.model.model[-1].dynamic = model.model.model[-1].xyxy = False
    settings = {"imgsz": IMAGE_SIZE, "conf": Options.threshold, "iou": run.settings.model.nms_iou, "agnostic_nms": True}

    def predict(file: Path) -> int:
        found = 0
        for result in model.predict(file, stream=True, verbose=False, device=run.module.device, **settings):
            # Its set-up takes a thread away.
            if torch.get_num_threads() != threads:
                torch.set_num_threads(threads)
            found += len(result.keypoints.data.cpu())
        return found

    return predict


def _timed(predict: Callable[[Path], int], file: Path) -> tuple[float, int]:
    start = time.perf_counter()
    found = predict(file)
    return time.perf_counter() - start, found


def measure(_arguments: Namespace) -> dict[str, Any]:
    frames = pen_frames(FRAMES)
    example = cv2.resize(frames[0], SIZE)
    run = untrained_detector(IMAGE_SIZE, example)
    predictor, on_cpu = Predictor(run), run.module.device.type == "cpu"
    with TemporaryDirectory() as scratch:

        def ours(engine: str, overlay: bool, file: Path) -> int:
            results = predictor.predict(file, Path(scratch, "out"), overlay=overlay, overwrite=True, engine=engine)
            return results.summary["detections"]

        engine = "openvino" if on_cpu else "torch"
        sides: dict[str, Callable[[Path], int]]
        sides = {"": partial(ours, engine, False), "baseline_": _baseline(run), "overlay_": partial(ours, engine, True)}
        if on_cpu:
            content = quantised(predictor.model.onnx(), [network_input(example, IMAGE_SIZE)], {})
            predictor.model.engines["int8"], sides["int8_"] = OpenVino(content), partial(ours, "int8", False)
        short = write_video(Path(scratch, "short.mp4"), frames[:8], SIZE)
        video = write_video(Path(scratch, "pen.mp4"), frames, SIZE)
        warm_ups = {name: _timed(side, short)[0] for name, side in sides.items()}
        rounds = [{name: _timed(side, video) for name, side in sides.items()} for _ in range(ROUNDS)]
    speeds = {name: FRAMES / statistics.fmean(taken[name][0] for taken in rounds) for name in sides}
    return {
        **{
            f"{name}ratio": round(speed / speeds["baseline_"], 2)
            for name, speed in speeds.items()
            if name != "baseline_"
        },
        **{f"{name}frames_per_second": round(speed, 1) for name, speed in speeds.items()},
        **{f"{name}warm_up_seconds": round(warm_ups[name], 1) for name in ("", "baseline_")},
        **{f"{name}detections": rounds[0][name][1] for name in ("", "baseline_")},
        "hardware": hardware.describe(run.module.device),
    }
