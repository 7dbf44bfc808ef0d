"""The DataModule of posture classifiers: one labelled animal per sample, as its box's pixels or its keypoints."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from datamodules.augmentation import Augmentation
from datamodules.dataset import Dataset
from datamodules.geometry import fitted, plain_matrix, resized, warp
from datamodules.labels import Array, Labels
from datamodules.loading import ScoringBatch, ScoringSamples, SplitDataModule, TrainSamples
from datamodules.photos import read_photo
from datamodules.sampling import Draw
from datamodules.settings import DataSettings

MEMO_BYTES = 256 * 2**20


class PostureBatch(NamedTuple):
    """(B, S, S, 3) RGB bytes or (B, K, 3) coordinates, and (B,) classes."""

    inputs: Tensor
    classes: Tensor


class Inputs(Protocol):
    def __call__(self, animal: int, rng: np.random.Generator | None = None) -> Tensor:
        """An animal's input, augmented where there is a generator."""


def box_coordinates(boxes: Array, keypoints: Array, labelled: Array) -> Array:
    """(N, K, 3) x and y from the box's centre, over its diagonal, and a 1 where they are labelled."""
    centres, sizes = boxes[:, None, :2] + boxes[:, None, 2:] / 2, boxes[:, None, 2:]
    points = (keypoints - centres) / np.linalg.norm(sizes, axis=-1, keepdims=True).clip(np.spacing(1))
    return np.dstack([points, np.ones(labelled.shape)]) * labelled[..., None]


def cut_box(photo: Array, box: Array, longest: int) -> Array:
    """The box's pixels, shrunk if a side is longer than `longest`."""
    limit = np.array(photo.shape[1::-1])
    left, top = low = np.floor(box[:2]).clip(0, limit - 1).astype(int)
    right, bottom = high = np.ceil(box[:2] + box[2:]).clip(low + 1, limit).astype(int)
    # A view would keep its whole photo in memory.
    return resized(photo[top:bottom, left:right], fitted(high - low, min(longest, (high - low).max()))).copy()


def on_black(cut: Array, settings: DataSettings) -> Array:
    """A classifier's input, without augmentation."""
    return warp(cut, plain_matrix(_outline(cut), settings.padding, settings.image_size), settings.image_size)


def _outline(cut: Array) -> Array:
    return np.array([-0.5, -0.5, *cut.shape[1::-1]])


class Coordinates:
    def __init__(self, labels: Labels) -> None:
        self.rows = torch.from_numpy(box_coordinates(labels.boxes, labels.keypoints, labels.labelled)).float()

    def __call__(self, animal: int, rng: np.random.Generator | None = None) -> Tensor:
        return self.rows[animal]


class Memo:
    """Keeps the first arrays that a process makes, up to `MEMO_BYTES`."""

    def __init__(self) -> None:
        self.kept: dict[int, Array] = {}
        self.room = MEMO_BYTES

    def get(self, key: int, make: Callable[[], Array]) -> Array:
        if key in self.kept:
            return self.kept[key]
        array = make()
        self.offer(key, array)
        return array

    def offer(self, key: int, array: Array) -> bool:
        """Returns whether it is kept."""
        if key not in self.kept and array.nbytes <= self.room:
            self.kept[key], self.room = array, self.room - array.nbytes
        return key in self.kept


class BoxPixels:
    """The box's pixels in their own proportions, on black: beside the box lie other animals."""

    def __init__(self, labels: Labels, settings: DataSettings) -> None:
        self.labels, self.settings, self.memo = labels, settings, Memo()
        self.by_photo = labels.by_photo(labels.boxed)
        self.augmentation = Augmentation(settings, can_flip=True)

    def __call__(self, animal: int, rng: np.random.Generator | None = None) -> Tensor:
        pixels, size = self.memo.get(animal, lambda: self._decode(animal)), self.settings.image_size
        if rng is None:
            return torch.from_numpy(on_black(pixels, self.settings))
        crop = warp(pixels, self.augmentation.geometry(_outline(pixels), np.empty((0, 2)), rng)[0], size)
        if self.settings.quarter_turns:
            crop = np.rot90(crop, int(rng.integers(4))).copy()
        return torch.from_numpy(self.augmentation.appearance(crop, rng))

    def _decode(self, animal: int) -> Array:
        """The animal's pixels. Those of the others in its frame are kept from the same decoding, while they fit."""
        index = self.labels.photo_index[animal]
        photo = read_photo(self.labels.photos[index])
        for other in self.by_photo[index].tolist():
            if other != animal and not self.memo.offer(other, self._cut(photo, other)):
                break
        return self._cut(photo, animal)

    def _cut(self, photo: Array, animal: int) -> Array:
        return cut_box(photo, self.labels.boxes[animal], self.settings.image_size)


def _inputs(labels: Labels, settings: DataSettings, pixels: bool) -> Inputs:
    return BoxPixels(labels, settings) if pixels else Coordinates(labels)


class TrainPostures(TrainSamples):
    def __init__(self, labels: Labels, classes: Sequence[str], settings: DataSettings, pixels: bool) -> None:
        self.animals, self.inputs = labels.boxed.tolist(), _inputs(labels, settings, pixels)
        self.classes = torch.from_numpy(labels.class_index(classes))

    def __len__(self) -> int:
        return len(self.animals)

    def __getitem__(self, draw: Draw) -> PostureBatch:
        animal = self.animals[draw.position]
        return PostureBatch(self.inputs(animal, np.random.default_rng(draw.seed)), self.classes[animal])


class ScoringPostures(ScoringSamples):
    def __init__(self, labels: Labels, settings: DataSettings, pixels: bool) -> None:
        self.labels, self.animals, self.inputs = labels, labels.boxed, _inputs(labels, settings, pixels)

    def __len__(self) -> int:
        return len(self.animals)

    def __getitem__(self, position: int) -> ScoringBatch:
        return ScoringBatch(self.inputs(int(self.animals[position])), torch.tensor(position))


class PostureDataModule(SplitDataModule):
    def __init__(self, dataset: Dataset, settings: DataSettings, seed: int, min_epoch_steps: int, pixels: bool) -> None:
        train = TrainPostures(dataset.split("train"), dataset.classes, settings, pixels)
        val = ScoringPostures(dataset.split("val").listing(dataset.classes), settings, pixels)
        super().__init__(train, val, settings, seed, min_epoch_steps)
