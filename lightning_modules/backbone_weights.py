"""Finds and loads a baseline's pretrained weights."""

import math
import re
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers.pos_embed import resample_abs_pos_embed
from timm.models import load_state_dict
from torch import Tensor, nn

from datamodules.errors import UserError, gist, require
from lightning_modules.backbones import SHIPPED
from lightning_modules.downloads import downloaded
from lightning_modules.networks.timm_body import TimmBody, timm_model
from lightning_modules.settings import NO_WEIGHTS, WEIGHTS_CURE

AUTO = "auto"
MMPRETRAIN_NAMES = {
    r"^backbone\.": "",
    r"^patch_embed\.projection\.": "patch_embed.proj.",
    r"^layers\.": "blocks.",
    r"^ln1\.": "norm.",
    r"\.ln([12])\.": r".norm\1.",
    r"\.ffn\.layers\.0\.0\.": ".mlp.fc1.",
    r"\.ffn\.layers\.1\.": ".mlp.fc2.",
}
"""ViTPose-S's weights are published under these names for timm's."""
POSITION_GRIDS = {192: (16, 12), 193: (16, 12)}
"""Rows and columns by the number of position embeddings, for MMPose's 256×192 crops. Other grids are square."""


@dataclass(frozen=True)
class Start:
    """What a backbone starts from.

    Attributes:
        source: A file, a URL or a timm name. Empty for a random start.
        pretraining: What a table calls it.
    """

    source: str
    pretraining: str


def find_start(backbone: str, weights: str) -> Start:
    if weights == NO_WEIGHTS:
        return Start("", NO_WEIGHTS)
    if Path(weights).is_file():
        return Start(weights, Path(weights).name)
    if weights == AUTO and backbone in SHIPPED:
        return Start(SHIPPED[backbone].source, SHIPPED[backbone].pretraining)
    plain = backbone.partition(".")[0]
    names = [name for name in timm.list_pretrained() if name.partition(".")[0] == plain]
    if weights == AUTO:
        recipe = timm.get_pretrained_cfg(backbone)
        tag = recipe.tag if recipe else None
    else:
        tag = weights.removeprefix("timm/").removeprefix(f"{plain}.")
    source = f"{plain}.{tag}" if tag else plain
    require(
        source in names,
        f"model.weights {weights} is neither a file nor one of timm's weights for {plain} "
        f"({', '.join(names) or 'it has none'}). {WEIGHTS_CURE}",
    )
    return Start(source, tag or plain)


def normalisation(backbone: str, start: Start) -> tuple[list[float], list[float]]:
    """The RGB mean and standard deviation that the weights were trained with."""
    recipe = timm.get_pretrained_cfg(start.source if start.source in timm.list_pretrained() else backbone)
    mean, std = (recipe.mean, recipe.std) if recipe else (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
    return list(mean), list(std)


def load_start(body: nn.Module, backbone: str, start: Start, image_size: int) -> None:
    """Every tensor of the backbone must be there. Of further ones, only a classifier's are passed over."""
    model, left_out = (body.model, body.left_out) if isinstance(body, TimmBody) else (body, set())
    given, own = _tensors(start.source, model, backbone, image_size), model.state_dict()
    parts = {name.partition(".")[0] for name in own}
    # Older files lack these counters, and nothing reads them.
    given = {name: value for name, value in own.items() if name.endswith("num_batches_tracked")} | given
    unfit = [name for name in own if getattr(given.get(name), "shape", None) != own[name].shape]
    unfit += [name for name in given.keys() - own.keys() - left_out if name.partition(".")[0] in parts]
    require(
        not unfit,
        f"{start.source} holds another architecture than model.backbone {backbone}: {len(unfit)} tensors differ, such "
        f"as {min(unfit, default='')}. Check both settings.",
    )
    model.load_state_dict({name: given[name] for name in own})


def _tensors(source: str, model: nn.Module, backbone: str, image_size: int) -> dict[str, Tensor]:
    read = partial(_read, model=model, backbone=backbone)
    if Path(source).is_file():
        return read(Path(source))
    if "://" in source:
        return read(downloaded(source, read))
    try:
        return timm_model(source, image_size, pretrained=True).state_dict()
    except Exception as error:  # The hub's clients share no base class.
        raise UserError(f"The weights {source} could not be downloaded ({gist(error)}). {WEIGHTS_CURE}") from error


def _read(file: Path, model: nn.Module, backbone: str) -> dict[str, Tensor]:
    try:
        given = load_state_dict(str(file), weights_only=True)
        if backbone == "vitpose_s":
            given = _convert_vitpose_weights(given, model)
        # Where timm has this function, it resizes a transformer's positions and renames other makers' tensors.
        adapt = getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None)
        return dict(adapt(given, model) if adapt else given)
    except Exception as error:  # Nor do the ways in which a file can be damaged.
        raise UserError(f"{file} is damaged, or does not hold plain weights for model.backbone {backbone}.") from error


def _convert_vitpose_weights(state_dict: dict[str, Tensor], model: Any) -> dict[str, Tensor]:
    """Rename the tensors for timm, and resize the position embeddings to the grid of `model`.

    MMPose's ViTPose has no class token, so its weights may lack the token and its position. Both then start at zero.
    """
    for pattern, replacement in MMPRETRAIN_NAMES.items():
        state_dict = {re.sub(pattern, replacement, name): tensor for name, tensor in state_dict.items()}
    embeddings = state_dict["pos_embed"]
    count, width = embeddings.shape[1:]
    grid = POSITION_GRIDS.get(count, (math.isqrt(count),) * 2)
    zero_token = embeddings.new_zeros(1, 1, width)
    if count == math.prod(grid):
        embeddings = torch.cat([zero_token, embeddings], dim=1)
    embeddings = resample_abs_pos_embed(embeddings, list(model.patch_embed.grid_size), list(grid))
    return {"cls_token": zero_token} | state_dict | {"pos_embed": embeddings}
