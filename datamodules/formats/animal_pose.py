"""The reader of Animal Pose in its authors' own form, which is COCO but for its images, boxes and a few names."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from datamodules.errors import require
from datamodules.formats.coco import is_coco, parse_coco
from datamodules.formats.records import Record, numbers, parse_each
from datamodules.labels import Labels
from datamodules.skeletons import Skeleton, load_skeleton

COCO_NAMES = {"left_ear": "left_ear_base", "right_ear": "right_ear_base", "tailbase": "tail_base"}


def is_animal_pose(content: Any) -> bool:
    return is_coco(content) and isinstance(content.get("images"), dict)


def parse_animal_pose(file: Path, content: Record, skeleton: Skeleton | None) -> Labels:
    """The keypoints stay in the file's order, which is that of any results file made from it."""
    require(
        all(isinstance(content.get(key), list) for key in ("annotations", "categories")),
        f"{file}: not Animal Pose's label file, which has the lists annotations and categories.",
    )
    target = skeleton or load_skeleton("animal_pose")

    def category(record: Record) -> Record:
        names = [COCO_NAMES.get(name, name) for name in map(str, record.get("keypoints") or [])]
        return record | {"keypoints": names} if target.has_keypoints(names) else record

    problems: list[str] = []
    coco = {
        "images": [{"id": _id(key), "file_name": name} for key, name in content["images"].items()],
        "categories": parse_each(file, "category", content["categories"], category, problems),
        "annotations": parse_each(file, "annotation", content["annotations"], _annotation, problems),
    }
    labels = parse_coco(file, content | coco, skeleton)
    return replace(labels, format="animal-pose", problems=(*problems, *labels.problems))


def _id(key: str) -> int | str:
    """JSON's keys are text, while the annotations and other tools' results have numbers."""
    return int(key) if re.fullmatch(r"0|[1-9][0-9]{0,17}", key) else key


def _annotation(record: Record) -> Record:
    left, top, right, bottom = numbers(record, "bbox", 4).tolist()
    require(left < right and top < bottom, f"bbox is {record['bbox']}. Give left, top, right and bottom.")
    return record | {"bbox": [left, top, right - left, bottom - top]}
