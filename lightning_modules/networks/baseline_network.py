"""An image-only network: a backbone, and the deconvolutions that take its features to a quarter of the crop's size."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.models import shufflenet_v2_x1_0

from lightning_modules.networks.cspnext import cspnext_m
from lightning_modules.networks.heads import HeatmapHead
from lightning_modules.networks.hourglass import hourglass
from lightning_modules.networks.lite_hrnet import lite_hrnet
from lightning_modules.networks.pose_machine import PoseMachine
from lightning_modules.networks.shufflenet import shufflenet_v1
from lightning_modules.networks.timm_body import TimmBody, hrnet, timm_model

HEATMAP_STRIDE = 4


def build_body(name: str, keypoints: int, image_size: int, divisor: int = 1) -> nn.Module:
    """A randomly initialised backbone. `divisor` divides the channels of the heavy shipped ones."""
    match name.partition(".")[0]:
        case "cpm":
            return PoseMachine(keypoints, divisor)
        case "cspnext_m":
            return cspnext_m(divisor)
        case "hourglass":
            return hourglass(image_size, divisor)
        case "lite_hrnet_18" | "lite_hrnet_30":
            return lite_hrnet(int(name[-2:]))
        case "shufflenet_v1":
            return shufflenet_v1()
        case "shufflenet_v2":
            body = nn.Sequential()
            for part, layer in shufflenet_v2_x1_0().named_children():
                body.add_module(part, nn.Identity() if part == "fc" else layer)
            return body
        case "hrnet_w32" | "hrnet_w48" as plain:
            model = hrnet(plain, divisor)
        case "resnet50" | "resnet101":
            model = timm_model(name, image_size, num_classes=0, channels=[64 // divisor << n for n in range(4)])
        case "vitpose_s":
            shape = {"embed_dim": 384 // divisor, "num_heads": 12 // divisor, "drop_path_rate": 0.1}
            model = timm_model("vit_small_patch16_224", image_size, num_classes=0, **shape)
        case _:
            model = timm_model(name, image_size, num_classes=0)
    return TimmBody(model, image_size)


class BaselineNetwork(nn.Module):
    """`head` is None for a backbone that makes its own heatmaps."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        body: nn.Module,
        keypoints: int,
        image_size: int,
        head_channels: int,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__()
        self.body, self.head = body, None
        if not isinstance(body, PoseMachine):
            with torch.no_grad():
                _, channels, grid, _ = body.eval()(torch.zeros(1, 3, image_size, image_size)).shape
            doublings = max(0, round(math.log2(image_size / HEATMAP_STRIDE / grid)))
            self.head = HeatmapHead(channels, head_channels, keypoints, doublings)
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(std).view(3, 1, 1), persistent=False)
        self.train().to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> list[Tensor]:
        """(B, S, S, 3) RGB bytes to each supervised stage's (B, K, H, H) heatmaps. The last is the prediction."""
        features = self.body((images.permute(0, 3, 1, 2) - self.mean) / self.std)
        return features if self.head is None else [self.head(features)]
