"""A top-down model's predictions for a split, in the boxes that a detector finds."""

from pathlib import Path

import numpy as np

from datamodules.errors import refuse
from datamodules.labels import Labels, Predictions
from experiments.inference.chain import build_chain
from experiments.inference.images import Photos
from experiments.inference.job import Job
from experiments.inference.options import Options
from experiments.inference.predictor import Predictor
from experiments.runs.trained import TrainedRun
from lightning_modules.networks.yolo_reading import WEAK_SCORE


def predict_detected(run: TrainedRun, detector: TrainedRun, labels: Labels) -> Predictions:
    """Weak boxes count too, as AP ranks them by their scores. The labels list the classes of the results."""
    predictor, options = Predictor(run, detector), Options(threshold=WEAK_SCORE, engine="torch")
    source = Photos(labels.photos, Path(), options)
    chain = build_chain(predictor.model, predictor.detector, None, source, options)
    found = list(Job(source, chain, options, None, {}).run())
    refuse(source.problems)
    classes, keypoints, scores, boxes = (
        np.concatenate([getattr(poses, name) for poses in found])
        for name in ("classes", "keypoints", "scores", "boxes")
    )
    if run.module.classes:
        # A classifier's scores are of postures alone, not of the detector's keypoints.
        keypoints = keypoints[:, :0]
    photo_index = np.repeat(np.arange(len(found)), [poses.count for poses in found])
    named = run.module.classes or len(labels.classes) > 1
    species_index = labels.species_of(classes.tolist() if named else labels.classes * len(classes))
    return Predictions(photo_index, species_index, keypoints, scores, boxes)
