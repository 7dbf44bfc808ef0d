"""The LightningModule of CLAMP, dynamic conditional prompts and their ablations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from datamodules.crops import TrainBatch
from datamodules.dataset import Dataset
from datamodules.skeletons import Skeleton
from lightning_modules import towers
from lightning_modules.codec import draw_heatmaps
from lightning_modules.heatmaps import HeatmapModule
from lightning_modules.losses import feature_loss, heatmap_loss, local_features
from lightning_modules.networks.image_tower import ImageTower
from lightning_modules.networks.prompt_network import PromptNetwork, TowerNetwork
from lightning_modules.networks.text_tower import PackedTextTower
from lightning_modules.scored import Axis, NamedAxes, stored_plan
from lightning_modules.sentences import draw_sentences
from lightning_modules.settings import ModelSettings, OptimSettings


@dataclass(frozen=True)
class PromptPlan:
    """All that it takes to rebuild a model with no data set or download. Checkpoints carry it as plain values."""

    settings: ModelSettings
    skeleton: Skeleton
    image_size: int
    architecture: towers.Architecture
    normalisation: tuple[list[float], list[float]]
    prompts: list[str]
    tokens: list[list[int]]


def plan_model(
    settings: ModelSettings, skeleton: Skeleton, image_size: int, seed: int, kept: Mapping[str, str] | None = None
) -> PromptPlan:
    """`kept` has the sentences that an earlier run drew, by their keypoints' words."""
    prompts = words = skeleton.prompt_words
    if settings.templates:
        prompts = list(map((kept or {}).get, words, draw_sentences(words, seed)))
    return PromptPlan(
        settings,
        skeleton,
        image_size,
        towers.architecture(settings.clip, settings.weights, image_size),
        towers.normalisation(settings.clip, settings.weights),
        prompts,
        towers.tokenize(settings.clip, prompts, settings.context_length),
    )


class PromptModule(HeatmapModule):
    """`clip` is an `open_clip.CLIP` of the plan's architecture. The module takes over its layers."""

    def __init__(self, plan: PromptPlan, clip: Any, optim: OptimSettings) -> None:
        super().__init__(plan.settings, optim, plan.skeleton, plan.image_size)
        self.plan, settings = plan, plan.settings
        tower = ImageTower(clip.visual, *plan.normalisation, settings)
        if settings.prompts:
            self.network = PromptNetwork(tower, PackedTextTower(clip, plan.tokens, settings.context_length), settings)
        else:
            self.network = TowerNetwork(tower, len(plan.tokens), settings)

    @classmethod
    def pretrained(cls, plan: PromptPlan, optim: OptimSettings) -> Self:
        """A model to train, on the weights that the plan's settings name."""
        weights = towers.weights_file(plan.settings.clip, plan.settings.weights)
        return cls(plan, towers.build_clip(plan.architecture, weights), optim)

    @classmethod
    def untrained(
        cls, settings: ModelSettings, optim: OptimSettings, dataset: Dataset, image_size: int, seed: int
    ) -> Self:
        return cls.pretrained(plan_model(settings, dataset.skeleton, image_size, seed), optim)

    @classmethod
    def successor(
        cls, old: dict[str, Any], settings: ModelSettings, optim: OptimSettings, dataset: Dataset, size: int, seed: int
    ) -> Self:
        """New words need CLIP's whole vocabulary, which a checkpoint does not keep."""
        kept = dict(zip(old["skeleton"].prompt_words, old["prompts"], strict=True)) if old["settings"].templates else {}
        if not Path(settings.weights).is_file():
            settings = replace(settings, weights=old["settings"].weights)
        return cls.pretrained(plan_model(settings, dataset.skeleton, size, seed, kept), optim)

    def named_axes(self) -> NamedAxes:
        return {
            r"text_tower\.embeddings": None,
            r"head\.output\.": [Axis(0)],
            r"head\.upsample\.0\.weight": [Axis(0, start=len(self.network.image_tower.vit.proj))],
            r"upsampler\.[03]\.weight": [Axis(0), Axis(1)],
            r"upsampler\.\d\.(weight|bias|running)": [Axis(0)],
        }

    @classmethod
    def restore(cls, checkpoint: dict[str, Any]) -> Self:
        plan = PromptPlan(**stored_plan(checkpoint))
        with towers.Unfilled():
            clip = towers.build_clip(plan.architecture)
        return cls(plan, clip, OptimSettings()).loaded(checkpoint)

    def record(self) -> dict[str, Any]:
        name = Path(self.settings.weights).name
        pretraining = "CLIP" if name == "openai" else name
        prompts = self.plan.prompts if self.settings.prompts else []
        return {"weights": f"{self.settings.clip}/{name}", "pretraining": pretraining, "prompts": prompts}

    def heatmaps(self, images: Tensor) -> Tensor:
        return self.network(images).heatmaps

    def backbone_layers(self) -> Sequence[Sequence[nn.Parameter]]:
        return self.network.image_tower.layers()

    def losses(self, batch: TrainBatch) -> dict[str, Tensor]:
        network, settings = self.network, self.settings
        outputs = network(batch.images)
        full = outputs.heatmaps.dtype
        with torch.autocast(batch.images.device.type, enabled=False):
            targets = draw_heatmaps(batch.keypoints, self.image_size, outputs.heatmaps.shape[-1], settings.sigma)
            total = heatmap_loss(outputs.heatmaps, targets, batch.labelled)
            terms = {"heatmap_loss": total}
            if network.upsampler is not None:
                upsampled = network.upsampler(outputs.similarity.to(full))
                terms["spatial_loss"] = heatmap_loss(upsampled, targets, batch.labelled)
                total = total + settings.spatial_weight * terms["spatial_loss"]
            if network.log_temperature is not None:
                local = local_features(outputs.projected.to(full), batch.keypoints, self.image_size)
                temperature = network.log_temperature.exp()
                terms["feature_loss"] = feature_loss(outputs.prompts.to(full), local, temperature, batch.labelled)
                total = total + settings.feature_weight * terms["feature_loss"]
        return {"loss": total, **terms}
