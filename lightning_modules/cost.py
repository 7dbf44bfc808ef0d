"""What a heatmap model costs: its size, and the arithmetic and time of one crop without the flip test."""

import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from lightning_modules import hardware
from lightning_modules.heatmaps import HeatmapModule

WARM_AND_TIMED = {"cpu": (1, 3), "cuda": (3, 10)}
BATCH = {"cpu": 4, "cuda": 32}


@torch.no_grad()
def model_cost(module: HeatmapModule, precision: str) -> dict[str, float]:
    """Of a module in eval mode. As is usual for vision models, a multiplication with its addition is one FLOP."""
    crops = random_crops(module)
    with hardware.computing_in(precision, module.device):
        speed = crops_per_second(module.heatmaps, crops)
    # The counter would hook into the gradient of a trainable weight's view, which has none here.
    frozen = {name: parameter.detach() for name, parameter in module.network.named_parameters()}
    with hardware.unfused_attention(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        torch.func.functional_call(module.network, frozen, crops[:1])
    return {
        "parameters": sum(parameter.numel() for parameter in module.parameters()),
        "gflops": counter.get_total_flops() / 2e9,
        "crops_per_second": round(speed, 2),
    }


def random_crops(module: HeatmapModule) -> Tensor:
    shape = (BATCH[_kind(module.device)], module.image_size, module.image_size, 3)
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator()).to(module.device)


def crops_per_second(predict: Callable[[Tensor], object], crops: Tensor) -> float:
    warm, timed = WARM_AND_TIMED[_kind(crops.device)]
    seconds = []
    for _ in range(warm + timed):
        start = time.perf_counter()
        predict(crops)
        torch.get_device_module(crops.device).synchronize()
        seconds.append(time.perf_counter() - start)
    return len(crops) / statistics.median(seconds[warm:])


def _kind(device: torch.device) -> str:
    return "cuda" if device.type == "cuda" else "cpu"
