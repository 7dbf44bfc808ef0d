"""Convolutional pose machines (Wei et al., 2016): each stage reads the heatmaps of the one before."""

import torch
from torch import Tensor, nn

from lightning_modules.networks.convolutions import convolution
from lightning_modules.networks.heads import HeatmapHead

STAGES = 6
WIDTH = 128


def _to_an_eighth(width: int) -> nn.Sequential:
    pairs = ((convolution(inputs, width, 9), nn.MaxPool2d(3, 2, 1)) for inputs in (3, width, width))
    return nn.Sequential(*(layer for pair in pairs for layer in pair))


class PoseMachine(nn.Module):
    def __init__(self, keypoints: int, divisor: int) -> None:
        super().__init__()
        width = WIDTH // divisor
        thin, wide = width // 4, width * 4
        self.first = nn.Sequential(
            _to_an_eighth(width),
            convolution(width, thin, 5),
            convolution(thin, wide, 9),
            convolution(wide, wide),
            HeatmapHead(wide, wide, keypoints, doublings=0),
        )
        self.shared = _to_an_eighth(width)
        self.views = nn.ModuleList(convolution(width, thin, 5) for _ in range(STAGES - 1))
        self.later = nn.ModuleList(
            nn.Sequential(
                *(convolution(inputs, width, 11) for inputs in (keypoints + thin, width, width)),
                convolution(width, width),
                HeatmapHead(width, width, keypoints, doublings=0),
            )
            for _ in range(STAGES - 1)
        )

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """(B, 3, S, S) to each stage's (B, K, S/8, S/8) heatmaps."""
        stages, shared = [self.first(pixels)], self.shared(pixels)
        for view, stage in zip(self.views, self.later, strict=True):
            stages.append(stage(torch.cat([stages[-1], view(shared)], dim=1)))
        return stages
