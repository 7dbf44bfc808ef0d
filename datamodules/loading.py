"""What the three DataModules share: their loaders, for any number of workers and devices."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils import data

from datamodules.labels import Labels
from datamodules.pixel_cache import PixelCache, fill
from datamodules.sampling import EpochBatches
from datamodules.settings import DataSettings

MAX_WORKERS = 8


class ScoringBatch(NamedTuple):
    """The network's (B, ...) inputs, and the samples' (B,) positions. It holds nothing that is to be predicted."""

    inputs: Tensor
    positions: Tensor


class TrainSamples(data.Dataset[Any]):
    """Indexed by a `Draw`."""

    def __len__(self) -> int:
        raise NotImplementedError

    def collate(self, samples: list[Any]) -> Any:
        return data.default_collate(samples)


class ScoringSamples(data.Dataset[ScoringBatch]):
    """A split's samples in a fixed order, without augmentation."""

    labels: Labels

    def __len__(self) -> int:
        raise NotImplementedError

    def alike(self) -> list[list[int]]:
        """The positions, in groups whose inputs have one shape."""
        return [list(range(len(self)))]


def scoring_loader(
    samples: ScoringSamples,
    settings: DataSettings,
    device: torch.device,
    rank: int = 0,
    world: int = 1,
    node_process_count: int = 1,
) -> data.DataLoader[ScoringBatch]:
    """Every process gets as many batches, so some may be repeated."""
    size = max(1, settings.batch_size // world)
    batches = [group[start : start + size] for group in samples.alike() for start in range(0, len(group), size)]
    batches += batches[-1:] * (-len(batches) % world)
    return data.DataLoader(
        samples,
        batch_sampler=batches[rank::world],
        num_workers=_workers(settings, device, node_process_count),
        generator=torch.Generator(),
    )


class SplitDataModule(LightningDataModule):
    """Serves train and val.

    Args:
        min_epoch_steps: On small data an epoch passes over the samples until it has this many steps.
    """

    def __init__(
        self,
        train: TrainSamples,
        val: ScoringSamples,
        settings: DataSettings,
        seed: int,
        min_epoch_steps: int,
        caches: Sequence[PixelCache] = (),
    ) -> None:
        super().__init__()
        self.caches = caches
        self.train, self.val, self.settings, self.seed = train, val, settings, seed
        self.epoch_steps = max(min_epoch_steps, round(len(train) / settings.batch_size))
        # OpenCV's own threads would fight with torch's and the workers.
        cv2.setNumThreads(0)

    def prepare_data(self) -> None:
        if self.caches:
            fill(self.caches)

    def train_dataloader(self) -> data.DataLoader[Any]:
        trainer = self.trainer
        assert trainer is not None
        device, rank, world = trainer.strategy.root_device, trainer.global_rank, trainer.world_size
        workers = _workers(self.settings, device, trainer.num_devices)
        batches = EpochBatches(
            len(self.train),
            self.settings.batch_size,
            self.epoch_steps,
            self.seed,
            lambda: trainer.global_step,
            rank,
            world,
        )
        return data.DataLoader(
            self.train,
            batch_sampler=batches,
            collate_fn=self.train.collate,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=device.type == "cuda",
            # A loader would otherwise draw from the global generator, and shift drop-path's choices on resuming.
            generator=torch.Generator(),
        )

    def val_dataloader(self) -> data.DataLoader[ScoringBatch]:
        trainer = self.trainer
        assert trainer is not None
        device, rank, world = trainer.strategy.root_device, trainer.global_rank, trainer.world_size
        return scoring_loader(self.val, self.settings, device, rank, world, trainer.num_devices)


def _workers(settings: DataSettings, device: torch.device, processes: int) -> int:
    if settings.workers is not None:
        return settings.workers
    return 0 if device.type == "cpu" else min(MAX_WORKERS, max(0, count_process_cpus(processes) - 1))


def count_process_cpus(node_process_count: int) -> int:
    """Return the CPUs of one training process. Slurm may bind each of its tasks to that task's CPUs alone."""
    available_count = cv2.getNumberOfCPUs()
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) == 1 or "TORCHELASTIC_RUN_ID" in os.environ:
        return available_count // node_process_count
    node_count = int(os.environ.get("SLURM_CPUS_ON_NODE", available_count * node_process_count))
    return min(available_count, int(os.environ.get("SLURM_CPUS_PER_TASK", node_count // node_process_count)))
