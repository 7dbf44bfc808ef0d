"""A JSON label file, in whichever form it has."""

from pathlib import Path
from typing import Any

from datamodules.formats.animal_pose import is_animal_pose, parse_animal_pose
from datamodules.formats.coco import is_coco, parse_coco
from datamodules.formats.label_studio import is_label_studio, joined
from datamodules.labels import Labels
from datamodules.skeletons import Skeleton


def parse_labels(file: Path, content: Any, skeleton: Skeleton | None) -> Labels:
    if is_animal_pose(content):
        return parse_animal_pose(file, content, skeleton)
    return parse_coco(file, joined(content) if is_coco(content) and is_label_studio(content) else content, skeleton)
