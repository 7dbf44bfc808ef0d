"""Lite-HRNet (Yu et al., 2021). Its layers pass on a list of maps, one per resolution, from the finest."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import SqueezeExcitation

from lightning_modules.networks.convolutions import convolution, depthwise, separable, shuffled

STEM = 32
WIDTHS = (40, 80, 160, 320)
REPEATS = {18: (2, 4, 2), 30: (3, 8, 3)}
"""By depth: how often the stages with 2, 3 and 4 resolutions run two weightings and an exchange."""


class Stem(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        half = STEM // 2
        self.first = convolution(3, STEM, 3, 2)
        self.short = separable(half, half, 2)
        self.long = nn.Sequential(convolution(half, STEM), separable(STEM, half, 2))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        short, long = self.first(pixels).chunk(2, dim=1)
        return [shuffled(torch.cat([self.short(short), self.long(long)], dim=1), 2)]


class NewResolution(nn.Module):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        coarsest = widths[-2] if widths[2:] else STEM
        self.finest = nn.Identity() if widths[2:] else separable(STEM, widths[0])
        self.new = separable(coarsest, widths[-1], 2)

    def forward(self, branches: list[Tensor]) -> list[Tensor]:
        return [self.finest(branches[0]), *branches[1:], self.new(branches[-1])]


class Weighting(nn.Module):
    """A shuffle block with gates in place of its 1×1 convolutions: one across resolutions, and one within each."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.halves = [width // 2 for width in widths]
        total = sum(self.halves)
        self.across = nn.Sequential(
            convolution(total, total // 8), convolution(total // 8, total, activation=nn.Sigmoid)
        )
        self.within = nn.ModuleList(nn.Sequential(depthwise(n), SqueezeExcitation(n, n // 4)) for n in self.halves)

    def forward(self, branches: list[Tensor]) -> list[Tensor]:
        kept, changed = zip(*(maps.chunk(2, dim=1) for maps in branches), strict=True)
        # Each to the coarsest one's size. Adaptive pooling has no ONNX form.
        pooled = [
            functional.avg_pool2d(maps, 2 ** (len(changed) - at), ceil_mode=True) for at, maps in enumerate(changed, 1)
        ]
        gates = self.across(torch.cat(pooled, dim=1)).split(self.halves, dim=1)
        return [
            shuffled(torch.cat([same, within(maps * functional.interpolate(gate, maps.shape[2:]))], dim=1), 2)
            for same, maps, gate, within in zip(kept, changed, gates, self.within, strict=True)
        ]


class Exchange(nn.Module):
    """Each resolution becomes the sum of all."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        levels = range(len(widths))
        self.paths = nn.ModuleList(_path(widths, source, target) for target in levels for source in levels)

    def forward(self, branches: list[Tensor]) -> list[Tensor]:
        sums = []
        for target, total in enumerate(branches):
            for source, maps in enumerate(branches):
                if source != target:
                    maps = self.paths[target * len(branches) + source](maps)
                    total = total + (functional.interpolate(maps, total.shape[2:]) if source > target else maps)
            sums.append(total.relu())
        return sums


def _path(widths: Sequence[int], source: int, target: int) -> nn.Module:
    inputs, outputs = widths[source], widths[target]
    if source >= target:
        return convolution(inputs, outputs, activation=None) if source > target else nn.Identity()
    steps = (separable(inputs, inputs, 2) for _ in range(target - source - 1))
    return nn.Sequential(*steps, separable(inputs, outputs, 2, activation=None))


class Merge(nn.Module):
    """Folds the resolutions into the finest, from the coarsest up."""

    def __init__(self) -> None:
        super().__init__()
        inputs = WIDTHS[::-1]
        self.steps = nn.ModuleList(map(separable, inputs, [*inputs[1:], WIDTHS[0]]))

    def forward(self, branches: list[Tensor]) -> Tensor:
        merged = self.steps[0](branches[-1])
        for index, maps in enumerate(branches[-2::-1], start=1):
            larger = functional.interpolate(merged, maps.shape[2:], mode="bilinear", align_corners=True)
            merged = self.steps[index](maps + larger)
        return merged


def lite_hrnet(depth: int) -> nn.Module:
    layers: list[nn.Module] = [Stem()]
    for resolutions, repeats in enumerate(REPEATS[depth], start=2):
        widths = WIDTHS[:resolutions]
        layers.append(NewResolution(widths))
        layers += [kind(widths) for _ in range(repeats) for kind in (Weighting, Weighting, Exchange)]
    return nn.Sequential(*layers, Merge())
