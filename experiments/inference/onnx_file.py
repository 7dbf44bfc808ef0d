"""A run's model as an ONNX file that says how to use it."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn

from datamodules.frames import GREY
from datamodules.labels import Array
from experiments.inference.engines import onnxruntime, require_agreement, to_onnx
from experiments.runs.folder import FORMAT
from experiments.runs.trained import TrainedRun

EXAMPLE_FRAME = (128, 192)


def example_input(run: TrainedRun, count: int = 2) -> Array:
    module, rng = run.module, np.random.default_rng(0)
    if module.settings.family == "mlp" and module.skeleton:
        return rng.random((count, len(module.skeleton.keypoints), 3), np.float32)
    shape = EXAMPLE_FRAME if module.settings.family == "yolo" else [run.settings.data.image_size] * 2
    return rng.integers(256, size=(count, *shape, 3), dtype=np.uint8)


def input_axes(run: TrainedRun) -> dict[str, dict[int, str]]:
    family = run.module.settings.family
    axes = {0: "batch", 1: "height", 2: "width"} if family == "yolo" else {0: "batch"}
    return {"coordinates" if family == "mlp" else "images": axes}


def exported(run: TrainedRun) -> tuple[bytes, dict[str, Any]]:
    """The file's content and its metadata, once it has agreed with PyTorch at another batch size."""
    module, metadata = run.module, _metadata(run)
    graph: nn.Module = module
    axes = {0: "batch"}
    if module.settings.family == "yolo":
        from lightning_modules.networks.yolo_reading import Candidates

        graph, axes = Candidates(module.get_submodule("average")), axes | {2: "anchors"}
    model = onnx.load_from_string(
        to_onnx(graph, example_input(run), input_axes(run) | {metadata["output"]["name"]: axes})
    )
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    content = model.SerializeToString()
    session = onnxruntime().InferenceSession(content, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    require_agreement(
        lambda own: list(map(torch.from_numpy, session.run(None, {name: own}))), graph, example_input(run, 1)
    )
    return content, metadata


def _metadata(run: TrainedRun) -> dict[str, Any]:
    module, data = run.module, run.settings.data
    pixels = {"layout": "batch, height, width, RGB", "type": "uint8", "image_size": data.image_size}
    scores = {"name": "probabilities", "layout": "batch, class"}
    steps: dict[str, Any]
    output: dict[str, Any]
    match module.settings.family:
        case "yolo":
            steps = pixels | {"stride": module.stride, "fill": GREY[0]}
            steps["steps"] = (
                "Resize the longer side to image_size by area. Pad right and below with fill to a multiple of stride."
            )
            output = {
                "name": "candidates",
                "layout": "batch, (left, top, right, bottom, class scores, each keypoint's x, y, confidence), anchor",
                "steps": "Suppress boxes that overlap a better one by more than nms_iou, whatever their classes.",
                "nms_iou": module.settings.nms_iou,
            }
        case "mlp":
            steps, output = {"layout": "batch, keypoint, (x, y, 1)", "type": "float32"}, scores
            steps["steps"] = "Subtract the box's centre and divide by its diagonal. A missing keypoint is 0, 0, 0."
        case "resnet18":
            steps, output = pixels | {"padding": data.padding}, scores
            steps["steps"] = "Centre the box's pixels on a black square of padding times its longer side, and resize."
        case _:
            whole = run.saw_whole_frames
            steps = pixels | {"padding": 1.0 if whole else data.padding, "box": "whole frame" if whole else "animal"}
            steps["steps"] = (
                "Take the square around the box's centre whose side is padding times the box's longer side. Warp it "
                "bilinearly so that its edges fall on the centres of pixels 0 and image_size - 1. Outside is black."
            )
            output = {"name": "keypoints", "layout": "batch, keypoint, (x, y, confidence), in the crop's pixels"}
    return {
        "format": FORMAT,
        "model": run.title,
        "skeleton": module.skeleton and asdict(module.skeleton),
        "classes": module.classes,
        "preprocessing": steps,
        "output": output,
    }
