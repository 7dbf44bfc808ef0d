"""Synthetic videos and an untrained detector, for the benchmarks of prediction."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import torch

from datamodules.frames import padded
from datamodules.geometry import fitted, resized
from datamodules.labels import Array
from datamodules.skeletons import load_skeleton
from datamodules.synthetic.pens import render_clip
from experiments.config import resolve
from experiments.runs.folder import RunFolder
from experiments.runs.trained import TrainedRun
from lightning_modules import hardware
from lightning_modules.networks.yolo_reading import Trunk
from lightning_modules.yolo import YoloModule, YoloPlan

RATE = 25
CANDIDATES = 100
"""Cells of a frame that score over 0.1. YOLO's loss trains ten for each animal, and a pen has about ten."""
NMS_IOU = 0.2
"""Random boxes agree less than trained ones. At this overlap they come down to about six a frame."""


def write_video(file: Path, frames: Iterable[Array], size: tuple[int, int], rate: int = RATE) -> Path:
    with av.open(file, "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "veryfast"}, width=size[0], height=size[1])
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(cv2.resize(pixels, size), np.uint8))))
        container.mux(stream.encode())
    return file


def pen_frames(count: int, rate: int = RATE) -> list[Array]:
    return [pixels for pixels, _ in render_clip(count, np.random.default_rng(7), 1 / rate)]


def network_input(pixels: Array, image_size: int) -> Array:
    return padded(resized(pixels, fitted(np.array(pixels.shape[1::-1]), image_size)), 32)[None]


@torch.no_grad()
def enliven(network: Any, example: Array, candidates: int = CANDIDATES) -> None:
    """Make an untrained YOLO find about as much in this input as a trained one would."""
    trunk, image = Trunk(network), torch.from_numpy(example)
    # With its starting statistics, the network's output would be the same for every picture.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    trunk.train()(image)
    outputs = [branch[-1] for branch in network.model[-1].cv3]
    for layer in outputs:
        layer.bias.zero_()
    best = trunk.eval()(image)[0].amax(dim=1).logit().flatten().topk(candidates).values
    weak, usual = torch.tensor([0.1, 0.3]).logit()
    gain = (usual - weak) / (best.median() - best[-1])
    for layer in outputs:
        layer.weight *= gain
        layer.bias += weak - gain * best[-1]


def untrained_detector(image_size: int, example: Array) -> TrainedRun:
    """YOLOv8n-pose with 17 keypoints and three postures."""
    torch.manual_seed(0)
    settings = resolve(
        ["posture-yolo.yaml"], {"scale": "demo", "data.image_size": image_size, "model.nms_iou": NMS_IOU}
    )
    plan = YoloPlan(settings.model, load_skeleton("ap10k"), ["lying", "sitting", "standing"])
    module = YoloModule(plan, settings.optim).requires_grad_(False)
    enliven(module.average, network_input(example, image_size))
    result = {"weights": "none", "data": {"name": "nothing", "synthetic": True}}
    return TrainedRun(RunFolder(Path()), result, settings, module.eval().to(hardware.find_device()))
