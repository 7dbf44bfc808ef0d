"""One stack of Hourglass-52 (Newell et al., 2016, with CornerNet's widths)."""

import math
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.resnet import BasicBlock

from lightning_modules.networks.convolutions import convolution

WIDTHS = (256, 256, 384, 384, 384, 512)
"""By level, from the finest."""
BOTTOM_BLOCKS = 4


def _residual(inputs: int, outputs: int, stride: int = 1) -> BasicBlock:
    same = inputs == outputs and stride == 1
    return BasicBlock(
        inputs, outputs, stride, None if same else convolution(inputs, outputs, 1, stride, activation=None)
    )


class Level(nn.Module):
    """Adds what the coarser levels find to what it finds at its own resolution."""

    def __init__(self, widths: Sequence[int], side: int) -> None:
        super().__init__()
        own, lower = widths[:2]
        if widths[2:]:
            inner = [Level(widths[1:], math.ceil(side / 2))]
        else:
            inner = [_residual(lower, lower) for _ in range(BOTTOM_BLOCKS)]
        self.fine = nn.Sequential(_residual(own, own), _residual(own, own))
        halving = _residual(own, lower, 2)
        if side == 1:
            # On one pixel a stride changes nothing, but with it a CPU's bf16 kernel gives the weights a wrong gradient.
            halving.conv1.stride = (1, 1)
        self.coarse = nn.Sequential(
            halving, _residual(lower, lower), *inner, _residual(lower, lower), _residual(lower, own)
        )

    def forward(self, maps: Tensor) -> Tensor:
        return self.fine(maps) + functional.interpolate(self.coarse(maps), maps.shape[2:])


def hourglass(image_size: int, divisor: int) -> nn.Module:
    widths = [width // divisor for width in WIDTHS]
    top = widths[0]
    stem = convolution(3, top // 2, 7, 2), _residual(top // 2, top, 2), _residual(top, top)
    return nn.Sequential(*stem, Level(widths, math.ceil(image_size / 4)), convolution(top, top, 3))
