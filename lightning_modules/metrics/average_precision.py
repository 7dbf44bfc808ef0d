"""COCO's keypoint AP and AR. They equal pycocotools' for up to 20 instances of a category in an image."""

from dataclasses import dataclass

import numpy as np

from datamodules.labels import Array, Labels, Predictions
from lightning_modules.metrics.oks import oks_matrix, rows_by_photo_and_species

Scores = dict[str, float | None]
THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
AREA_RANGES = np.array([[0, 1e10], [32**2, 96**2], [96**2, 1e10]])
"""All, medium and large animals."""
COCO_MAX_PREDICTIONS = 20
PREDICTIONS_PER_INSTANCE = 5


@dataclass(frozen=True)
class Matches:
    """One species' D predictions, best first, against its G animals, for A area ranges and T thresholds.

    Attributes:
        hits: (A, T, D) true positives.
        false_alarms: (A, T, D). A prediction that is neither is ignored.
        photos: (D,) each prediction's photo.
        counted: (A, G) the animals that are to be found.
        animal_photos: (G,).
    """

    hits: Array
    false_alarms: Array
    photos: Array
    counted: Array
    animal_photos: Array


def compute_prediction_limit(labels: Labels) -> int:
    """Return how many predictions of one image and category count: COCO's 20, unless an image has more instances."""
    keys = (labels.photo_index * len(labels.species) + labels.species_index)[~labels.crowd]
    instance_count = int(np.unique(keys, return_counts=True)[1].max(initial=0))
    return COCO_MAX_PREDICTIONS if instance_count <= COCO_MAX_PREDICTIONS else PREDICTIONS_PER_INSTANCE * instance_count


def match(labels: Labels, predictions: Predictions) -> dict[int, Matches]:
    """The matches of each species that has an animal to find, by its index."""
    predictions = predictions.select(np.lexsort((_id_order(labels)[predictions.photo_index], -predictions.scores)))
    counted = _in_ranges(labels.areas) & labels.labelled.any(axis=1) & ~labels.crowd
    sized = _in_ranges(np.ptp(predictions.keypoints[..., :2], axis=1).prod(axis=1))
    hits = np.zeros((len(AREA_RANGES), len(THRESHOLDS), len(predictions.scores)), dtype=bool)
    false_alarms = np.zeros_like(hits)
    labelled_rows = rows_by_photo_and_species(labels)
    limit = compute_prediction_limit(labels)
    for key, all_rows in rows_by_photo_and_species(predictions).items():
        rows, animals = all_rows[:limit], np.array(labelled_rows[key], dtype=int)
        oks = oks_matrix(predictions.keypoints[rows, :, :2], labels, animals)
        hits[..., rows], matched = _match_greedily(oks, counted[:, animals], labels.crowd[animals])
        false_alarms[..., rows] = ~matched & sized[:, None, rows]
    by_species = {}
    for species in np.unique(labels.species_index[counted[0]]).tolist():
        predicted, present = predictions.species_index == species, labels.species_index == species
        by_species[species] = Matches(
            hits[..., predicted],
            false_alarms[..., predicted],
            predictions.photo_index[predicted],
            counted[:, present],
            labels.photo_index[present],
        )
    return by_species


def summarise(species: list[Matches]) -> Scores:
    """Percentages, averaged over the species, and None where no animal counts."""
    precisions, recalls = np.full((2, len(species), len(AREA_RANGES), len(THRESHOLDS)), np.nan)
    for index, matches in enumerate(species):
        for area, total in enumerate(matches.counted.sum(axis=1)):
            if total:
                precisions[index, area] = average_precision(matches.hits[area], matches.false_alarms[area], total)
                recalls[index, area] = matches.hits[area].sum(axis=-1) / total
    parts = {
        "AP": precisions[:, 0],
        "AP50": precisions[:, 0, 0],
        "AP75": precisions[:, 0, 5],
        "APM": precisions[:, 1],
        "APL": precisions[:, 2],
        "AR": recalls[:, 0],
    }
    return {name: None if np.isnan(part).all() else 100 * float(np.nanmean(part)) for name, part in parts.items()}


def coco_scores(labels: Labels, predictions: Predictions) -> Scores:
    return summarise(list(match(labels, predictions).values()))


def average_precision(hits: Array, false_alarms: Array, total: Array) -> Array:
    """(...) mean precisions at the 101 recalls, from (..., D) counts, best first, and the (...) animals to find."""
    found = hits.cumsum(axis=-1)
    precision = found / (found + false_alarms.cumsum(axis=-1)).clip(1)
    envelope = np.maximum.accumulate(precision[..., ::-1], axis=-1)[..., ::-1]
    reached = np.searchsorted(RECALLS, found / total[..., None], side="right")
    return (envelope * np.diff(reached, prepend=0)).sum(axis=-1) / len(RECALLS)


def _id_order(labels: Labels) -> Array:
    """Each photo's rank by id, which is how pycocotools breaks ties between scores."""
    ids = [(isinstance(photo.id, str), photo.id) for photo in labels.photos]
    return np.argsort(sorted(range(len(ids)), key=ids.__getitem__))


def _in_ranges(areas: Array) -> Array:
    return (areas >= AREA_RANGES[:, :1]) & (areas <= AREA_RANGES[:, 1:])


def _match_greedily(oks: Array, counted: Array, crowd: Array) -> tuple[Array, Array]:
    """(A, T, D) which predictions take a counted animal, and which take any. A crowd can be taken again."""
    hits, matched = np.zeros((2, len(AREA_RANGES), len(THRESHOLDS), len(oks)), dtype=bool)
    free = np.ones((*hits.shape[:2], len(crowd)), dtype=bool)
    for row, similarities in enumerate(oks if len(crowd) else []):
        near = free & (similarities >= THRESHOLDS[:, None])
        preferred = near & counted[:, None]
        hits[..., row], matched[..., row] = preferred.any(axis=-1), near.any(axis=-1)
        choices = np.where(hits[..., row, None], preferred, near)
        # Of equally near animals, pycocotools takes the last.
        best = len(crowd) - 1 - (choices * similarities)[..., ::-1].argmax(axis=-1)
        free &= ~(choices & (np.arange(len(crowd)) == best[..., None])) | crowd
    return hits, matched
