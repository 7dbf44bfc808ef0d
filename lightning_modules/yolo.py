"""The LightningModule of YOLOv8-pose, with what ultralytics' own trainer adds to its network and loss."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from datamodules.dataset import Dataset
from datamodules.frames import FrameBatch, FrameDataModule, ScoringFrames
from datamodules.geometry import to_photo
from datamodules.labels import Array, Labels, Predictions
from datamodules.loading import ScoringBatch
from datamodules.settings import DataSettings
from datamodules.skeletons import Skeleton
from lightning_modules import yolo_weights
from lightning_modules.networks.yolo import build_yolo, yolo_name
from lightning_modules.networks.yolo_reading import MIN_CANDIDATE_SCORE, Trunk, read_out
from lightning_modules.optimization import update_steps
from lightning_modules.scored import Axis, Decoded, NamedAxes, ScoredModule, in_order, stored_plan
from lightning_modules.settings import NO_WEIGHTS, ModelSettings, OptimSettings

AVERAGE_DECAY = 0.9999
AVERAGE_RAMP_UPDATES = 2000


@dataclass(frozen=True)
class YoloPlan:
    """`sized_for` is the number of keypoints that set the width of the keypoint branch, where it is another model's."""

    settings: ModelSettings
    skeleton: Skeleton | None
    classes: list[str]
    sized_for: int = 0


def _plan(settings: ModelSettings, dataset: Dataset, sized_for: int = 0) -> YoloPlan:
    skeleton = dataset.skeleton if settings.task != "posture" and dataset.has_keypoints else None
    return YoloPlan(settings, skeleton, dataset.classes, sized_for)


