"""The baseline of `yolo-parity`: ultralytics' own trainer on a run's data and recipe, in a process of its own.

    python -m benchmarks.ultralytics_trainer RUN/config.yaml FOLDER

It leaves `val.json`, a COCO results file, and `seconds`, the time of its training from before the imports.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import yaml

from datamodules.dataset import Dataset, training_data
from datamodules.formats.coco_results import as_results
from datamodules.labels import Labels, Predictions
from experiments.config import resolve
from experiments.files import write_json, write_text


def write_yolo_dataset(dataset: Dataset, folder: Path) -> Path:
    for split in ("train", "val"):
        labels = dataset.split(split)
        classes = labels.class_index(dataset.classes)
        (folder / "images" / split).mkdir(parents=True)
        for index, animals in enumerate(labels.by_photo(labels.boxed)):
            photo = labels.photos[index]
            (folder / "images" / split / f"{index}{photo.path.suffix}").symlink_to(photo.path)
            size, boxes = np.array(photo.size), labels.boxes[animals]
            relative = np.c_[(boxes[:, :2] + boxes[:, 2:] / 2) / size, boxes[:, 2:] / size].clip(0, 1)
            points = np.dstack([(labels.keypoints[animals] / size).clip(0, 1), 2 * labels.labelled[animals]])
            rows = np.c_[classes[animals], relative, points.reshape(len(animals), 3 * points.shape[1])]
            write_text(folder / "labels" / split / f"{index}.txt", "".join(" ".join(map(str, r)) + "\n" for r in rows))
    content = {
        "path": str(folder),
        "train": "images/train",
        "val": "images/val",
        "names": dataset.classes,
        "kpt_shape": [len(dataset.skeleton.keypoints), 3],
        "flip_idx": dataset.skeleton.mirror,
    }
    write_text(folder / "data.yaml", yaml.safe_dump(content))
    return folder / "data.yaml"


def predictions_of(model: Any, labels: Labels, classes: list[str], size: int) -> Predictions:
    found = [
        model.predict(photo.path, imgsz=size, conf=0.01, verbose=False)[0].cpu().numpy() for photo in labels.photos
    ]
    rows = np.concatenate([result.boxes.data for result in found]).astype(float)
    shape = (-1, len(labels.skeleton.keypoints), 3)
    return Predictions(
        photo_index=np.repeat(np.arange(len(found)), list(map(len, found))),
        species_index=labels.species_of(classes)[rows[:, 5].astype(int)],
        keypoints=np.concatenate([result.keypoints.data.reshape(shape) for result in found]).astype(float),
        scores=rows[:, 4],
        boxes=np.c_[rows[:, :2], rows[:, 2:4] - rows[:, :2]],
    )


def main(config: str, folder: Path) -> None:
    settings = resolve([config], {})
    dataset = training_data(settings.data)
    data = write_yolo_dataset(dataset, folder)
    start = time.perf_counter()
    import torch

    threads = torch.get_num_threads()
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(folder))
    from ultralytics import YOLO

    # Left alone it would train on one core fewer than ours, and fetch a font.
    with (
        mock.patch("ultralytics.utils.torch_utils.NUM_THREADS", threads),
        mock.patch("ultralytics.data.utils.check_font"),
    ):
        model = YOLO(f"yolov8{settings.model.yolo}-pose.yaml")
        model.train(
            data=str(data),
            project=str(folder),
            epochs=settings.trainer.max_epochs,
            imgsz=settings.data.image_size,
            batch=settings.data.batch_size,
            nbs=max(settings.data.batch_size, settings.optim.accumulate_to),
            seed=settings.seed,
            pretrained=False,
            plots=False,
            # On a GPU its check of mixed precision downloads a model.
            device="cpu",
        )
    write_text(folder / "seconds", str(time.perf_counter() - start))
    val = dataset.split("val")
    write_json(
        folder / "val.json", as_results(predictions_of(model, val, dataset.classes, settings.data.image_size), val)
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
