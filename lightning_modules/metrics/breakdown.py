"""Scores per keypoint and per species, and the trivial answer to hold them against."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from datamodules.labels import Array, Labels, Predictions
from lightning_modules.metrics.average_precision import Scores, match, summarise
from lightning_modules.metrics.boxes import BoxMatches
from lightning_modules.metrics.oks import keypoint_similarity, oks_matrix, rows_by_photo_and_species
from lightning_modules.metrics.postures import classified
from lightning_modules.metrics.ranking import rank_and_suppress


@dataclass(frozen=True)
class Pairs:
    """Labelled animals and the predictions assigned to them, as (P,) rows of each, with their (P,) OKS."""

    animals: Array
    predictions: Array
    oks: Array


def pair_up(labels: Labels, predictions: Predictions) -> Pairs:
    """Assign one to one for the most OKS. There is no threshold, so bad predictions count in the errors too."""
    usable = set(labels.usable.tolist())
    labelled_rows = rows_by_photo_and_species(labels)
    found = []
    for key, rows in rows_by_photo_and_species(predictions).items():
        animals = np.array([animal for animal in labelled_rows[key] if animal in usable], dtype=int)
        oks = oks_matrix(predictions.keypoints[rows, :, :2], labels, animals)
        found += [(animals[g], rows[d], oks[d, g]) for d, g in zip(*linear_sum_assignment(-oks), strict=True)]
    table = np.array(found).reshape(-1, 3)
    return Pairs(table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2])


def pair_by_boxes(labels: Labels, predictions: Predictions, matches: BoxMatches) -> Pairs:
    """The pairs of a detector. Among its many weak candidates, the one with the most OKS would flatter it."""
    posed = matches.found & labels.labelled[matches.animals].any(axis=1)
    animals, rows = matches.animals[posed], matches.predictions[posed]
    offsets = predictions.keypoints[rows, :, :2] - labels.keypoints[animals]
    similarity = keypoint_similarity(offsets, labels.areas[animals], labels.skeleton.oks_sigmas)
    return Pairs(animals, rows, similarity.mean(axis=1, where=labels.labelled[animals]))


def per_keypoint(labels: Labels, predictions: Predictions, pairs: Pairs) -> dict[str, Scores]:
    """Mean OKS in percent and the error in the photo's pixels, over the labelled keypoints of paired animals."""
    offsets = predictions.keypoints[pairs.predictions, :, :2] - labels.keypoints[pairs.animals]
    similarity = keypoint_similarity(offsets, labels.areas[pairs.animals], labels.skeleton.oks_sigmas)
    scores: dict[str, Scores] = {}
    for index, name in enumerate(labels.skeleton.keypoints):
        rows = labels.labelled[pairs.animals, index]
        errors = np.linalg.norm(offsets[rows, index], axis=-1)
        scores[name] = {
            "OKS": 100 * float(similarity[rows, index].mean()) if rows.any() else None,
            "mean_px": float(errors.mean()) if rows.any() else None,
            "median_px": float(np.median(errors)) if rows.any() else None,
            "count": int(rows.sum()),
        }
    return scores


def keypoint_scores(labels: Labels, predictions: Predictions, pairs: Pairs) -> dict[str, Any]:
    """The COCO scores, with `per_species` and `per_keypoint` beside them."""
    matches = match(labels, predictions)
    per_species = {}
    for index, found in matches.items():
        species = labels.species[index]
        name = f"{species.name} ({species.id})" if species.name in per_species else species.name
        per_species[name] = summarise([found]) | {"count": int(found.counted[0].sum())}
    return {
        **summarise(list(matches.values())),
        "per_species": per_species,
        "per_keypoint": per_keypoint(labels, predictions, pairs),
    }


def mean_pose(train: Labels, labels: Labels, detector: bool = False) -> Predictions:
    """The guess that each keypoint of `labels` lies at its mean place in the box over `train`.

    Args:
        detector: Make it a detector's predictions, which find every labelled box.
    """
    known, given = (side.boxes if detector else side.crop_boxes(1) for side in (train, labels))
    boxes, labelled = known[train.usable, None], train.labelled[train.usable, :, None]
    from_centre = (train.keypoints[train.usable] - boxes[..., :2]) / boxes[..., 2:] - 0.5
    place = 0.5 + (from_centre * labelled).sum(axis=0) / labelled.sum(axis=0).clip(1)
    animals = labels.boxed if detector else labels.usable
    boxes = given[animals]
    points = boxes[:, None, :2] + place * boxes[:, None, 2:]
    keypoints = np.dstack([points, np.ones(points.shape[:2])])
    if not detector:
        return rank_and_suppress(labels, animals, keypoints)
    return replace(classified(labels, labels.species_index[animals]), keypoints=keypoints)
