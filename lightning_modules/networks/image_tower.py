"""CLIP's ViT as a dense backbone."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightning_modules.networks.blocks import through
from lightning_modules.settings import ModelSettings


def skip_some(block: Callable[[Tensor], Tensor], tokens: Tensor, rate: float) -> Tensor:
    """Drop-path that saves the work: a fixed number of random samples, never all, go around the block."""
    batch = len(tokens)
    kept = max(1, batch - round(rate * batch))
    if kept == batch:
        return block(tokens)
    chosen = torch.rand(batch, device=tokens.device).argsort()[:kept]
    inputs = tokens.index_select(0, chosen)
    return tokens.index_add(0, chosen, block(inputs) - inputs, alpha=batch / kept)


class ImageTower(nn.Module):
    """Wraps an `open_clip.transformer.VisionTransformer`."""

    mean: Tensor
    std: Tensor

    def __init__(self, vit: Any, mean: Sequence[float], std: Sequence[float], settings: ModelSettings) -> None:
        super().__init__()
        self.vit = vit
        self.grid: int = vit.grid_size[0]
        vit.transformer.resblocks = blocks = vit.transformer.resblocks[: settings.image_blocks]
        self.drop_rates: list[float] = torch.linspace(0, settings.drop_path, len(blocks)).tolist()
        # With the stem frozen too, the backward pass stops above these blocks.
        frozen = self.layers()[: 1 + min(settings.frozen_blocks, len(blocks))] if settings.frozen_blocks else []
        for parameter in chain.from_iterable(frozen):
            parameter.requires_grad_(False)
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(std).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(B, S, S, 3) RGB bytes to patch features I (B, G², width) and their projection I_p (B, G², D)."""
        vit = self.vit
        pixels = (images.permute(0, 3, 1, 2) - self.mean) / self.std
        if pixels.shape[2:] != vit.image_size:
            pixels = functional.interpolate(pixels, vit.image_size, mode="bilinear", align_corners=True)
        # The residual stream stays in the weights' precision under autocast.
        patches = vit.conv1(pixels).flatten(2).transpose(1, 2).to(vit.class_embedding.dtype)
        tokens = torch.cat([vit.class_embedding.expand(patches.shape[0], 1, -1), patches], dim=1)
        tokens = vit.ln_pre(tokens + vit.positional_embedding)
        for block, rate in zip(vit.transformer.resblocks, self.drop_rates, strict=True):
            tokens = skip_some(partial(through, block), tokens, rate if self.training else 0.0)
        features = tokens[:, 1:]
        return features, vit.ln_post(features) @ vit.proj

    def as_map(self, patches: Tensor) -> Tensor:
        """(B, G², C) to (B, C, G, G), which is channels-last in memory."""
        return patches.reshape(-1, self.grid, self.grid, patches.shape[2]).permute(0, 3, 1, 2)

    def layers(self) -> list[list[nn.Parameter]]:
        """The parameters by depth: the stem, each block, and the projection."""
        vit = self.vit
        stem = [vit.class_embedding, vit.positional_embedding, *vit.conv1.parameters(), *vit.ln_pre.parameters()]
        blocks = [list(block.parameters()) for block in vit.transformer.resblocks]
        return [stem, *blocks, [*vit.ln_post.parameters(), vit.proj]]
