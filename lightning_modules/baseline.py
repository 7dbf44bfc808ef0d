"""The LightningModule of the image-only baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from datamodules.crops import TrainBatch
from datamodules.dataset import Dataset
from datamodules.errors import UserError, gist
from datamodules.skeletons import Skeleton
from lightning_modules.backbone_weights import find_start, load_start, normalisation
from lightning_modules.codec import draw_heatmaps
from lightning_modules.heatmaps import HeatmapModule
from lightning_modules.losses import heatmap_loss
from lightning_modules.networks.baseline_network import BaselineNetwork, build_body
from lightning_modules.networks.timm_body import TimmBody
from lightning_modules.scored import Axis, NamedAxes, stored_plan
from lightning_modules.settings import NO_WEIGHTS, ModelSettings, OptimSettings

NARROWING = 4


@dataclass(frozen=True)
class BaselinePlan:
    """`weights` names the start's file or hub entry, and `pretraining` is what a table calls it."""

    settings: ModelSettings
    skeleton: Skeleton
    image_size: int
    normalisation: tuple[list[float], list[float]]
    weights: str
    pretraining: str


class BaselineModule(HeatmapModule):
    def __init__(self, plan: BaselinePlan, optim: OptimSettings) -> None:
        super().__init__(plan.settings, optim, plan.skeleton, plan.image_size)
        self.plan, settings = plan, plan.settings
        shape = len(plan.skeleton.keypoints), plan.image_size
        divisor = NARROWING if settings.narrow and plan.weights == NO_WEIGHTS else 1
        try:
            body = build_body(str(settings.backbone), *shape, divisor)
            self.network = BaselineNetwork(body, *shape, settings.head_channels, *plan.normalisation)
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise UserError(
                f"model.backbone {settings.backbone} gives no feature map for crops of {plan.image_size} pixels "
                f"({gist(error)}). Make data.image_size a multiple of 32 or the model's own, or take another backbone."
            ) from error

    @classmethod
    def pretrained(cls, settings: ModelSettings, optim: OptimSettings, skeleton: Skeleton, image_size: int) -> Self:
        """A model to train, on the weights that the settings name."""
        backbone = str(settings.backbone)
        start = find_start(backbone, settings.weights)
        name = Path(start.source).name or NO_WEIGHTS
        plan = BaselinePlan(settings, skeleton, image_size, normalisation(backbone, start), name, start.pretraining)
        module = cls(plan, optim)
        if start.source:
            load_start(module.network.body, backbone, start, image_size)
        return module

    @classmethod
    def untrained(
        cls, settings: ModelSettings, optim: OptimSettings, dataset: Dataset, image_size: int, seed: int
    ) -> Self:
        return cls.pretrained(settings, optim, dataset.skeleton, image_size)

    @classmethod
    def successor(
        cls, old: dict[str, Any], settings: ModelSettings, optim: OptimSettings, dataset: Dataset, size: int, seed: int
    ) -> Self:
        settings = replace(settings, narrow=old["settings"].narrow)
        return cls(replace(BaselinePlan(**old), settings=settings, skeleton=dataset.skeleton, image_size=size), optim)

    def named_axes(self) -> NamedAxes:
        if self.network.head is None:
            return {r"\.output\.": [Axis(0)], r"later\.\d\.0\.0\.weight": [Axis(1)]}
        return {r"^network\.head\.output\.": [Axis(0)]}

    @classmethod
    def restore(cls, checkpoint: dict[str, Any]) -> Self:
        return cls(BaselinePlan(**stored_plan(checkpoint)), OptimSettings()).loaded(checkpoint)

    def record(self) -> dict[str, Any]:
        return {"weights": f"{self.settings.backbone}/{self.plan.weights}", "pretraining": self.plan.pretraining}

    def heatmaps(self, images: Tensor) -> Tensor:
        return self.network(images)[-1]

    def backbone_layers(self) -> Sequence[Sequence[nn.Parameter]]:
        if self.plan.weights == NO_WEIGHTS:
            return []
        body = self.network.body
        return body.group_parameters() if isinstance(body, TimmBody) else [list(body.parameters())]

    def losses(self, batch: TrainBatch) -> dict[str, Tensor]:
        stages = self.network(batch.images)
        with torch.autocast(batch.images.device.type, enabled=False):
            targets = draw_heatmaps(batch.keypoints, self.image_size, stages[-1].shape[-1], self.settings.sigma)
            by_stage = torch.stack([heatmap_loss(maps, targets, batch.labelled) for maps in stages])
        return {"loss": by_stage.sum(), "heatmap_loss": by_stage[-1]}
