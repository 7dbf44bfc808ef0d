"""Tiny models and batches."""

import torch

from datamodules.crops import TrainBatch
from datamodules.skeletons import load_skeleton
from lightning_modules import towers
from lightning_modules.prompts import PromptModule, plan_model
from lightning_modules.settings import ModelSettings, OptimSettings

SIZE = 32
TINY = {"clip": "tiny", "weights": "none", "reader_width": 16, "head_channels": 8}
SWITCHES = ("templates", "conditional", "attention", "spatial_loss", "feature_loss")


def build(size=SIZE, **changes):
    """A module, and the CLIP that it shares its towers with."""
    torch.manual_seed(0)
    plan = plan_model(ModelSettings(**TINY | changes), load_skeleton("ap10k"), size, seed=0)
    clip = towers.build_clip(plan.architecture, towers.weights_file(plan.settings.clip, plan.settings.weights))
    return PromptModule(plan, clip, OptimSettings()), clip


def wake(module):
    """Gates and heads start near zero, where they would hide a fault in what feeds them."""
    generator = torch.Generator().manual_seed(1)
    network = module.network
    for parameter in (network.reader.gate, *network.head.parameters()):
        parameter.data += 0.2 * torch.randn(parameter.shape, generator=generator)
    return module


def random_batch(count=4, size=SIZE, dtype=torch.float32):
    generator = torch.Generator().manual_seed(2)
    labelled = torch.rand(count, 17, generator=generator) < 0.7
    labelled[-1] = False
    return TrainBatch(
        torch.randint(256, (count, size, size, 3), generator=generator, dtype=torch.uint8),
        (torch.rand(count, 17, 2, generator=generator) * (size - 1)).to(dtype),
        labelled,
    )
