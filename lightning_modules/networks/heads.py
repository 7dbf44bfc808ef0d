"""Deconvolution heads."""

from itertools import pairwise

import torch
from torch import Tensor, nn


def _deconvolution(inputs: int, outputs: int, bias: bool = False) -> nn.ConvTranspose2d:
    layer = nn.ConvTranspose2d(inputs, outputs, kernel_size=4, stride=2, padding=1, bias=bias)
    _start_small(layer)
    return layer


def _start_small(layer: nn.Conv2d | nn.ConvTranspose2d) -> None:
    nn.init.normal_(layer.weight, std=0.001)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)


def _doubling(inputs: int, outputs: int) -> list[nn.Module]:
    return [_deconvolution(inputs, outputs), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class HeatmapHead(nn.Module):
    """(B, C, G, G) features to K heatmaps, whose side is G doubled so many times."""

    def __init__(self, inputs: int, channels: int, keypoints: int, doublings: int = 2) -> None:
        super().__init__()
        widths = [inputs, *[channels] * doublings]
        self.upsample = nn.Sequential(*(layer for pair in pairwise(widths) for layer in _doubling(*pair)))
        self.output = nn.Conv2d(widths[-1], keypoints, kernel_size=1)
        _start_small(self.output)

    def forward(self, features: Tensor) -> Tensor:
        features = self.upsample(features)
        # Sub-pixel decoding takes second differences, which 16 bits would turn into noise.
        with torch.autocast(features.device.type, enabled=False):
            return self.output(features.to(self.output.weight.dtype))


def similarity_upsampler(keypoints: int) -> nn.Module:
    """(B, K, G, G) to (B, K, 4G, 4G). The last layer is linear, so that it starts near the mostly empty targets."""
    return nn.Sequential(*_doubling(keypoints, keypoints), _deconvolution(keypoints, keypoints, bias=True))
