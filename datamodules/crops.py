"""The DataModule of top-down models: one animal's crop per sample."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from datamodules.augmentation import Augmentation
from datamodules.dataset import Dataset
from datamodules.geometry import plain_matrix, to_crop, warp
from datamodules.labels import Array, Labels
from datamodules.loading import ScoringBatch, ScoringSamples, SplitDataModule, TrainSamples
from datamodules.pixel_cache import PixelCache
from datamodules.sampling import Draw
from datamodules.settings import DataSettings


class TrainBatch(NamedTuple):
    """(B, S, S, 3) RGB bytes, (B, K, 2) keypoints in the crop, and (B, K) which are labelled and inside it."""

    images: Tensor
    keypoints: Tensor
    labelled: Tensor


class TrainCrops(TrainSamples):
    def __init__(self, labels: Labels, settings: DataSettings) -> None:
        self.labels, self.animals, self.size = labels, labels.usable, settings.image_size
        self.mirror, self.boxes = labels.skeleton.mirror, labels.crop_boxes(settings.padding)
        self.pixels = PixelCache(labels.photos)
        self.augmentation = Augmentation(settings, can_flip=self.mirror is not None)

    def __len__(self) -> int:
        return len(self.animals)

    def __getitem__(self, draw: Draw) -> TrainBatch:
        labels, animal, rng = self.labels, self.animals[draw.position], np.random.default_rng(draw.seed)
        points, labelled = labels.keypoints[animal], labels.labelled[animal]
        matrix, mirrored = self.augmentation.geometry(self.boxes[animal], points[labelled], rng)
        if mirrored:
            points, labelled = points[self.mirror], labelled[self.mirror]
        points = to_crop(points, matrix)
        labelled = labelled & ((points >= 0) & (points <= self.size - 1)).all(axis=1)
        crop = warp(self.pixels[labels.photo_index[animal]], matrix, self.size)
        crop = self.augmentation.appearance(crop, rng)
        return TrainBatch(
            torch.from_numpy(crop), torch.from_numpy(points.astype(np.float32)), torch.from_numpy(labelled)
        )


class ScoringCrops(ScoringSamples):
    """The plain crop of each usable animal's labelled box."""

    def __init__(self, labels: Labels, settings: DataSettings) -> None:
        self.labels, self.animals, self.size = labels, labels.usable, settings.image_size
        self.pixels, boxes = PixelCache(labels.photos), labels.crop_boxes(settings.padding)[self.animals]
        self.matrices: Array = np.array([plain_matrix(box, settings.padding, self.size) for box in boxes])

    def __len__(self) -> int:
        return len(self.animals)

    def __getitem__(self, position: int) -> ScoringBatch:
        pixels = self.pixels[self.labels.photo_index[self.animals[position]]]
        return ScoringBatch(torch.from_numpy(warp(pixels, self.matrices[position], self.size)), torch.tensor(position))


class CropDataModule(SplitDataModule):
    def __init__(self, dataset: Dataset, settings: DataSettings, seed: int, min_epoch_steps: int = 1) -> None:
        train, val = TrainCrops(dataset.split("train"), settings), ScoringCrops(dataset.split("val"), settings)
        super().__init__(train, val, settings, seed, min_epoch_steps, [train.pixels, val.pixels])
