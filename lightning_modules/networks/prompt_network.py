"""The one network behind CLAMP, dynamic conditional prompts and every ablation between them."""

import math
from typing import NamedTuple, Self

import torch
from open_clip.transformer import ResidualAttentionBlock
from torch import Tensor, nn
from torch.nn import functional

from lightning_modules.networks.heads import HeatmapHead, similarity_upsampler
from lightning_modules.networks.image_tower import ImageTower
from lightning_modules.networks.text_tower import PackedTextTower
from lightning_modules.settings import ModelSettings

BOTTLENECK = 32


class PromptOutputs(NamedTuple):
    """(B, K, 4G, 4G) heatmaps, S (B, K, G, G), P (B, K, D) at unit length, and I_p (B, D, G, G)."""

    heatmaps: Tensor
    similarity: Tensor
    prompts: Tensor
    projected: Tensor


class ImageReader(nn.Module):
    """Three cross-attention layers through which the prompts read the patches, behind a gate that starts at 1e-3."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.prompts_in = nn.Sequential(nn.LayerNorm(features), nn.Linear(features, width))
        self.patches_in = nn.Sequential(nn.LayerNorm(features), nn.Linear(features, width))
        self.layers = nn.ModuleList(ResidualAttentionBlock(width, 4, is_cross_attention=True) for _ in range(3))
        self.out = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, features))
        self.gate = nn.Parameter(torch.full((features,), 1e-3))

    def forward(self, prompts: Tensor, patches: Tensor) -> Tensor:
        queries, memory = self.prompts_in(prompts), self.patches_in(patches)
        for layer in self.layers:
            queries = layer(queries, memory, memory)
        return prompts + self.gate * self.out(queries)


class PromptNetwork(nn.Module):
    """A crop in, a heatmap per keypoint out. A part that is switched off is None, as DDP refuses unused weights."""

    def __init__(self, image_tower: ImageTower, text_tower: PackedTextTower, settings: ModelSettings) -> None:
        super().__init__()
        self.image_tower, self.text_tower = image_tower, text_tower
        keypoints, text_width = len(text_tower.ends), text_tower.embeddings.shape[1]
        image_width, features = image_tower.vit.proj.shape
        self.reader = ImageReader(features, settings.reader_width)
        self.head = HeatmapHead(image_width + keypoints, settings.head_channels, keypoints)

        # Every optional part draws its start, used or not, so that the rows of an ablation share all the others.
        last = nn.Linear(BOTTLENECK, text_width)
        # α starts well below the size of a word's embedding.
        nn.init.normal_(last.weight, std=0.002)
        nn.init.zeros_(last.bias)
        conditioner = nn.Sequential(nn.Linear(features, BOTTLENECK), nn.ReLU(), last)
        attention = nn.MultiheadAttention(features, 8, batch_first=True)
        upsampler = similarity_upsampler(keypoints)
        self.conditioner = conditioner if settings.conditional else None
        self.attention = attention if settings.attention else None
        self.upsampler = upsampler if settings.spatial_loss else None
        self.log_temperature = nn.Parameter(torch.tensor(math.log(1 / 0.07))) if settings.feature_loss else None
        self.context = nn.Parameter(0.02 * torch.randn(settings.context_length, text_width))
        self.conditioned_blocks = settings.conditioned_blocks
        self._static_prompts: Tensor | None = None

    def train(self, mode: bool = True) -> Self:
        """Also forgets the static prompts kept for inference: call `eval` after changing weights or device."""
        self._static_prompts = None
        return super().train(mode)

    def forward(self, images: Tensor) -> PromptOutputs:
        """`images`: (B, S, S, 3) RGB bytes."""
        features, projected = self.image_tower(images)
        prompts = self.reader(self._prompts(projected).expand(images.shape[0], -1, -1), projected)
        prompts = functional.normalize(prompts, dim=-1)
        similarity = functional.normalize(projected, dim=-1) @ prompts.transpose(1, 2)
        heatmaps = self.head(self.image_tower.as_map(torch.cat([features, similarity], dim=-1)))
        return PromptOutputs(heatmaps, self.image_tower.as_map(similarity), prompts, self.image_tower.as_map(projected))

    def _prompts(self, projected: Tensor) -> Tensor:
        """(B, K, D), or (1, K, D) where all images share them."""
        if self.conditioner is not None:
            return self._encode(self.conditioner(projected.mean(dim=1, keepdim=True)))
        if self.training or torch.is_grad_enabled():
            return self._encode()
        if self._static_prompts is None:
            self._static_prompts = self._encode()
        return self._static_prompts

    def _encode(self, shift: Tensor | None = None) -> Tensor:
        prompts = self.text_tower(self.context[None], shift, self.conditioned_blocks)
        if self.attention is not None:
            prompts = prompts + self.attention(prompts, prompts, prompts, need_weights=False)[0]
        return prompts


class TowerNetwork(nn.Module):
    """The same image tower and head with no prompts, to show what language adds."""

    upsampler = log_temperature = None

    def __init__(self, image_tower: ImageTower, keypoints: int, settings: ModelSettings) -> None:
        super().__init__()
        self.image_tower = image_tower
        self.head = HeatmapHead(len(image_tower.vit.proj), settings.head_channels, keypoints)
        for parameter in image_tower.layers()[-1]:
            parameter.requires_grad_(False)

    def forward(self, images: Tensor) -> PromptOutputs:
        features, _ = self.image_tower(images)
        return PromptOutputs(self.head(self.image_tower.as_map(features)), *[features.new_empty(0)] * 3)
