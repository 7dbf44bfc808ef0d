"""Forward, backward and optimiser of ViT-B/16 dynamic prompts at 256 pixels, against the plain form in eager fp32."""

import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import torch

from benchmarks.plain import PlainForm
from benchmarks.timing import peak_megabytes
from datamodules.crops import TrainBatch
from datamodules.skeletons import load_skeleton
from lightning_modules import hardware, towers
from lightning_modules.optimization import build_optimizer
from lightning_modules.prompts import PromptModule, plan_model
from lightning_modules.settings import NO_WEIGHTS, ModelSettings, OptimSettings

IMAGE_SIZE = 256
BATCH = {"cpu": 8, "cuda": 32}
WARM_AND_TIMED_STEPS = {"cpu": (1, 3), "cuda": (5, 20)}


def build_step(precision: str | None) -> Callable[[], None]:
    """Our step at a precision, or the plain form's for None. Weights and images are random."""
    torch.manual_seed(0)
    device = hardware.find_device()
    plan = plan_model(ModelSettings(weights=NO_WEIGHTS), load_skeleton("ap10k"), IMAGE_SIZE, seed=0)
    clip = towers.build_clip(plan.architecture).to(device)
    module = PromptModule(plan, clip, OptimSettings()).to(device).train()
    shape = (BATCH[device.type], len(plan.tokens))
    batch = TrainBatch(
        torch.randint(256, (shape[0], IMAGE_SIZE, IMAGE_SIZE, 3), dtype=torch.uint8, device=device),
        torch.rand(*shape, 2, device=device) * (IMAGE_SIZE - 1),
        torch.rand(shape, device=device) < 0.8,
    )
    losses: Callable[[TrainBatch], dict[str, torch.Tensor]]
    if precision:
        if hardware.compiling_pays(device, hardware.MIN_COMPILED_STEPS):
            module.compile_training(hardware.compile_mode(device))
        losses, optimizer = module.training_step, build_optimizer(module, module.backbone_layers(), module.optim)
    else:
        losses = PlainForm(module, clip).losses
        optimizer = torch.optim.AdamW([p for p in module.parameters() if p.requires_grad], lr=1e-4, weight_decay=1e-4)

    def step() -> None:
        with hardware.computing_in(precision or "32-true", device):
            loss = losses(batch)["loss"]
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        torch.get_device_module(device).synchronize()

    return step


def time_step(precision: str | None) -> tuple[float, float]:
    """The median seconds of a step, and the process's peak megabytes."""
    device = hardware.find_device()
    warm, timed = WARM_AND_TIMED_STEPS[device.type]
    step = build_step(precision)
    seconds = []
    for _ in range(warm + timed):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    peak = torch.cuda.max_memory_allocated() / 1e6 if device.type == "cuda" else peak_megabytes()
    return statistics.median(seconds[warm:]), peak


def measure(arguments: Namespace) -> dict[str, Any]:
    device = hardware.find_device()
    precision = arguments.precision or hardware.native_precision(device)
    # A fresh process for each side, so that each has its own peak memory.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        (seconds, peak), (plain_seconds, plain_peak) = pool.map(time_step, [precision, None])
    return {
        "ratio": round(plain_seconds / seconds, 2),
        "seconds": round(seconds, 4),
        "baseline_seconds": round(plain_seconds, 4),
        "peak_memory_mb": round(peak),
        "baseline_peak_memory_mb": round(plain_peak),
        "batch_size": BATCH[device.type],
        "precision": precision,
        "hardware": hardware.describe(device),
    }
