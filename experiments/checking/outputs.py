"""The files that `experiments.dataset` writes. None takes the place of a file of the user's."""

import json
from pathlib import Path

from PIL import Image

from datamodules.errors import require
from datamodules.formats.coco_writer import as_coco
from experiments.checking.survey import Survey
from experiments.files import write_bytes, write_new

MARK = {"Software": "faunapose preview"}


def write_coco(file: Path, found: Survey) -> str:
    write_new(file, json.dumps(as_coco(found.splits, file.parent), allow_nan=False) + "\n")
    return str(file)


def write_skeleton(file: Path, found: Survey) -> str:
    require(found.skeleton.keypoints, f"{found.root} has no keypoints, so no skeleton to write.")
    write_new(file, found.skeleton.as_yaml(template=True))
    return str(file)


def write_preview(file: Path, found: Survey) -> str:
    from experiments.checking.contact_sheet import contact_sheet

    require(file.suffix.lower() == ".png", f"--preview writes a PNG file: end {file} with .png.")
    require(not file.exists() or _is_preview(file), f"{file} exists and is no earlier preview. Choose another name.")
    write_bytes(file, contact_sheet(found, MARK))
    return str(file)


def _is_preview(file: Path) -> bool:
    try:
        with Image.open(file) as image:
            return MARK.items() <= image.info.items()
    except OSError:
        return False
