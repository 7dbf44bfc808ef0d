"""The image-only baselines' names, pretraining and optimisers. timm is imported only for other backbones."""

import re
from dataclasses import dataclass

from datamodules.errors import UserError, suggestion


@dataclass(frozen=True)
class Backbone:
    """A baseline as it was published. AdamW without decay is Adam.

    Attributes:
        source: Its pretrained weights, as a timm name or a URL. Empty where no public ones fit.
    """

    title: str
    pretraining: str = "none"
    source: str = ""
    lr: float = 5e-4
    weight_decay: float = 0.0
    layer_decay: float = 1.0
    clip: float | None = None


SHIPPED = {
    "resnet50": Backbone("SimpleBaseline ResNet-50", "ImageNet", "resnet50.a1_in1k"),
    "resnet101": Backbone("SimpleBaseline ResNet-101", "ImageNet", "resnet101.a1_in1k"),
    "lite_hrnet_18": Backbone("Lite-HRNet-18"),
    "lite_hrnet_30": Backbone("Lite-HRNet-30"),
    "cpm": Backbone("CPM"),
    "mobilenetv2_100": Backbone("MobileNetV2", "ImageNet", "mobilenetv2_100.ra_in1k"),
    "vitpose_s": Backbone(
        "ViTPose-S",
        "MAE",
        "https://download.openmmlab.com/mmpose/v1/pretrained_models/mae_pretrain_vit_small_20230913.pth",
        weight_decay=0.1,
        layer_decay=0.8,
        clip=1.0,
    ),
    "hourglass": Backbone("Hourglass"),
    "shufflenet_v1": Backbone("ShuffleNetV1"),
    "shufflenet_v2": Backbone(
        "ShuffleNetV2", "ImageNet", "https://download.pytorch.org/models/shufflenetv2_x1-5666bf0f80.pth"
    ),
    "cspnext_m": Backbone("CSPNeXt-m", lr=4e-3, weight_decay=0.05),
    "hrnet_w32": Backbone("HRNet-w32", "ImageNet", "hrnet_w32.ms_in1k"),
    "hrnet_w48": Backbone("HRNet-w48", "ImageNet", "hrnet_w48.ms_in1k"),
}


def backbone_name(given: str) -> str:
    """The shipped backbone with this name or title in any spelling, or else timm's, perhaps with its weights' tag."""
    for name, backbone in SHIPPED.items():
        if _letters(given) in (_letters(name), _letters(backbone.title)):
            return name
    import timm

    name = given.removeprefix("timm/")
    known = [*SHIPPED, *timm.list_models(), *timm.list_pretrained()]
    if name not in known:
        raise UserError(
            f"model.backbone {given} is unknown.{suggestion(name, dict.fromkeys(known))} "
            f"It takes any of timm's models, and {', '.join(SHIPPED)}."
        )
    return name


def published_optimizer(given: str) -> dict[str, float | None]:
    """The backbone's own settings, by dotted key."""
    backbone = SHIPPED.get(backbone_name(given), Backbone(given))
    return {f"optim.{name}": getattr(backbone, name) for name in ("lr", "weight_decay", "layer_decay", "clip")}


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
