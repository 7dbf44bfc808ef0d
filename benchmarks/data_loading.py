"""Training samples a second on one core, from 1280×720 JPEGs of synthetic animals, against the usual pipeline.

The usual one decodes the whole photo, warps it and draws the heatmaps in NumPy, for each sample. Ours warps from the
shared cache and draws a batch's heatmaps at once, which is counted here although a GPU would do it. Both have the
paper's augmentation and make the same crops. `first_epoch_ratio` includes filling the cache.
"""

import os
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import cv2
import numpy as np
import torch

from datamodules.crops import TrainCrops
from datamodules.dataset import training_data
from datamodules.labels import Array, Labels
from datamodules.photo_checks import check_photos
from datamodules.photos import read_photo
from datamodules.pixel_cache import fill
from datamodules.sampling import Draw, EpochBatches
from datamodules.settings import DataSettings
from lightning_modules import hardware
from lightning_modules.codec import draw_heatmaps

SIZE = (1280, 720)
PHOTOS = 300
EPOCHS = 3
CELLS, SIGMA = 64, 2.0


def enlarged(labels: Labels, folder: Path) -> Labels:
    """The photos at `SIZE`, with enough grain to give their files the size of a camera's."""
    rng, photos = np.random.default_rng(0), []
    grain = rng.normal(0, 4, (*SIZE[::-1], 3))
    for photo in labels.photos:
        file = folder / f"{photo.id}.jpg"
        cv2.imwrite(
            file,
            (cv2.resize(read_photo(photo), SIZE) + grain).clip(0, 255).astype(np.uint8),
            [cv2.IMWRITE_JPEG_QUALITY, 90],
        )
        photos.append(replace(photo, path=file, size=SIZE, digest=""))
    scales = (SIZE / np.array([photo.size for photo in labels.photos]))[labels.photo_index]
    scaled = replace(labels, boxes=labels.boxes * np.tile(scales, 2), keypoints=labels.keypoints * scales[:, None])
    return replace(scaled, photos=check_photos(photos, labels.file)[0])


class Decoding:
    """In the place of the cache."""

    def __init__(self, labels: Labels) -> None:
        self.photos = labels.photos

    def __getitem__(self, index: int) -> Array:
        return read_photo(self.photos[index])


def numpy_heatmaps(keypoints: Array, labelled: Array, size: int) -> Array:
    """Each Gaussian within three sigmas of its keypoint."""
    maps, reach = np.zeros((len(keypoints), CELLS, CELLS), np.float32), int(3 * SIGMA)
    for index in np.flatnonzero(labelled):
        centre = keypoints[index] * (CELLS - 1) / (size - 1)
        x, y = (np.arange(max(0, round(at) - reach), min(CELLS, round(at) + reach + 1)) for at in centre)
        maps[index, y[:, None], x] = np.exp(-((x - centre[0]) ** 2 + (y[:, None] - centre[1]) ** 2) / (2 * SIGMA**2))
    return maps


def measure(_arguments: Namespace) -> dict[str, Any]:
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    settings = DataSettings(rendered_photos=PHOTOS)
    small = training_data(settings).split("train")
    with TemporaryDirectory() as scratch, mock.patch.dict(os.environ, FAUNAPOSE_CACHE=scratch):
        labels = enlarged(small, Path(scratch))
        ours, usual = TrainCrops(labels, settings), TrainCrops(labels, settings)
        usual.pixels = Decoding(labels)  # type: ignore[assignment]

        def our_batch(draws: list[Draw]) -> object:
            batch = ours.collate([ours[draw] for draw in draws])
            return batch, draw_heatmaps(batch.keypoints, settings.image_size, CELLS, SIGMA)

        def usual_batch(draws: list[Draw]) -> object:
            samples = (usual[draw] for draw in draws)
            return usual.collate(
                [(own, numpy_heatmaps(own.keypoints.numpy(), own.labelled.numpy(), ours.size)) for own in samples]
            )

        steps = EPOCHS * len(ours) // settings.batch_size
        batches = list(EpochBatches(len(ours), settings.batch_size, steps, 0, int, 0, 1))

        def seconds_each(make: Callable[[list[Draw]], object]) -> float:
            start = time.perf_counter()
            for draws in batches:
                make(draws)
            return (time.perf_counter() - start) / (steps * settings.batch_size)

        # Filling uses every core, so its cost is taken as processor time.
        start = time.process_time()
        fill([ours.pixels])
        filling = (time.process_time() - start) / len(ours)
        seconds, baseline = seconds_each(our_batch), seconds_each(usual_batch)
        kilobytes = np.mean([photo.path.stat().st_size for photo in labels.photos]) / 1000
    return {
        "ratio": round(baseline / seconds, 2),
        "first_epoch_ratio": round(baseline / (seconds + filling), 2),
        "samples_per_second": round(1 / seconds),
        "baseline_samples_per_second": round(1 / baseline),
        "jpeg_kilobytes": round(kilobytes),
        "hardware": hardware.describe(torch.device("cpu")),
    }
