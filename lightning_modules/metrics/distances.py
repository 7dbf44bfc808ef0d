"""The pig paper's keypoint scores, PDJ, PCK and OKS, and the fitting of OKS's constants."""

from dataclasses import replace
from typing import Any

import numpy as np

from datamodules.errors import refuse
from datamodules.labels import AREA_SOURCES, Array, Labels, Predictions
from datamodules.skeletons import Skeleton
from lightning_modules.metrics.boxes import BoxMatches, match_boxes, percent

PDJ_SHARE = 0.05
PCK_SHARE = 0.5


def distances(labels: Labels, predictions: Predictions, matches: BoxMatches) -> Array:
    """(G, K) from each predicted keypoint to its label. A missed animal's are infinite."""
    found = matches.found
    lengths = np.full(labels.labelled[matches.animals].shape, np.inf)
    if found.any():
        offsets = predictions.keypoints[matches.predictions[found], :, :2] - labels.keypoints[matches.animals[found]]
        lengths[found] = np.linalg.norm(offsets, axis=-1)
    return lengths


def distance_scores(labels: Labels, predictions: Predictions, matches: BoxMatches) -> dict[str, Any]:
    """Each score pools the labelled keypoints, with a missed animal's as wrong. `matched_only` leaves those out."""
    skeleton, animals = labels.skeleton, matches.animals
    lengths, labelled = distances(labels, predictions, matches), labels.labelled[animals]
    diagonals = np.linalg.norm(labels.boxes[animals, 2:], axis=1, keepdims=True)
    measurable: Any = np.zeros((len(animals), 1), bool)
    references = np.zeros((len(animals), 1))
    if ends := list(skeleton.pck_reference):
        measurable = labelled[:, ends].all(axis=1, keepdims=True)
        references = np.linalg.norm(np.diff(labels.keypoints[animals][:, ends], axis=1), axis=-1)
    terms = {
        "PDJ": (lengths < PDJ_SHARE * diagonals, labelled),
        "PCK": (lengths < PCK_SHARE * references, labelled & measurable),
    }
    for name, k in skeleton.k.items():
        terms[f"OKS_{name}"] = np.exp(-(lengths**2) / (2 * labels.body_areas[animals, None] * np.square(k))), labelled

    def pooled(part: Any) -> dict[str, float | None]:
        return {name: percent((v * counts)[part].sum(), counts[part].sum()) for name, (v, counts) in terms.items()}

    posed = labelled.any(axis=1)
    sources = np.bincount(labels.body_area_sources[animals[posed]], minlength=len(AREA_SOURCES)).tolist()
    return {
        **pooled(...),
        "matched_only": pooled(matches.found),
        "per_keypoint": {name: pooled((..., index)) for index, name in enumerate(skeleton.keypoints)},
        "left_out_of_PCK": int((posed & ~measurable[:, 0]).sum()),
        "areas_from": {source: count for source, count in zip(AREA_SOURCES, sources, strict=True) if count},
    }


def calibrated(labels: Labels, predictions: Predictions) -> Skeleton:
    """The skeleton with k = 2·√E[d²/A] over the matched animals, as the set "calibrated" and, halved, as its sigmas."""
    matches = match_boxes(labels, predictions)
    animals, rows = matches.pairs
    # A second labelling leaves keypoints out too.
    both = labels.labelled[animals] & (predictions.keypoints[rows, :, 2] != 0)
    squares = distances(labels, predictions, matches)[matches.found] ** 2 / labels.body_areas[animals, None]
    k = (2 * np.sqrt((squares * both).sum(axis=0) / both.sum(axis=0).clip(1))).round(4)
    skeleton = labels.skeleton
    refuse(
        [
            f"{labels.file}: k cannot be fitted for {name}: "
            + ("its two positions never differ." if count else "no matched animal has it on both sides.")
            for name, value, count in zip(skeleton.keypoints, k, both.sum(axis=0), strict=True)
            if not value
        ]
    )
    return replace(skeleton, sigmas=tuple((k / 2).tolist()), k=skeleton.k | {"calibrated": tuple(k.tolist())})
