"""The 13 image-only baselines at full size, 256 pixels and 17 keypoints: parameters, GFLOPs and crops a second.

The baseline is each network in the plain form, channels-first in fp32. `ratio` is the geometric mean over the 13.
"""

from argparse import Namespace
from statistics import geometric_mean
from typing import Any

import torch
from tqdm import tqdm

from datamodules.skeletons import load_skeleton
from lightning_modules import hardware
from lightning_modules.backbones import SHIPPED
from lightning_modules.baseline import BaselineModule
from lightning_modules.cost import crops_per_second, model_cost, random_crops
from lightning_modules.settings import NO_WEIGHTS, ModelSettings, OptimSettings

IMAGE_SIZE = 256


@torch.no_grad()
def _plain_speed(module: BaselineModule) -> float:
    module.network.to(memory_format=torch.contiguous_format)
    channels_first = random_crops(module).permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)
    return round(crops_per_second(module.heatmaps, channels_first), 2)


def measure(arguments: Namespace) -> dict[str, Any]:
    device = hardware.find_device()
    precision = arguments.precision or hardware.native_precision(device)
    figures: dict[str, dict[str, float]] = {}
    for name, backbone in tqdm(SHIPPED.items(), "Timing", leave=False, disable=None):
        settings = ModelSettings(family="baseline", backbone=name, weights=NO_WEIGHTS)
        module = BaselineModule.pretrained(settings, OptimSettings(), load_skeleton("ap10k"), IMAGE_SIZE)
        cost = model_cost(module.to(device).eval(), precision) | {"baseline_crops_per_second": _plain_speed(module)}
        for key, value in cost.items():
            figures.setdefault(key, {})[backbone.title] = round(value, 2)
    ours, plain = (geometric_mean(figures[side + "crops_per_second"].values()) for side in ("", "baseline_"))
    return {"ratio": round(ours / plain, 2), **figures, "precision": precision, "hardware": hardware.describe(device)}
