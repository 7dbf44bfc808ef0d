"""Which label files a folder holds, and in which format."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from datamodules.errors import UserError, require
from datamodules.files import read_json, read_yaml
from datamodules.formats.coco import is_coco
from datamodules.formats.deeplabcut import is_deeplabcut, read_deeplabcut
from datamodules.formats.label_files import parse_labels
from datamodules.formats.sleap import read_sleap
from datamodules.formats.yolo import is_yolo, read_yolo
from datamodules.labels import Labels
from datamodules.paths import entries, on_disk
from datamodules.skeletons import Skeleton

KINDS = {".json": "COCO", ".yaml": "YOLO", ".yml": "YOLO", ".csv": "DeepLabCut", ".tsv": "DeepLabCut", ".slp": "SLEAP"}
TOOL_OUTPUT = ("models", "outputs", "predictions", "results", "videos", "wandb")
"""Folders in which tools keep copies of labels, or predictions that look like them."""


@dataclass(frozen=True)
class Source:
    """A label file, or a DeepLabCut project, and how to read it."""

    path: Path
    kind: str
    read: Callable[[Skeleton | None], Labels]
    notes: tuple[str, ...] = ()


def find_sources(root: Path, split_number: int) -> list[Source]:
    """All that lies in `root` or up to two folders down."""
    require(root.exists(), f"{root}: no such folder or file. Check the path.")
    if root.is_dir():
        sources = list(_sources_in(root, split_number, depth=2))
    elif root.name == "config.yaml" and (project := _project(root.parent)):
        sources = [project]
    else:
        sources = [_source(root, named=True) or Source(root, "COCO", partial(_read_json_labels, root))]
    require(
        sources,
        f"{root}: no labels in it or its subfolders. Those are COCO's .json, YOLO's data.yaml, DeepLabCut's .csv or "
        "SLEAP's .slp. Check the path, and data.split_number.",
    )
    return sources


def _sources_in(folder: Path, split_number: int, depth: int) -> Iterator[Source]:
    listed = entries(folder)
    files = [path for path in listed if path.suffix.lower() in KINDS and path.is_file()]
    own = [source for file in files if _wanted(file, files, split_number) and (source := _source(file))]
    if project := _project(folder):
        # Lightning Pose's one file is made from those of a project's videos.
        covered = any(source.kind == "DeepLabCut" for source in own)
        note = "The label files in labeled-data are passed over for the one beside it. To use them, name labeled-data."
        own = [replace(source, notes=(note,)) for source in own] if covered else [*own, project]
    yield from own
    if folder.name.lower() != "labeled-data":
        for path in listed if depth else ():
            if path.name.lower() not in (*TOOL_OUTPUT, "labeled-data") and path.is_dir():
                yield from _sources_in(path, split_number, depth - 1)


def _wanted(file: Path, beside: list[Path], split_number: int) -> bool:
    number = re.search(r"split(\d+)", file.stem)
    # Animal Pose comes with train and val once more, as one file.
    parts = (file.with_name(file.name.replace("trainval", part)) for part in ("train", "val"))
    repeated = "trainval" in file.name and all(part in beside for part in parts)
    return not repeated and (not number or int(number[1]) == split_number)


def _source(file: Path, named: bool = False) -> Source | None:
    """None for a file that holds something else. One that the user `named` is always read, to say what it lacks."""
    kind = KINDS.get(file.suffix.lower(), "")
    read: Callable[[Skeleton | None], Labels] | None = None
    try:
        if kind == "SLEAP":
            read = partial(read_sleap, file)
        elif kind == "DeepLabCut" and (named or is_deeplabcut(file)):
            read = partial(read_deeplabcut, file, [file])
        elif kind == "YOLO" and (is_yolo(content := read_yaml(file)) or named):
            read = partial(read_yolo, file, content)
        elif kind == "COCO" and not named and is_coco(content := read_json(file)):
            read = partial(parse_labels, file, content)
    except UserError as error:
        # Other tools' YAML files may have tags that a safe loader refuses.
        if kind == "COCO" or named or file.stem.lower().startswith("data"):
            read = partial(_fail, error)
    return Source(file, kind, read) if read else None


def _read_json_labels(file: Path, skeleton: Skeleton | None) -> Labels:
    return parse_labels(file, read_json(file), skeleton)


def _fail(error: UserError, _skeleton: Skeleton | None) -> Labels:
    raise error


def _project(folder: Path) -> Source | None:
    """The folder may be a DeepLabCut project's, or its labeled-data."""
    videos = folder if folder.name.lower() == "labeled-data" else on_disk(folder / "labeled-data")
    files = [file for video in (videos, *entries(videos)) for file in entries(video)]
    labels = [file for file in files if file.name.lower().startswith("collecteddata")]
    sheets = [file for file in labels if file.suffix.lower() == ".csv"]
    # The reader says that it cannot read these.
    sheets += [f for f in labels if f.suffix.lower() == ".h5" and not on_disk(f.with_suffix(".csv")).exists()]
    return Source(folder, "DeepLabCut", partial(read_deeplabcut, folder, sheets)) if sheets else None
