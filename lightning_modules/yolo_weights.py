"""Finds and loads YOLOv8 weights in ultralytics' format."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.errors import UserError, require
from lightning_modules.downloads import downloaded
from lightning_modules.networks.yolo import yolo_name
from lightning_modules.settings import NO_WEIGHTS, WEIGHTS_CURE

RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.4.0"


def weights_file(size: str, weights: str) -> Path | None:
    """The file of these weights, downloaded if need be. None stands for a random start that was asked for."""
    if weights == NO_WEIGHTS:
        return None
    if Path(weights).is_file():
        return Path(weights)
    name = yolo_name(size) if weights == "coco" else weights.removesuffix(".pt")
    require(
        re.fullmatch(r"yolov8([nsmlx](-pose)?|x-pose-p6)", name),
        f"ultralytics publishes no COCO weights for model.yolo {size}. {WEIGHTS_CURE}"
        if weights == "coco"
        else f"model.weights {weights} is neither a file, nor coco, nor a name such as yolov8n-pose. {WEIGHTS_CURE}",
    )
    return downloaded(f"{RELEASE}/{name}.pt", read_weights)


class _Inert(nn.Module):
    """Stands in for every class that a file names."""

    def __init__(self, *_arguments: Any) -> None:
        super().__init__()


def read_weights(file: Path) -> dict[str, Tensor]:
    """ultralytics pickles whole models. Their tensors are read without importing or calling anything that they name."""
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(file)
        with torch.serialization.safe_globals([(_Inert, name) for name in names]):
            content = torch.load(file, map_location="cpu", weights_only=True)
        return dict((content.get("ema") or content["model"]).state_dict())
    except Exception as error:  # The ways in which a file can be damaged share no base class.
        raise UserError(f"{file} is damaged, or is not a YOLO model as ultralytics saves it.") from error


def load_weights(network: Any, file: Path, size: str) -> None:
    """The body must match. Of the head, the layers that depend on the classes or keypoints start afresh."""
    given, own = read_weights(file), network.state_dict()
    head = f"model.{len(network.model) - 1}."
    fitting = {name: value for name, value in given.items() if name in own and value.shape == own[name].shape}
    unfit = [name for name in own | given if name not in fitting and not name.startswith(head)]
    require(
        not unfit,
        f"{file} holds another architecture than model.yolo {size}: {len(unfit)} tensors differ, such as "
        f"{''.join(unfit[:1])}. Set model.yolo to its size, or use other weights.",
    )
    # A layer is taken only whole, and only on top of layers that were taken: its input means nothing otherwise.
    broken: set[str] = set()
    for name in (name for name in own if name.startswith(head)):
        branch = ".".join(name.split(".")[:4])
        if name not in fitting or branch in broken:
            broken.add(branch)
            fitting.pop(name, None)
    network.load_state_dict(fitting, strict=False)
