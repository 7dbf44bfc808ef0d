"""Starting from an earlier run. Keypoints and classes whose names match keep their weights, in any order."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timm.layers.pos_embed import resample_abs_pos_embed
from torch import Tensor

from datamodules.dataset import Dataset
from datamodules.errors import require
from datamodules.skeletons import NO_KEYPOINTS, Skeleton
from datamodules.skeletons.names import is_unnamed
from lightning_modules.families import module_class
from lightning_modules.scored import Axis, ScoredModule, stored_plan
from lightning_modules.settings import ModelSettings, OptimSettings

SHAPING = {
    "prompts": (
        "clip",
        "prompts",
        "image_blocks",
        "conditioned_blocks",
        "context_length",
        "reader_width",
        "head_channels",
    ),
    "baseline": ("backbone", "head_channels"),
    "yolo": ("yolo",),
}
"""The settings that must be the earlier run's."""
Places = dict[int, int]
"""The old place of each new entry that has one."""


def continued(
    checkpoint: dict[str, Any], settings: ModelSettings, optim: OptimSettings, dataset: Dataset, size: int, seed: int
) -> ScoredModule:
    """A model to train on this data, with the checkpoint's weights wherever they have a meaning in it."""
    old = stored_plan(checkpoint)
    keys = ("family", *SHAPING.get(settings.family, ())) if old["settings"].family == settings.family else ("family",)
    differing = [
        f"model.{key} {was}" for key in keys if (was := getattr(old["settings"], key)) != getattr(settings, key)
    ]
    require(
        not differing,
        f"{settings.start_from} was trained with {' and '.join(differing)}. Use that run's config, scale and settings.",
    )
    module = module_class(settings.family).successor(old, settings, optim, dataset, size, seed)
    before, after = old["skeleton"] or NO_KEYPOINTS, module.skeleton or NO_KEYPOINTS
    classes = old.get("classes", [])
    # To a model with one class, all animals are of it.
    same_class = {0: 0} if len(classes) == len(module.classes) == 1 else _places(classes, module.classes)
    entries = {
        "keypoints": (_same_keypoints(before, after), len(before.keypoints), len(after.keypoints)),
        "classes": (same_class, len(classes), len(module.classes)),
    }
    axes = module.named_axes()
    for name, tensor in module.state_dict().items():
        own = next((found for pattern, found in axes.items() if re.search(pattern, name)), [])
        if own is not None and name in checkpoint["state_dict"]:
            _copy(name, checkpoint["state_dict"][name], tensor, own, entries)
    kept = ", ".join(f"{len(places)} of {count} {kind}" for kind, (places, _, count) in entries.items() if count)
    module.started_from = f"{Path(str(settings.start_from)).name}: {kept} keep their weights"
    return module


def _places(old: Sequence[str], new: Sequence[str]) -> Places:
    return {at: old.index(name) for at, name in enumerate(new) if name in old}


def _same_keypoints(old: Skeleton, new: Skeleton) -> Places:
    """By their names or their words. Placeholders match only between equal skeletons."""
    if old.keypoints == new.keypoints and not (old.own_words and new.own_words):
        return {at: at for at in range(len(new.keypoints))}
    places: Places = {}
    for before, after in ((old.words, new.words), (old.prompt_words, new.prompt_words)):
        places |= {at: was for at, was in _places(before, after).items() if not is_unnamed(after[at])}
    return places


def _copy(
    name: str, old: Tensor, new: Tensor, axes: Sequence[Axis], entries: dict[str, tuple[Places, int, int]]
) -> None:
    if old.shape != new.shape and name.endswith(("positional_embedding", "pos_embed")):
        side = math.isqrt(new.shape[-2])
        resized = resample_abs_pos_embed(old.view(1, *old.shape[-2:]), [side, side], None, new.shape[-2] - side**2)
        old = resized.view(new.shape)
    sources, targets = ([list(range(length)) for length in tensor.shape] for tensor in (old, new))
    for axis in axes:
        places, old_count, new_count = entries[axis.of]
        for indices, count, chosen in ((sources, old_count, places.values()), (targets, new_count, places.keys())):
            matched = [axis.start + axis.each * place + step for place in chosen for step in range(axis.each)]
            every = indices[axis.dim]
            indices[axis.dim] = every[: axis.start] + matched + every[axis.start + axis.each * count :]
    require(
        list(map(len, sources)) == list(map(len, targets)),
        f"The earlier run's {name} has the shape {list(old.shape)}, and this model needs {list(new.shape)}. "
        "Use that run's settings, data.image_size among them.",
    )
    with torch.no_grad():
        if axes:
            new[np.ix_(*targets)] = old[np.ix_(*sources)]
        else:
            new.copy_(old)
