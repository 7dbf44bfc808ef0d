"""The DataModule of one-stage models: a whole frame with all its animals per sample."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from datamodules.augmentation import Augmentation
from datamodules.dataset import Dataset
from datamodules.geometry import fitted, map_boxes, resize_matrix, to_crop
from datamodules.labels import Array, Labels, Photo
from datamodules.loading import ScoringBatch, ScoringSamples, SplitDataModule, TrainSamples
from datamodules.pixel_cache import PixelCache
from datamodules.sampling import Draw
from datamodules.settings import DataSettings

GREY = (114, 114, 114)
MIN_BOX_PIXELS = 2
MIN_SHARE_IN_VIEW = 0.1


class FrameBatch(NamedTuple):
    """B frames with N animals between them. Coordinates are shares of the frame's width and height.

    Attributes:
        images: (B, H, W, 3) RGB bytes.
        frames: (N,) each animal's frame, ascending.
        classes: (N,).
        boxes: (N, 4) centre and size.
        keypoints: (N, K, 3), with a 1 after those that are labelled and in view.
    """

    images: Tensor
    frames: Tensor
    classes: Tensor
    boxes: Tensor
    keypoints: Tensor


def padded(pixels: Array, stride: int) -> Array:
    """On the right and below, to the network's stride and no further."""
    below, right = (-side % stride for side in pixels.shape[:2])
    return cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=GREY)


