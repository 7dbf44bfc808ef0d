"""The posture classifiers."""

import torch
from torch import Tensor, nn

HIDDEN = 128
MIN_SPREAD = 1e-6


class KeypointMLP(nn.Module):
    """Classifies an animal by its keypoints' places in its box.

    Args:
        flags: Whether it is told which keypoints are labelled.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, keypoints: int, classes: int, flags: bool) -> None:
        super().__init__()
        self.flags = flags
        self.register_buffer("mean", torch.zeros(keypoints, 2))
        self.register_buffer("spread", torch.ones(keypoints, 2))
        self.layers = nn.Sequential(
            nn.Linear((2 + flags) * keypoints, HIDDEN),
            nn.ReLU(),
            nn.Linear(HIDDEN, HIDDEN),
            nn.ReLU(),
            nn.Linear(HIDDEN, classes),
        )

    def standardise_on(self, coordinates: Tensor) -> None:
        """Take each coordinate's mean and standard deviation over the labelled ones of (N, K, 3) training animals."""
        points, labelled = coordinates.split(2, dim=-1)
        counts = labelled.sum(dim=0).clamp_min(1)
        self.mean.copy_((points * labelled).sum(dim=0) / counts)
        spread = (((points - self.mean) * labelled).square().sum(dim=0) / counts).sqrt()
        self.spread.copy_(spread.where(spread > MIN_SPREAD, 1))

    def features(self, coordinates: Tensor) -> Tensor:
        """(B, K, 3) to (B, 2K or 3K), with zero for an unlabelled keypoint."""
        points, labelled = coordinates.split(2, dim=-1)
        standard = (points - self.mean) / self.spread * labelled
        return (torch.cat([standard, labelled], dim=-1) if self.flags else standard).flatten(1)

    def forward(self, coordinates: Tensor) -> Tensor:
        return self.layers(self.features(coordinates))


class PixelResNet(nn.Module):
    """ResNet-18 on (B, S, S, 3) RGB bytes."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        from torchvision.models import resnet18

        self.resnet = resnet18(num_classes=classes, zero_init_residual=True).to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        return self.resnet(images.permute(0, 3, 1, 2) / 127.5 - 1)
