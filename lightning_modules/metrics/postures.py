"""Posture scores, and the trivial answer to hold them against."""

from statistics import fmean
from typing import Any

import numpy as np

from datamodules.labels import Array, Labels, Predictions
from lightning_modules.metrics.boxes import BoxMatches, percent


def posture_scores(labels: Labels, predictions: Predictions, matches: BoxMatches) -> dict[str, Any]:
    """A missed animal is wrong; `matched_only` leaves those out. Mean recall is over the classes that have animals."""
    names = [species.name for species in labels.species]
    given = predictions.species_index[matches.predictions[matches.found]]
    used = {names[index] for index in np.union1d(labels.species_index[matches.animals], given)}
    classes = [name for name in dict.fromkeys(names) if name in used]
    truth = labels.class_index(classes)[matches.animals]
    places = np.array([classes.index(name) if name in used else -1 for name in names])
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (truth[matches.found], places[given]), 1)
    right, counts, matched = confusion.diagonal(), np.bincount(truth, minlength=len(classes)), confusion.sum(axis=1)
    return {
        **_summary(right, counts),
        "matched_only": _summary(right, matched),
        "per_class": {
            name: {"recall": percent(right[at], counts[at]), "count": int(counts[at]), "missed": int(missed)}
            for at, (name, missed) in enumerate(zip(classes, counts - matched, strict=True))
        },
        "confusion": {
            name: dict(zip(classes, row, strict=True)) for name, row in zip(classes, confusion.tolist(), strict=True)
        },
    }


def _summary(right: Array, counts: Array) -> dict[str, float | None]:
    recalls = [recall for recall in map(percent, right, counts) if recall is not None]
    return {"accuracy": percent(right.sum(), counts.sum()), "mean_recall": fmean(recalls) if recalls else None}


def classified(labels: Labels, species_index: Array) -> Predictions:
    """These classes for the labelled boxes, whose own score is 1."""
    animals = labels.boxed
    nothing, ones = np.empty((len(animals), 0, 3)), np.ones(len(animals))
    return Predictions(labels.photo_index[animals], species_index, nothing, ones, labels.boxes[animals])


def commonest_class(train: Labels, labels: Labels) -> Predictions:
    """The guess that every animal of `labels` is of the commonest class of `train`, which `labels` must list."""
    name = train.classes[np.bincount(train.class_index(train.classes)[train.boxed]).argmax()]
    return classified(labels, labels.species_of([name]).repeat(len(labels.boxed)))