class YoloModule(ScoredModule):
    """`network` trains, and its weights' moving average predicts. A step is a batch, with or without an update."""

    def __init__(self, plan: YoloPlan, optim: OptimSettings, weights: Path | None = None) -> None:
        super().__init__(plan.settings, optim, plan.skeleton, plan.classes)
        self.plan = plan
        self.keypoints = len(plan.skeleton.keypoints) if plan.skeleton else 0
        self.network = build_yolo(plan.settings.yolo, len(plan.classes), self.keypoints, plan.sized_for)
        self.stride = int(self.network.stride.max())
        if weights:
            yolo_weights.load_weights(self.network, weights, plan.settings.yolo)
        self.average = copy.deepcopy(self.network).requires_grad_(False).eval()

    @classmethod
    def untrained(
        cls, settings: ModelSettings, optim: OptimSettings, dataset: Dataset, image_size: int, seed: int
    ) -> Self:
        weights = yolo_weights.weights_file(settings.yolo, settings.weights)
        return cls(_plan(settings, dataset), optim, weights)

    @classmethod
    def successor(
        cls, old: dict[str, Any], settings: ModelSettings, optim: OptimSettings, dataset: Dataset, size: int, seed: int
    ) -> Self:
        sized_for = old.get("sized_for") or (len(old["skeleton"].keypoints) if old["skeleton"] else 0)
        return cls(_plan(replace(settings, weights=NO_WEIGHTS), dataset, sized_for), optim)

    def named_axes(self) -> NamedAxes:
        return {r"\.cv3\.\d\.2\.": [Axis(0, "classes")], r"\.cv4\.\d\.2\.": [Axis(0, each=3)]}

    @classmethod
    def restore(cls, checkpoint: dict[str, Any]) -> Self:
        return cls(YoloPlan(**stored_plan(checkpoint)), OptimSettings()).loaded(checkpoint)

    def datamodule(
        self, dataset: Dataset, settings: DataSettings, seed: int, min_epoch_steps: int, epochs: int
    ) -> FrameDataModule:
        return FrameDataModule(dataset, settings, seed, min_epoch_steps, epochs, self.stride, self.keypoints > 0)

    def samples(self, labels: Labels, settings: DataSettings) -> ScoringFrames:
        return ScoringFrames(labels, settings.image_size, self.stride)

    def record(self) -> dict[str, Any]:
        name = yolo_name(self.settings.yolo, self.keypoints > 0)
        taught_by = "image and keypoints" if self.keypoints else "image"
        return {"weights": f"{name}/{Path(self.settings.weights).name}", "input": taught_by}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if "optimizer_states" not in checkpoint:
            # Only resuming needs both sets of weights, and a tensor that is listed twice is saved once.
            checkpoint["state_dict"].update(self.average.state_dict(prefix="network."))

    @cached_property
    def criterion(self) -> Any:
        """ultralytics' loss. It is built late, as it stays on the device that the network is on."""
        self.network.kpt_oks_sigmas = self.skeleton and self.skeleton.oks_sigmas
        return self.network.init_criterion()

    def losses(self, batch: FrameBatch, progress: float = 1.0) -> dict[str, Tensor]:
        """The total over the batch's frames as "loss", and its weighted terms' means, at this share of the training."""
        outputs = self.network(batch.images.permute(0, 3, 1, 2) / 255)
        if self.skeleton:
            final = torch.as_tensor(self.skeleton.oks_sigmas).to(self.device, non_blocking=True)
            first = final.clamp_min(self.settings.start_sigma)
            self.criterion.keypoint_loss.sigmas = final * (first / final) ** (1 - progress)
        # Of the feature maps the loss reads only the size and the type.
        full = {name: [m[:1, :1].float() for m in v] if name == "feats" else v.float() for name, v in outputs.items()}
        targets = dict(zip(("batch_idx", "cls", "bboxes", "keypoints"), batch[1:], strict=True))
        with torch.autocast(self.device.type, enabled=False):
            total, terms = self.criterion(full, targets)
        return {"loss": total.sum(), **terms}

    def training_step(self, batch: FrameBatch) -> dict[str, Tensor]:
        losses = self.losses(batch, self.global_step / self.trainer.max_steps)
        # DDP averages the devices' gradients, and this loss is a sum.
        return losses | {"loss": losses["loss"] * self.trainer.world_size}

    @cached_property
    def _updates(self) -> dict[int, int]:
        """The steps that end in an update, each with its number, from 1."""
        batch_size = self.trainer.datamodule.settings.batch_size  # type: ignore[attr-defined]
        steps = update_steps(self.trainer.max_steps, self.epoch_steps, batch_size, self.optim)
        return {step: number for number, step in enumerate(steps, start=1)}

    def optimizer_step(
        self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Callable[[], Any] | None = None
    ) -> None:
        assert optimizer_closure is not None
        if not (number := self._updates.get(self.global_step)):
            optimizer_closure()
            return
        optimizer.step(closure=optimizer_closure)
        optimizer.zero_grad()
        decay = AVERAGE_DECAY * (1 - math.exp(-number / AVERAGE_RAMP_UPDATES))
        torch._foreach_lerp_(self._averages, self._weights, 1 - decay)

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: Any) -> None:
        """Gradients add up until the next update."""

    def on_train_start(self) -> None:
        self._averages, self._weights = (
            [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
            for network in (self.average, self.network)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        """(B, H, W, 3) RGB bytes to each frame's detections. In bf16 a coordinate would be off by whole pixels."""
        with torch.autocast(self.device.type, enabled=False):
            return self.detections(Trunk(self.average).eval()(images), MIN_CANDIDATE_SCORE)

    def detections(self, outputs: Sequence[Tensor], min_score: float) -> list[Tensor]:
        return read_out(self.average.model[-1], outputs, self.settings.nms_iou, min_score)

    def decode(self, batch: ScoringBatch) -> Decoded:
        return batch.positions.cpu().numpy(), [rows.cpu().numpy() for rows in self(batch.inputs.to(self.device))]

    def assemble(self, samples: ScoringFrames, batches: Iterable[Decoded]) -> Predictions:
        labels, by_photo = samples.labels, in_order(batches)
        photo_index = np.repeat(np.arange(len(by_photo)), list(map(len, by_photo)))
        sizes = np.array([photo.size for photo in labels.photos])[photo_index, None]
        boxes, scores, kinds, keypoints = in_photos(
            np.concatenate(by_photo), samples.frames.matrices[photo_index], sizes
        )
        return Predictions(photo_index, labels.species_of(self.classes)[kinds], keypoints, scores, boxes)


def in_photos(rows: Array, matrices: Array, sizes: Array) -> tuple[Array, Array, Array, Array]:
    """Detections' boxes, scores, classes and keypoints, in the pixels of photos with these matrices and sizes."""
    rows = rows.astype(float)
    low, high = to_photo(rows[:, :4].reshape(-1, 2, 2), matrices).clip(0, sizes).swapaxes(0, 1)
    keypoints = rows[:, 6:].reshape(len(rows), rows.shape[1] // 3 - 2, 3)
    keypoints[..., :2] = to_photo(keypoints[..., :2], matrices)
    return np.c_[low, high - low].round(2), rows[:, 4].round(6), rows[:, 5].astype(int), keypoints.round(3)