class ShrunkFrames:
    """The photos with their longer side at `size`, and the (P, 2, 3) matrices that take them there."""

    def __init__(self, photos: Sequence[Photo], size: int, stride: int) -> None:
        given = np.array([photo.size for photo in photos])
        self.sizes = fitted(given, size)
        self.canvases: Array = stride * -(-self.sizes // stride)
        self.matrices = np.array([resize_matrix(scale) for scale in self.sizes / given])
        self.pixels = PixelCache(photos, self.sizes)


class ScoringFrames(ScoringSamples):
    def __init__(self, labels: Labels, size: int, stride: int) -> None:
        self.labels, self.frames, self.stride = labels, ShrunkFrames(labels.photos, size, stride), stride

    def __len__(self) -> int:
        return len(self.labels.photos)

    def __getitem__(self, position: int) -> ScoringBatch:
        image = padded(self.frames.pixels[position], self.stride)
        return ScoringBatch(torch.from_numpy(image), torch.tensor(position))

    def alike(self) -> list[list[int]]:
        groups = defaultdict(list)
        for position, canvas in enumerate(self.frames.canvases.tolist()):
            groups[tuple(canvas)].append(position)
        return list(groups.values())


class TrainFrames(TrainSamples):
    """A random view of one frame, or of a mosaic of four. The view has the frames' shape, so little of it is padding.

    Args:
        keypoints: Whether they are trained on. Without them, flipping needs no left-right pairs.
        mosaic_epochs: The epochs before mosaics stop.
    """

    def __init__(
        self,
        labels: Labels,
        classes: Sequence[str],
        settings: DataSettings,
        stride: int,
        keypoints: bool,
        mosaic_epochs: int,
    ) -> None:
        self.labels, self.settings, self.mosaic_epochs = labels, settings, mosaic_epochs
        self.classes = labels.class_index(classes)
        self.frames = ShrunkFrames(labels.photos, settings.image_size, stride)
        self.canvas = self.frames.canvases.max(axis=0)
        self.mirror = labels.skeleton.mirror
        self.augmentation = Augmentation(settings, can_flip=self.mirror is not None or not keypoints)
        self.animals = labels.by_photo(labels.boxed)

    def __len__(self) -> int:
        return len(self.labels.photos)

    def __getitem__(self, draw: Draw) -> FrameBatch:
        labels, rng = self.labels, np.random.default_rng(draw.seed)
        mosaic = draw.epoch < self.mosaic_epochs and rng.random() < self.settings.mosaic
        photos = rng.permutation([draw.position, *rng.integers(len(self), size=3)]) if mosaic else [draw.position]
        sheet, corners = self._lay_out(photos)
        # A mosaic is seen around any point within half a frame of where its four meet.
        centre = self.canvas * rng.uniform(0.5, 1.5, 2) if mosaic else self.frames.sizes[draw.position] / 2
        view, mirrored = self.augmentation.view(centre - 0.5, self.canvas, rng)
        image = cv2.warpAffine(sheet, view, self.canvas.tolist(), borderValue=GREY)

        boxes, points = [], []
        for photo, corner in zip(photos, corners, strict=True):
            matrix = view @ np.vstack([self.frames.matrices[photo] + np.c_[np.zeros((2, 2)), corner], [0, 0, 1]])
            boxes.append(map_boxes(labels.boxes[self.animals[photo]], matrix))
            points.append(to_crop(labels.keypoints[self.animals[photo]], matrix))
        animals = np.concatenate([self.animals[photo] for photo in photos])
        targets = self._targets(animals, np.concatenate(boxes), np.concatenate(points), mirrored)
        return FrameBatch(torch.from_numpy(self.augmentation.appearance(image, rng))[None], *targets)

    def collate(self, samples: list[FrameBatch]) -> FrameBatch:
        numbered = (sample._replace(frames=sample.frames + index) for index, sample in enumerate(samples))
        return FrameBatch(*map(torch.cat, zip(*numbered, strict=True)))

    def _lay_out(self, photos: Sequence[int] | Array) -> tuple[Array, Array]:
        """One frame, or four that meet in the middle of a sheet, and each one's top left corner."""
        if len(photos) == 1:
            return self.frames.pixels[photos[0]], np.zeros((1, 2))
        sheet = np.full((*2 * self.canvas[::-1], 3), GREY[0], np.uint8)
        corners = self.canvas - self.frames.sizes[photos] * [[1, 1], [0, 1], [1, 0], [0, 0]]
        for photo, (left, top), (width, height) in zip(photos, corners, self.frames.sizes[photos], strict=True):
            sheet[top : top + height, left : left + width] = self.frames.pixels[photo]
        return sheet, corners

    def _targets(self, animals: Array, boxes: Array, points: Array, mirrored: bool) -> tuple[Tensor, ...]:
        """Of the animals that are enough in view, with their boxes cut to it."""
        low, high = boxes[:, :2].clip(0, self.canvas), (boxes[:, :2] + boxes[:, 2:]).clip(0, self.canvas)
        sizes = high - low
        kept = (sizes > MIN_BOX_PIXELS).all(axis=1) & (sizes.prod(1) > MIN_SHARE_IN_VIEW * boxes[:, 2:].prod(1))
        seen = self.labels.labelled[animals] & ((points >= 0) & (points <= self.canvas)).all(axis=2)
        keypoints = np.dstack([points / self.canvas, np.ones(seen.shape)]) * seen[..., None]
        if mirrored and self.mirror:
            keypoints = keypoints[:, self.mirror]
        relative = np.c_[(low + high) / 2 / self.canvas, sizes / self.canvas]
        columns = (np.zeros(len(animals)), self.classes[animals], relative, keypoints)
        return tuple(torch.from_numpy(column[kept]).float() for column in columns)


class FrameDataModule(SplitDataModule):
    def __init__(
        self,
        dataset: Dataset,
        settings: DataSettings,
        seed: int,
        min_epoch_steps: int,
        epochs: int,
        stride: int,
        keypoints: bool,
    ) -> None:
        # A short run still gets mosaics for half its epochs.
        mosaic_epochs = max(epochs - settings.mosaic_off_epochs, math.ceil(epochs / 2))
        train = TrainFrames(dataset.split("train"), dataset.classes, settings, stride, keypoints, mosaic_epochs)
        val = ScoringFrames(dataset.split("val").listing(dataset.classes), settings.image_size, stride)
        super().__init__(train, val, settings, seed, min_epoch_steps, [train.frames.pixels, val.frames.pixels])
