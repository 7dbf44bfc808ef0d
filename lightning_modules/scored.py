"""What every model shares: validation over all devices, and the optimiser's schedule."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import distributed, nn
from torch.optim import lr_scheduler

from datamodules.dataset import Dataset
from datamodules.errors import require
from datamodules.labels import Array, Labels, Predictions
from datamodules.loading import ScoringBatch, SplitDataModule
from datamodules.settings import DataSettings
from datamodules.skeletons import Skeleton
from lightning_modules.metrics.average_precision import Scores, coco_scores
from lightning_modules.metrics.boxes import match_boxes
from lightning_modules.metrics.postures import posture_scores
from lightning_modules.optimization import PLATEAU_VALIDATIONS, build_optimizer, rate_factor
from lightning_modules.settings import NO_WEIGHTS, ModelSettings, OptimSettings

Decoded = tuple[Array, Iterable[Array]]
"""A batch's (B,) positions in its split, and the model's output for each."""
NEVER = 2**62


class Axis(NamedTuple):
    """A dimension of a weight tensor that, from `start` on, has `each` entries for every keypoint or class."""

    dim: int
    of: Literal["keypoints", "classes"] = "keypoints"
    start: int = 0
    each: int = 1


NamedAxes = dict[str, list[Axis] | None]


class ScoredModule(LightningModule):
    """A model that `fit` can train and `evaluate` can score.

    Attributes:
        plan: A dataclass of plain values from which `restore` rebuilds the model. Checkpoints carry it.
        skeleton: None for a model that neither reads nor predicts keypoints.
        classes: The names of those that it predicts.
        started_from: The earlier run whose weights it began with, in words.
    """

    compiles_well: ClassVar[bool] = False
    plan: Any
    network: Any
    started_from = ""

    def __init__(
        self, settings: ModelSettings, optim: OptimSettings, skeleton: Skeleton | None, classes: Sequence[str] = ()
    ) -> None:
        super().__init__()
        self.settings, self.optim, self.skeleton, self.classes = settings, optim, skeleton, list(classes)
        self.val_scores: Scores = {}
        self._decoded: list[Decoded] = []

    @classmethod
    def untrained(
        cls, settings: ModelSettings, optim: OptimSettings, dataset: Dataset, image_size: int, seed: int
    ) -> Self:
        """A model to train on this data, from the weights that the settings name."""
        raise NotImplementedError

    @classmethod
    def successor(
        cls, old: dict[str, Any], settings: ModelSettings, optim: OptimSettings, dataset: Dataset, size: int, seed: int
    ) -> Self:
        """A model for this data into which the weights of one with the `old` plan fit."""
        return cls.untrained(replace(settings, weights=NO_WEIGHTS), optim, dataset, size, seed)

    def named_axes(self) -> NamedAxes:
        """By a pattern of their names, the tensors that depend on keypoints or classes. None: nothing carries over."""
        raise NotImplementedError

    @classmethod
    def restore(cls, checkpoint: dict[str, Any]) -> Self:
        """A trained model, ready to predict."""
        raise NotImplementedError

    def datamodule(
        self, dataset: Dataset, settings: DataSettings, seed: int, min_epoch_steps: int, epochs: int
    ) -> SplitDataModule:
        raise NotImplementedError

    def samples(self, labels: Labels, settings: DataSettings) -> Any:
        """The `ScoringSamples` of labels that list this model's classes."""
        raise NotImplementedError

    def assemble(self, samples: Any, batches: Iterable[Decoded]) -> Predictions:
        """Predictions in the photos' pixels. The repeats with which DDP pads a split fall on their originals."""
        raise NotImplementedError

    def record(self) -> dict[str, Any]:
        """What a result says of the model: its `weights` at least."""
        raise NotImplementedError

    def backbone_layers(self) -> Sequence[Sequence[nn.Parameter]]:
        """The layers that have a learning rate of their own, from the input on."""
        return []

    def loaded(self, checkpoint: dict[str, Any]) -> Self:
        self.load_state_dict(checkpoint["state_dict"])
        return self.eval()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["plan"] = asdict(self.plan)

    def compile_training(self, mode: str) -> None:
        """Takes no `mode`: in a CUDA graph, gradients could not add up over several batches."""
        self.network.compile()

    def decode(self, batch: ScoringBatch) -> Decoded:
        return batch.positions.cpu().numpy(), self(batch.inputs.to(self.device)).cpu().numpy()

    def validation_step(self, batch: ScoringBatch) -> None:
        self._decoded.append(self.decode(batch))

    def on_validation_epoch_end(self) -> None:
        shards: list[Any] = [self._decoded] * self.trainer.world_size
        if self.trainer.world_size > 1:
            distributed.all_gather_object(shards, self._decoded)
        self._decoded = []
        samples = self.trainer.val_dataloaders.dataset  # type: ignore[union-attr]
        labels, predictions = samples.labels, self.assemble(samples, (batch for shard in shards for batch in shard))
        self.val_scores = coco_scores(labels, predictions) if predictions.keypoints.shape[1] else {}
        if self.settings.task != "keypoints":
            scores = posture_scores(labels, predictions, match_boxes(labels, predictions))
            self.val_scores |= {name: scores[name] for name in ("accuracy", "mean_recall")}
        if isinstance(scheduler := self.lr_schedulers(), lr_scheduler.ReduceLROnPlateau):
            scheduler.step(self.val_scores[self.settings.watched] or 0)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        # fp16 leaves a fused optimiser's gradients scaled, so they could not be clipped.
        fused = not (self.optim.clip and self.trainer.precision == "16-mixed")
        optimizer = build_optimizer(self, self.backbone_layers(), self.optim, fused)
        if self.optim.schedule == "plateau":
            # Lightning would step it after the epoch's checkpoint, and a resumed run would lose that step.
            plateau = lr_scheduler.ReduceLROnPlateau(optimizer, "max", patience=PLATEAU_VALIDATIONS)
            return {"optimizer": optimizer, "lr_scheduler": {"scheduler": plateau, "monitor": "", "frequency": NEVER}}
        factor = partial(rate_factor, total=self.trainer.max_steps, settings=self.optim, epoch_steps=self.epoch_steps)
        scheduler = lr_scheduler.LambdaLR(optimizer, lambda step: factor(step))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        if self.optim.clip:
            nn.utils.clip_grad_norm_(self.parameters(), self.optim.clip)

    @property
    def epoch_steps(self) -> int:
        return self.trainer.datamodule.epoch_steps  # type: ignore[attr-defined]


def stored_plan(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a checkpoint's plan."""
    stored = checkpoint["plan"]
    skeleton = stored["skeleton"] and Skeleton(**stored["skeleton"])
    return stored | {"settings": ModelSettings(**stored["settings"]), "skeleton": skeleton}


def in_order(batches: Iterable[Decoded]) -> list[Array]:
    """Each position's output, once."""
    outputs = {position: row for positions, rows in batches for position, row in zip(positions, rows, strict=True)}
    require(
        all(np.isfinite(row).all() for row in outputs.values()),
        "The model's output is not finite: training diverged. Lower optim.lr.",
    )
    return [outputs[position] for position in range(len(outputs))]
