"""Scoring a COCO results file. It needs neither photos nor torch."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from datamodules.errors import UserError, refuse, require
from datamodules.files import read_json
from datamodules.formats.coco_results import read_results
from datamodules.formats.label_files import parse_labels
from datamodules.labels import Labels, Predictions
from datamodules.skeletons import Skeleton, load_skeleton
from datamodules.stated_splits import UNSPLIT, is_whole_split, separate_stated_splits
from experiments.files import write_new
from experiments.inference.outputs import COCO, SUMMARY
from lightning_modules.metrics.distances import calibrated
from lightning_modules.metrics.scores import all_scores


def sigma_record(skeleton: Skeleton) -> dict[str, Any]:
    """The sigmas that scores were computed with, and whose they are."""
    return {"sigmas": list(skeleton.oks_sigmas), "sigmas_from": skeleton.name if skeleton.sigmas else "default"}


@dataclass(frozen=True)
class Evaluation:
    """Predictions beside their labels. `context` says where both are from."""

    labels: Labels
    predictions: Predictions
    postures: bool
    context: dict[str, Any]

    def scores(self) -> dict[str, Any]:
        scores = all_scores(self.labels, self.predictions, self.postures) | self.context
        return (
            scores
            | {"synthetic": self.labels.synthetic}
            | (sigma_record(self.labels.skeleton) if "AP" in scores else {})
        )

    def calibrate(self, file: Path) -> None:
        require(self.predictions.keypoints.shape[1], "--calibrate needs keypoints, and these predictions have none.")
        write_new(file, calibrated(self.labels, self.predictions).as_yaml())
        print(f"Wrote {file}. Pass it as --skeleton to every model that you compare.")


def evaluate_file(annotations: Path, results: Path, skeleton: str | None, split: str | None) -> Evaluation:
    """`split` chooses among those of a file whose images name their own."""
    labels = parse_labels(annotations, read_json(annotations), load_skeleton(skeleton) if skeleton else None)
    refuse(labels.problems)
    require(len(labels.boxed), f"{annotations}: it has no animal to score against.")
    notes = list(labels.notes)
    predictions = read_results(results, labels, _read_category_ids(results), notes)
    splits = separate_stated_splits(labels)
    split = split or ("val" if "val" in splits else UNSPLIT)
    if split != UNSPLIT and not (UNSPLIT in splits and is_whole_split(labels, split)):
        require(split in splits, f"{annotations}: its images name no {split} split.")
        labels, predictions = splits[split], _select_predictions(predictions, labels, splits[split], split)
    print(f"Data: {annotations}{' (synthetic)' * labels.synthetic}, {split}", *notes, sep="\n")
    require(
        len(labels.usable) or not (predictions.boxes is None and predictions.keypoints.size),
        f"{annotations}: it has no animal with a labelled keypoint to score against.",
    )
    categories = np.union1d(labels.species_index[labels.boxed], predictions.species_index)
    postures = len(categories) > 1 or not (len(labels.usable) and predictions.keypoints.shape[1])
    return Evaluation(labels, predictions, postures, {"data": str(annotations), "split": split})


def _read_category_ids(results: Path) -> dict[str, int] | None:
    """Return the ids that `predict` gave its model's classes, from the summary beside its results."""
    with suppress(UserError, KeyError, TypeError):
        summary = read_json(results.with_name(SUMMARY))
        if results.name == COCO and not summary["boxes"]:
            return summary["categories"]
    return None


def _select_predictions(predictions: Predictions, labels: Labels, split_labels: Labels, split: str) -> Predictions:
    """Return the predictions on the images of `split_labels`, which are a part of `labels`."""
    if not len(split_labels.boxed):
        raise UserError(f"{labels.file}: its {split} split has no animal to score against.")
    index_by_id = {image.id: index for index, image in enumerate(split_labels.photos)}
    image_index = np.array([index_by_id.get(image.id, -1) for image in labels.photos])[predictions.photo_index]
    if len(image_index) and (image_index < 0).all():
        raise UserError(f"{labels.file}: no prediction is for an image of its {split} split. Name theirs with --split.")
    return replace(predictions, photo_index=image_index).select(image_index >= 0)
