"""Scoring a trained model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from datamodules.dataset import Dataset, describe_exclusion, exclude_trained_images, read_dataset, with_splits
from datamodules.errors import UserError, require
from datamodules.labels import Labels, Predictions
from datamodules.loading import scoring_loader
from datamodules.settings import SPLIT_VERSION, DataSettings
from datamodules.skeletons import load_skeleton, skeleton_for
from datamodules.stated_splits import UNSPLIT, is_whole_split
from experiments.config import absolute_paths
from experiments.runs.membership import read_membership
from experiments.runs.results_file import Evaluation
from experiments.runs.trained import TrainedRun, load_run
from lightning_modules.scored import ScoredModule


@torch.inference_mode()
def predict_split(module: ScoredModule, labels: Labels, settings: DataSettings) -> Predictions:
    """In fp32 whatever the hardware, so that a checkpoint has the same scores everywhere."""
    samples = module.samples(labels, settings)
    batches = tqdm(scoring_loader(samples, settings, module.device), "Scoring", leave=False, disable=None)
    # cuDNN would round a convolution's inputs to TF32.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return module.assemble(samples, map(module.decode, batches))


def select_split(run: TrainedRun, root: str | None, split: str | None) -> tuple[Dataset, str]:
    """Return the run's own data or that at `root`, without the run's training images, and the split to score."""
    data_settings = replace(run.settings.data, root=root, split_version=SPLIT_VERSION) if root else run.settings.data
    source_dataset = read_dataset(data_settings, run.module.skeleton)
    record = run.result["data"]
    is_own_data = source_dataset.fingerprint == record["source_fingerprint"]
    if not (is_own_data or root):
        name = data_settings.root or source_dataset.name
        raise UserError(f"{name} has changed since the run. Restore it, or evaluate with --data.root.")
    if is_own_data:
        data_settings = replace(run.settings.data, root=data_settings.root)
        split = split or data_settings.reported_split
        dataset = with_splits(source_dataset, data_settings)
        if dataset.fingerprint == record["fingerprint"] and not run.settings.model.start_from:
            return dataset, split
    else:
        data_settings = replace(data_settings, train_species=None, test_species=None, per_species=None)
        split = split or (UNSPLIT if UNSPLIT in source_dataset.splits else "val")
        if UNSPLIT in source_dataset.splits and is_whole_split(source_dataset.splits[UNSPLIT], split):
            source_dataset = replace(source_dataset, splits={split: source_dataset.splits[UNSPLIT]})
    membership = read_membership(run.folder.best, data_settings.root)
    dataset = (
        source_dataset
        if split in source_dataset.splits and not is_own_data
        else with_splits(source_dataset, data_settings, membership)
    )
    if membership and split != "train":
        dataset = exclude_trained_images(dataset, membership, [split])
    return dataset, split


def evaluate_run(
    path: Path, root: str | None, split: str | None, skeleton: str | None, detector: str | None, device: str = "auto"
) -> Evaluation:
    """A finished run's predictions for a split of its own data, or of the data at `root`."""
    run, finder = load_run(path, device), load_run(Path(detector), device) if detector else None
    settings, module = run.settings, run.module
    root = absolute_paths({"data.root": root})["data.root"]
    dataset, split = select_split(run, root, split)
    if finder and split != "train" and (membership := read_membership(finder.folder.best, root or settings.data.root)):
        dataset = exclude_trained_images(dataset, membership, [split])
    labels = dataset.split(split, settings.model.needs_keypoints)
    # A keypoint model's animals have the detector's classes, which do not matter where the labels have one.
    borrowed = finder and not module.classes and len(labels.classes) > 1
    labels = _with_classes(labels, finder.module.classes if finder and borrowed else module.classes)
    if skeleton:
        labels = replace(labels, skeleton=skeleton_for(labels.skeleton.keypoints, chosen=load_skeleton(skeleton)))
    print(
        f"Scale {settings.scale}, data: {dataset.title}, {split} ({len(labels.boxed)} animals)", *labels.notes, sep="\n"
    )
    context: dict[str, Any] = {
        "split": split,
        "scale": settings.scale,
        "data": dataset.name,
        "boxes_from": labels.boxes_from,
    }
    excluded_count = dataset.excluded_counts.get(split, 0)
    context |= {"images": len(labels.photos), "trained_images_left_out": excluded_count}
    if excluded_count:
        print(describe_exclusion(split, excluded_count))
    if finder:
        from experiments.inference.detected import predict_detected

        predictions, context["boxes_from"] = predict_detected(run, finder, labels), "detector"
        print(f"Boxes from the detector {finder.title}")
    else:
        predictions = predict_split(module, labels, settings.data)
    return Evaluation(labels, predictions, settings.model.task != "keypoints", context)


def _with_classes(labels: Labels, classes: list[str]) -> Labels:
    """The labels as a model with these classes sees them. To a model with one, all animals are of it."""
    if len(classes) == 1 and labels.classes != classes:
        return labels.as_one_class(classes[0])
    unknown = [name for name in labels.classes if classes and name not in classes]
    require(
        unknown != labels.classes,
        f"{labels.file}: its categories ({', '.join(unknown)}) are not the model's, {', '.join(classes)}. Rename them.",
    )
    notes = tuple(f"The model has no class {name}, so those animals count as wrong." for name in unknown)
    return replace(labels.listing(classes), notes=labels.notes + notes)
