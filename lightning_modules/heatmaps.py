"""What all top-down heatmap models share: the flip test, decoding and the weighing of devices."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, distributed

from datamodules.crops import CropDataModule, ScoringCrops, TrainBatch
from datamodules.dataset import Dataset
from datamodules.geometry import to_photo
from datamodules.labels import Labels, Predictions
from datamodules.settings import DataSettings
from datamodules.skeletons import Skeleton
from lightning_modules.codec import decode_heatmaps
from lightning_modules.metrics.ranking import rank_and_suppress
from lightning_modules.scored import Decoded, ScoredModule, in_order
from lightning_modules.settings import ModelSettings, OptimSettings


class HeatmapModule(ScoredModule):
    """A subclass supplies `heatmaps`, `losses` and `backbone_layers`."""

    compiles_well = True
    mirror: Tensor | None

    def __init__(self, settings: ModelSettings, optim: OptimSettings, skeleton: Skeleton, image_size: int) -> None:
        super().__init__(settings, optim, skeleton)
        self.image_size = image_size
        mirror = torch.tensor(skeleton.mirror) if settings.flip_test and skeleton.mirror else None
        self.register_buffer("mirror", mirror, persistent=False)
        self._losses = self.losses

    def heatmaps(self, images: Tensor) -> Tensor:
        """(B, S, S, 3) RGB bytes to (B, K, H, H)."""
        raise NotImplementedError

    def losses(self, batch: TrainBatch) -> dict[str, Tensor]:
        """The total as "loss", and its unweighted terms."""
        raise NotImplementedError

    def datamodule(
        self, dataset: Dataset, settings: DataSettings, seed: int, min_epoch_steps: int, epochs: int
    ) -> CropDataModule:
        return CropDataModule(dataset, settings, seed, min_epoch_steps)

    def samples(self, labels: Labels, settings: DataSettings) -> ScoringCrops:
        return ScoringCrops(labels, settings)

    def compile_training(self, mode: str) -> None:
        """Compile the training step. Validation stays eager, as its last batch has another shape."""
        self._losses = torch.compile(self.losses, dynamic=False, mode=mode)

    def forward(self, images: Tensor) -> Tensor:
        """(B, S, S, 3) RGB bytes to (B, K, 3): x and y in the crop, and confidence."""
        if self.mirror is None:
            maps = self.heatmaps(images)
        else:
            plain, mirrored = self.heatmaps(torch.cat([images, images.flip(2)])).chunk(2)
            maps = (plain + mirrored[:, self.mirror].flip(3)) / 2
        with torch.autocast(images.device.type, enabled=False):
            return decode_heatmaps(maps, self.image_size, self.settings.sigma, self.settings.decoding)

    def training_step(self, batch: TrainBatch) -> dict[str, Tensor]:
        losses = self._losses(batch)
        if distributed.is_initialized():
            # DDP weighs the devices alike, but a loss is a mean over the labelled keypoints of the global batch.
            everywhere = batch.labelled.sum()
            distributed.all_reduce(everywhere)
            share = distributed.get_world_size() * batch.labelled.sum() / everywhere.clamp_min(1)
            losses = {name: share * value for name, value in losses.items()}
        return {name: value if name == "loss" else value.detach() for name, value in losses.items()}

    @staticmethod
    def assemble(samples: ScoringCrops, batches: Iterable[Decoded]) -> Predictions:
        """Scored predictions in the photos' pixels, from (K, 3) keypoints in crop pixels."""
        keypoints = np.array(in_order(batches), dtype=float)
        keypoints[..., :2] = to_photo(keypoints[..., :2], samples.matrices)
        return rank_and_suppress(samples.labels, samples.animals, keypoints.round(4))
