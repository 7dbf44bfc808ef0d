"""ultralytics' YOLOv8 networks."""

from typing import Any

import torch

from datamodules.files import read_yaml
from lightning_modules.networks.ultralytics_parts import LAYOUTS, DetectionModel, PoseModel, get_cfg


def yolo_name(size: str, pose: bool = True) -> str:
    """`x-p6` is yolov8x-pose-p6."""
    return f"yolov8{size[0]}{'-pose' * pose}{size[1:]}"


def build_yolo(size: str, classes: int, keypoints: int, sized_for: int = 0) -> Any:
    """YOLOv8-pose or, for no keypoints, the same network without that branch of its head.

    Args:
        sized_for: Give that branch the width that it has for so many keypoints.
    """
    # Given a name, ultralytics would look in the working folder first, and it runs parts of such a file as code.
    layout = read_yaml(LAYOUTS / f"yolov8{'-pose' * (keypoints > 0)}{size[1:]}.yaml") | {"scale": size[0]}
    if keypoints:
        network = PoseModel(layout, nc=classes, data_kpt_shape=(sized_for or keypoints, 3), verbose=False)
        if sized_for:
            pose = network.model[-1]
            network.kpt_shape = pose.kpt_shape = (keypoints, 3)
            pose.nk = 3 * keypoints
            for branch in pose.cv4:
                branch[-1] = torch.nn.Conv2d(branch[-1].in_channels, pose.nk, 1)
    else:
        network = DetectionModel(layout, nc=classes, verbose=False)
    network.args = get_cfg()
    head = network.model[-1]
    # Cached anchors would be those of another device or autograd mode.
    head.dynamic, head.xyxy = True, True
    head.dfl.requires_grad_(False)
    return network.to(memory_format=torch.channels_last)
