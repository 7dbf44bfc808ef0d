"""All the scores that a set of predictions can have."""

from typing import Any

from datamodules.labels import Labels, Predictions
from lightning_modules.metrics.boxes import match_boxes
from lightning_modules.metrics.breakdown import keypoint_scores, pair_by_boxes, pair_up
from lightning_modules.metrics.distances import distance_scores
from lightning_modules.metrics.postures import posture_scores


def all_scores(labels: Labels, predictions: Predictions, postures: bool = False) -> dict[str, Any]:
    """COCO's where there are keypoints, and the pig paper's for a detector or for a skeleton with its constants."""
    posed = bool(len(labels.usable) and predictions.keypoints.shape[1])
    detector = predictions.boxes is not None
    matches = match_boxes(labels, predictions) if detector or labels.skeleton.k else None
    scores: dict[str, Any] = {}
    if posed:
        pairs = pair_by_boxes(labels, predictions, matches) if detector and matches else pair_up(labels, predictions)
        scores = keypoint_scores(labels, predictions, pairs)
    if matches:
        scores |= {"missed": int((~matches.found).sum()), "spurious": len(matches.spurious)}
        scores["count"] = len(matches.animals)
        if posed:
            scores = _merged(scores, distance_scores(labels, predictions, matches))
        if postures:
            scores = _merged(scores, posture_scores(labels, predictions, matches))
    return scores


def _merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    return first | {key: _merged(first[key], value) if key in first else value for key, value in second.items()}
