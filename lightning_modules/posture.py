"""The LightningModule of the posture classifiers, which are given each animal's labelled box or keypoints."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from datamodules.dataset import Dataset
from datamodules.labels import Labels, Predictions
from datamodules.postures import PostureBatch, PostureDataModule, ScoringPostures, box_coordinates
from datamodules.settings import DataSettings
from datamodules.skeletons import Skeleton
from lightning_modules.metrics.postures import classified
from lightning_modules.networks.classifiers import KeypointMLP, PixelResNet
from lightning_modules.scored import Axis, Decoded, NamedAxes, ScoredModule, in_order, stored_plan
from lightning_modules.settings import NO_WEIGHTS, ModelSettings, OptimSettings


@dataclass(frozen=True)
class PosturePlan:
    """The MLP has a skeleton, and `flags` where its training data has unlabelled keypoints."""

    settings: ModelSettings
    skeleton: Skeleton | None
    classes: list[str]
    flags: bool = False


class PostureModule(ScoredModule):
    class_weights: Tensor

    def __init__(self, plan: PosturePlan, optim: OptimSettings) -> None:
        super().__init__(plan.settings, optim, plan.skeleton, plan.classes)
        self.plan, self.pixels = plan, plan.skeleton is None
        count = len(plan.classes)
        self.register_buffer("class_weights", torch.ones(count), persistent=False)
        self.network = (
            KeypointMLP(len(plan.skeleton.keypoints), count, plan.flags) if plan.skeleton else PixelResNet(count)
        )

    @classmethod
    def untrained(
        cls, settings: ModelSettings, optim: OptimSettings, dataset: Dataset, image_size: int, seed: int
    ) -> Self:
        train = dataset.split("train")
        if settings.family == "mlp":
            flags = not train.labelled[train.boxed].all()
            module = cls(PosturePlan(settings, dataset.skeleton, dataset.classes, flags), optim)
            coordinates = box_coordinates(train.boxes, train.keypoints, train.labelled)[train.boxed]
            module.network.standardise_on(torch.from_numpy(coordinates).float())
        else:
            module = cls(PosturePlan(settings, None, dataset.classes), optim)
        if settings.balance_classes:
            present, counts = np.unique(train.class_index(dataset.classes)[train.boxed], return_counts=True)
            module.class_weights[present] = torch.from_numpy(counts.mean() / counts).float()
        return module

    def named_axes(self) -> NamedAxes:
        return {r"\.fc\.": [Axis(0, "classes")]}

    @classmethod
    def restore(cls, checkpoint: dict[str, Any]) -> Self:
        return cls(PosturePlan(**stored_plan(checkpoint)), OptimSettings()).loaded(checkpoint)

    def datamodule(
        self, dataset: Dataset, settings: DataSettings, seed: int, min_epoch_steps: int, epochs: int
    ) -> PostureDataModule:
        return PostureDataModule(dataset, settings, seed, min_epoch_steps, self.pixels)

    def samples(self, labels: Labels, settings: DataSettings) -> ScoringPostures:
        return ScoringPostures(labels, settings, self.pixels)

    def record(self) -> dict[str, Any]:
        return {"weights": NO_WEIGHTS, "input": "image" if self.pixels else "keypoints"}

    def forward(self, inputs: Tensor) -> Tensor:
        """(B, C) probabilities."""
        views = [inputs]
        if self.pixels and self.settings.turn_test:
            views = [inputs, inputs.transpose(1, 2)]
            views += [side.flip(axes) for side in views for axes in ((1,), (2,), (1, 2))]
        return torch.stack([self.network(view).float().softmax(dim=1) for view in views]).mean(dim=0)

    def training_step(self, batch: PostureBatch) -> dict[str, Tensor]:
        logits = self.network(batch.inputs).float()
        # The mean is over animals and not over weights, so that devices' shares of a batch add up.
        return {"loss": functional.cross_entropy(logits, batch.classes, self.class_weights, reduction="none").mean()}

    def assemble(self, samples: ScoringPostures, batches: Iterable[Decoded]) -> Predictions:
        labels = samples.labels
        return classified(labels, labels.species_of(self.classes)[np.argmax(in_order(batches), axis=1)])
