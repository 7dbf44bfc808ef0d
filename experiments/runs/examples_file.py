"""A run's predictions on a few crops. With them a report can draw runs side by side without the data set."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from datamodules.geometry import to_crop
from datamodules.labels import Array, Labels, Predictions, turns
from experiments.reports.picture import tile_of
from experiments.runs.arrays import read_arrays, write_arrays
from lightning_modules.metrics.breakdown import pair_up

EXAMPLES = 6


class Examples(NamedTuple):
    """E animals, with (E, K, 2) points in their crops. The prediction and OKS of a suppressed one are NaN.

    Attributes:
        strip: The crops, one above the other, as a JPEG file's bytes.
    """

    strip: Array
    captions: Array
    keypoints: Array
    labelled: Array
    predicted: Array
    oks: Array

    @property
    def crops(self) -> list[Array]:
        return np.split(np.asarray(cv2.imdecode(self.strip, cv2.IMREAD_COLOR_RGB)), len(self.captions))


def example_animals(labels: Labels) -> Array:
    """From different photos, and of each species in turn, large and well labelled first. The labels alone decide."""
    animals = np.random.default_rng(0).permutation(labels.usable)
    counts, areas = labels.labelled[animals].sum(axis=1), labels.areas[animals]
    animals = animals[np.argsort((counts < np.median(counts)) | (areas < np.median(areas)), kind="stable")]
    animals = animals[turns(labels.photo_index[animals]) == 0]
    return animals[np.argsort(turns(labels.species_index[animals]), kind="stable")[:EXAMPLES]]


def write_examples(file: Path, labels: Labels, predictions: Predictions) -> None:
    animals, pairs = example_animals(labels), pair_up(labels, predictions)
    predicted, oks = np.full(labels.keypoints.shape, np.nan), np.full(len(labels.boxes), np.nan)
    predicted[pairs.animals], oks[pairs.animals] = predictions.keypoints[pairs.predictions, :, :2], pairs.oks
    crops, matrices = zip(*(tile_of(labels, animal) for animal in animals), strict=True)
    names = [
        (labels.species[labels.species_index[at]].name, labels.photos[labels.photo_index[at]].id) for at in animals
    ]
    examples = Examples(
        strip=cv2.imencode(".jpg", np.vstack(crops)[..., ::-1])[1],
        captions=np.array([f"{species:.16}, image {id_!s:.12}" for species, id_ in names]),
        keypoints=np.array(list(map(to_crop, labels.keypoints[animals], matrices))),
        labelled=labels.labelled[animals],
        predicted=np.array(list(map(to_crop, predicted[animals], matrices))),
        oks=oks[animals],
    )
    write_arrays(file, examples._asdict())


def read_examples(file: Path) -> Examples:
    with read_arrays(file) as arrays:
        return Examples(*(arrays[name] for name in Examples._fields))
