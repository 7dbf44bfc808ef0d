"""CSPNeXt-m, the backbone of RTMDet (Lyu et al., 2022)."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightning_modules.networks.convolutions import convolution, depthwise

STEM = 48
BLOCKS = (2, 4, 4, 2)
POOLS = (5, 9, 13)
_layer = partial(convolution, activation=nn.SiLU)


class CrossStage(nn.Module):
    """Half of the channels go through the blocks and half around them. A gate then weighs each channel."""

    def __init__(self, channels: int, blocks: int, residual: bool) -> None:
        super().__init__()
        half, self.residual = channels // 2, residual
        self.through, self.around = _layer(channels, half), _layer(channels, half)
        self.blocks = nn.ModuleList(
            nn.Sequential(_layer(half, half, 3), depthwise(half, 5, activation=nn.SiLU), _layer(half, half))
            for _ in range(blocks)
        )
        # Residual blocks start as the identity. Otherwise a short training from nothing learns to ignore the image.
        for block in self.blocks if residual else ():
            nn.init.zeros_(block.get_parameter("2.1.weight"))
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, channels, 1), nn.Hardsigmoid())
        self.mix = _layer(channels, channels)

    def forward(self, maps: Tensor) -> Tensor:
        deep = self.through(maps)
        for block in self.blocks:
            deep = deep + block(deep) if self.residual else block(deep)
        both = torch.cat([deep, self.around(maps)], dim=1)
        return self.mix(both * self.gate(both))


class PoolingPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce, self.mix = _layer(channels, channels // 2), _layer(channels // 2 * (1 + len(POOLS)), channels)

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.reduce(maps)
        return self.mix(torch.cat([maps, *(functional.max_pool2d(maps, n, 1, n // 2) for n in POOLS)], dim=1))


def cspnext_m(divisor: int) -> nn.Module:
    width = STEM // divisor
    layers = [_layer(3, width // 2, 3, 2), _layer(width // 2, width // 2, 3), _layer(width // 2, width, 3)]
    for stage, blocks in enumerate(BLOCKS, start=1):
        last, width = stage == len(BLOCKS), 2 * width
        layers.append(_layer(width // 2, width, 3, 2))
        layers += [PoolingPyramid(width)] if last else []
        layers.append(CrossStage(width, blocks, residual=not last))
    return nn.Sequential(*layers)
