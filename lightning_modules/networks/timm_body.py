"""Any of timm's models as a dense backbone."""

import math
from typing import Any

import timm
import torch
from timm.models.hrnet import HighResolutionNet, cfg_cls
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn


def timm_model(name: str, image_size: int, **arguments: Any) -> Any:
    recipe = timm.get_pretrained_cfg(name)
    size: dict[str, Any] = {"img_size": image_size} if recipe and recipe.fixed_input_size else {}
    return timm.create_model(name, **size, **arguments)


def hrnet(name: str, divisor: int) -> Any:
    """Without the classification neck."""

    def narrowed(stage: Any) -> Any:
        if isinstance(stage, int):
            return stage // divisor
        return stage | {"num_channels": [width // divisor for width in stage["num_channels"]]}

    return HighResolutionNet({key: narrowed(stage) for key, stage in cfg_cls[name].items()}, head="")


class TimmBody(nn.Module):
    """(B, 3, S, S) pixels to the model's last (B, C, G, G) features or, for an HRNet, its finest.

    Attributes:
        left_out: The names of the model's weights that serve only a classifier.
    """

    def __init__(self, model: Any, image_size: int) -> None:
        super().__init__()
        self.model, names = model, set(model.state_dict())
        if isinstance(model, HighResolutionNet):
            model.incre_modules = None
            last: Any = model.stage4[-1]
            last.fuse_layers = last.fuse_layers[:1]
        self._drop_unused(image_size)
        self.left_out = names - set(model.state_dict())

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.model.forward_features(pixels)
        if isinstance(self.model, HighResolutionNet):
            return features[0]
        if features.ndim == 3:
            side = math.isqrt(int(features.shape[1]) - getattr(self.model, "num_prefix_tokens", 0))
            return features[:, -side * side :].reshape(-1, side, side, features.shape[2]).permute(0, 3, 1, 2)
        return features.permute(0, 3, 1, 2) if getattr(self.model, "output_fmt", "") == "NHWC" else features

    def group_parameters(self) -> list[list[nn.Parameter]]:
        """Group the parameters by depth for layer-wise decay: a ViT's embeddings, each block, and its final norm.

        Any other network is one group.
        """
        if not isinstance(self.model, VisionTransformer):
            return [list(self.parameters())]
        later_groups = [list(layer.parameters()) for layer in (*self.model.blocks, self.model.norm)]
        later_parameters = {parameter for group in later_groups for parameter in group}
        return [[parameter for parameter in self.parameters() if parameter not in later_parameters], *later_groups]

    @torch.enable_grad()
    def _drop_unused(self, image_size: int) -> None:
        """DDP refuses weights that get no gradient. Whole layers of them are removed, and the others frozen."""
        self.eval()(torch.zeros(1, 3, image_size, image_size)).sum().backward()
        for parameter in self.parameters():
            parameter.requires_grad_(parameter.grad is not None)
        self.train().zero_grad()
        for name, layer in list(self.model.named_children()):
            if (own := list(layer.parameters())) and not any(parameter.requires_grad for parameter in own):
                setattr(self.model, name, nn.Identity())
