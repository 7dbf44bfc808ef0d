"""The optimiser and its schedule."""

import math
from collections.abc import Iterator, Sequence

from torch import nn, optim

from lightning_modules.settings import OptimSettings

MOMENTUM = 0.937
FINAL_LINEAR_FACTOR = 0.01
PLATEAU_VALIDATIONS = 10


def build_optimizer(
    network: nn.Module, backbone: Sequence[Sequence[nn.Parameter]], settings: OptimSettings, fused: bool = True
) -> optim.Optimizer:
    """`backbone` lists the pretrained parameters by depth, from the input on. New layers come first."""
    factors = {
        parameter: settings.backbone_lr_factor * settings.layer_decay**height
        for height, layer in enumerate(reversed(backbone))
        for parameter in layer
    }
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in sorted(network.parameters(), key=lambda parameter: parameter in factors):
        if parameter.requires_grad:
            decay = settings.weight_decay if parameter.ndim > 1 else 0.0
            groups.setdefault((settings.lr * factors.get(parameter, 1.0), decay), []).append(parameter)
    listed = [{"params": group, "lr": lr, "weight_decay": decay} for (lr, decay), group in groups.items()]
    if settings.optimizer == "sgd":
        return optim.SGD(listed, momentum=MOMENTUM, nesterov=True, fused=fused)
    return optim.AdamW(listed, betas=(settings.betas[0], settings.betas[1]), fused=fused)


def warmup_steps(total: int, epoch_steps: int, settings: OptimSettings) -> int:
    wanted = settings.warmup_steps if settings.warmup_epochs is None else round(settings.warmup_epochs * epoch_steps)
    return min(wanted, (total - 1) // 10)


def rate_factor(step: int, total: int, settings: OptimSettings, epoch_steps: int = 1) -> float:
    """The learning rate at a step, counted from 0, over the configured one."""
    warmup = warmup_steps(total, epoch_steps, settings)
    if step < warmup:
        return (step + 1) / (warmup + 1)
    if settings.schedule == "cosine":
        return (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2
    if settings.schedule == "linear":
        return 1 - (1 - FINAL_LINEAR_FACTOR) * step / total
    return 0.1 ** sum(step >= round(share * total) for share in settings.milestones)


def update_steps(total: int, epoch_steps: int, batch_size: int, settings: OptimSettings) -> Iterator[int]:
    """The steps after which accumulated gradients are applied.

    The batches per update rise from 1 over the warm-up. An epoch always ends in one, so a checkpoint misses nothing.
    """
    most, warmup = max(1, round(settings.accumulate_to / batch_size)), warmup_steps(total, epoch_steps, settings)
    last = -1
    for step in range(total):
        if (
            step - last >= (most if step >= warmup else round(1 + (most - 1) * step / warmup))
            or not (step + 1) % epoch_steps
        ):
            last = step
            yield step
