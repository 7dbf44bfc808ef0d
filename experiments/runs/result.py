"""A trained run's predictions, picture and result."""

import platform
from collections import Counter
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from datamodules.dataset import Dataset
from datamodules.formats.coco_results import as_results
from datamodules.grouping import find_resampling_units
from experiments.files import write_json
from experiments.reports.frames import draw_frames
from experiments.reports.picture import draw_predictions
from experiments.runs.assembly import RunCLI
from experiments.runs.checkpoints import read_checkpoint
from experiments.runs.examples_file import write_examples
from experiments.runs.folder import FORMAT, SCORED_SPLITS, Result
from experiments.runs.identity import code_fingerprint
from experiments.runs.matches_file import write_matches
from experiments.runs.results_file import sigma_record
from experiments.runs.scoring import predict_split
from experiments.runs.suitability import absent_classes
from lightning_modules import hardware
from lightning_modules.cost import model_cost
from lightning_modules.heatmaps import HeatmapModule
from lightning_modules.metrics.average_precision import match
from lightning_modules.metrics.breakdown import mean_pose
from lightning_modules.metrics.postures import commonest_class
from lightning_modules.metrics.scores import all_scores
from lightning_modules.scored import ScoredModule

PACKAGES = (
    *("faunapose", "torch", "torchvision", "lightning", "open_clip_torch", "ultralytics-opencv-headless"),
    *("timm", "numpy", "opencv-python-headless", "albumentations"),
)


def write_result(cli: RunCLI, identity: str) -> None:
    write_json(cli.folder.result, {"format": FORMAT, **_score_best(cli), "identity": identity, **_provenance(cli)})


def _score_best(cli: RunCLI) -> Result:
    folder, dataset, settings = cli.folder, cli.dataset, cli.settings
    checkpoint = read_checkpoint(folder.best)
    module: ScoredModule = cli.model.loaded(checkpoint).to(cli.device)
    train, postures = dataset.split("train"), settings.model.task != "keypoints"
    scores: dict[str, Any] = {"metrics": {split: {} for split in SCORED_SPLITS}, "mean_pose": {}, "commonest_class": {}}
    image_units = find_resampling_units(dataset.splits, settings.data.split_by, dataset.stated_split_names)
    for split in (name for name in SCORED_SPLITS if name in dataset.splits):
        labels = dataset.split(split).listing(module.classes)
        predictions = predict_split(module, labels, settings.data)
        detector = predictions.boxes is not None
        write_json(folder.predictions(split), as_results(predictions, labels), indent=None)
        scores["metrics"][split] = all_scores(labels, predictions, postures)
        if "AP" in scores["metrics"][split]:
            write_matches(folder.matches(split), match(labels, predictions), image_units[split])
            scores["mean_pose"][split] = all_scores(labels, mean_pose(train, labels, detector))
        if not detector:
            write_examples(folder.examples(split), labels, predictions)
        if postures:
            scores["commonest_class"][split] = all_scores(labels, commonest_class(train, labels), postures)
        draw = draw_frames if detector else draw_predictions
        title = f"{dataset.title}, {split}, scale {settings.scale}"
        draw(folder.get_picture(split, settings.data.fold), labels, predictions, title)
    if isinstance(module, HeatmapModule):
        scores["cost"] = model_cost(module, cli.trainer.precision)
    return scores | {"best_epoch": checkpoint["global_step"] // cli.recorder.epoch_steps}


def _provenance(cli: RunCLI) -> Result:
    settings, dataset = cli.settings, cli.dataset
    return {
        "scale": settings.scale,
        "seed": settings.seed,
        "family": settings.model.family,
        **cli.model.record(),
        **({"started_from": earlier, "pretraining": "an earlier run"} if (earlier := cli.model.started_from) else {}),
        "data": data_record(dataset, absent_classes(settings.model, dataset)) | {"fold": settings.data.fold},
        "skeleton": asdict(dataset.skeleton),
        **sigma_record(dataset.skeleton),
        "steps": cli.trainer.global_step,
        # A run that was resumed under other code names both.
        "code": "+".join(dict.fromkeys([cli.folder.read_marker()["code"], code_fingerprint()])),
        "versions": {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}},
        "hardware": hardware.describe(cli.device),
        "processes": cli.trainer.world_size,
        "precision": cli.trainer.precision,
        "wall_seconds": round(cli.recorder.seconds, 1),
    }


def data_record(dataset: Dataset, absent: list[str]) -> dict[str, Any]:
    splits, classes = dataset.splits.items(), dataset.classes
    counts = {name: Counter(labels.class_index(classes)[labels.boxed].tolist()) for name, labels in splits}
    return {
        "name": dataset.name,
        "synthetic": dataset.synthetic,
        "format": dataset.splits["train"].format,
        "boxes_from": dataset.splits["train"].boxes_from,
        "fingerprint": dataset.fingerprint,
        "source_fingerprint": dataset.source_fingerprint,
        "splits": dataset.split_method,
        "split_fingerprints": {name: labels.fingerprint for name, labels in splits},
        "photos": {name: len(labels.photos) for name, labels in splits},
        "animals": {name: len(labels.boxed) for name, labels in splits},
        "keypoints": {name: int(labels.labelled[labels.boxed].sum()) for name, labels in splits},
        "classes": {name: {kind: found[at] for at, kind in enumerate(classes)} for name, found in counts.items()},
        "trained_images_left_out": dataset.excluded_counts,
        "absent_classes": absent,
        "notes": dataset.notes,
    }
