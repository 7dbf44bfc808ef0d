"""ShuffleNet V1 (Zhang et al., 2018) with three groups."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightning_modules.networks.convolutions import convolution, depthwise, shuffled

GROUPS = 3
STEM = 24
STAGES = ((240, 4), (480, 8), (960, 4))
"""Channels and units."""


class ShuffleUnit(nn.Module):
    """A unit that widens halves the resolution, and keeps its pooled input as a part of its output."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.widens, neck = outputs > inputs, outputs // 4
        self.reduce = convolution(inputs, neck, groups=1 if inputs == STEM else GROUPS)
        self.filter = depthwise(neck, stride=1 + self.widens)
        self.expand = convolution(neck, outputs - inputs * self.widens, groups=GROUPS, activation=None)

    def forward(self, maps: Tensor) -> Tensor:
        new = self.expand(self.filter(shuffled(self.reduce(maps), GROUPS)))
        return (torch.cat([functional.avg_pool2d(maps, 3, 2, 1), new], dim=1) if self.widens else maps + new).relu()


def shufflenet_v1() -> nn.Module:
    widths = [STEM, *(channels for channels, units in STAGES for _ in range(units))]
    return nn.Sequential(convolution(3, STEM, 3, 2), nn.MaxPool2d(3, 2, 1), *map(ShuffleUnit, widths, widths[1:]))
