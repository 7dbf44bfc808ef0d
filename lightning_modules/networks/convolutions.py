"""The layers that the convolutional backbones share."""

from collections.abc import Callable

from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation

Activation = Callable[..., nn.Module] | None


def convolution(
    inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1, activation: Activation = nn.ReLU
) -> nn.Module:
    """Padded, with batch normalisation."""
    return Conv2dNormActivation(inputs, outputs, size, stride, groups=groups, activation_layer=activation, inplace=None)


def depthwise(channels: int, size: int = 3, stride: int = 1, activation: Activation = None) -> nn.Module:
    return convolution(channels, channels, size, stride, channels, activation)


def separable(inputs: int, outputs: int, stride: int = 1, activation: Activation = nn.ReLU) -> nn.Module:
    return nn.Sequential(depthwise(inputs, stride=stride), convolution(inputs, outputs, activation=activation))


def shuffled(maps: Tensor, groups: int) -> Tensor:
    """Interleave the groups' channels of (B, C, H, W) maps. The result is channels-last in memory."""
    return maps.permute(0, 2, 3, 1).unflatten(3, (groups, -1)).transpose(3, 4).flatten(3).permute(0, 3, 1, 2)
