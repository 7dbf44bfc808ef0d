"""The reader of YOLO data sets: a YAML file, and a text file of animals for each photo."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from datamodules.errors import UserError, require
from datamodules.files import read_text
from datamodules.formats.animals import Row, animal_row, build_labels
from datamodules.formats.records import Record
from datamodules.labels import Labels, Photo, Species
from datamodules.paths import PHOTO_SUFFIXES, files_under, moved, on_disk
from datamodules.photo_checks import check_photos
from datamodules.skeletons import NO_KEYPOINTS, Skeleton, numbered, skeleton_for

SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
MAX_SHARE = 2
"""Coordinates are shares of the photo's size. Tools let them stray past 1, but not this far."""
MAX_CLASSES = 100_000


def is_yolo(content: Record) -> bool:
    return bool(content.keys() & {"names", "nc", "kpt_shape"}) and bool(content.keys() & SPLIT_KEYS.keys())


def read_yolo(file: Path, content: Record, chosen: Skeleton | None) -> Labels:
    """Each photo names its split. Photos are decoded here, as coordinates are shares of their sizes."""
    try:
        species, (skeleton, values) = _species(content), _skeleton(content, chosen)
    except UserError as error:
        raise UserError(f"{file}: {error}") from error
    notes: list[str] = []
    folders: list[Path] = []
    listed = list(_listed_photos(file, content, notes, folders))
    require(listed, f"{file}: no photo is where its train, val and test say. Correct those paths.")
    texts = [_label_file(path) for _, path in listed]
    photos = [Photo(at + 1, path, split=split, record=f"{file}: {split}") for at, (split, path) in enumerate(listed)]
    checked, _ = check_photos(photos, file)
    problems = [
        f"{text}: its photo is missing. Restore the photo, or remove this file."
        for text in sorted({text for folder in folders for text in files_under(folder, [".txt"])} - set(texts))
        if not text.name.lower().startswith(("classes.", "readme"))
    ]
    rows = []
    for index, (photo, text) in enumerate(zip(checked, texts, strict=True)):
        try:
            lines = read_text(text).splitlines() if text.exists() else []
        except UserError as error:
            problems.append(str(error))
            continue
        for number, line in enumerate(lines, start=1):
            try:
                if line.strip():
                    row = _animal(line, index, photo, len(species), len(skeleton.keypoints), values)
                    rows.append((f"{text}: line {number}", row))
            except UserError as error:
                problems.append(f"{text}: line {number}: {error}")
    if bare := [photo.path.name for photo, text in zip(checked, texts, strict=True) if not text.exists()]:
        notes.append(f"{file.name}: {len(bare)} photos, such as {bare[0]}, have no label file and so no animal.")
    return build_labels(file, "yolo", skeleton, checked, species, rows, notes, problems)


def _species(content: Record) -> list[Species]:
    names, count = content.get("names"), content.get("nc", 1)
    if isinstance(names, dict):
        by_number = {str(key): name for key, name in names.items()}
        require(by_number.keys() == set(map(str, range(len(names)))), "names must be numbered from 0, with no gaps.")
        names = [by_number[str(number)] for number in range(len(names))]
    elif not isinstance(names, list):
        counted = names is None and isinstance(count, int) and 0 < count <= MAX_CLASSES
        require(counted, "names must list the classes, as in `names: [horse]`.")
        names = [None] * count
    return [Species(at + 1, f"class {at}" if name is None else str(name).strip()) for at, name in enumerate(names)]


def _skeleton(content: Record, chosen: Skeleton | None) -> tuple[Skeleton, int]:
    """Also how many values each keypoint has."""
    match content.get("kpt_shape"):
        case None:
            return NO_KEYPOINTS, 3
        case [int(count), 2 | 3 as values] if count > 0:
            names = numbered(count)
        case other:
            raise UserError(f"kpt_shape is {other!s:.40}. Give the number of keypoints, and 2 or 3, as in [17, 3].")
    given = content.get("kpt_names") or [names]
    lists: list[Any] = (
        list(given.values()) if isinstance(given, dict) else given if isinstance(given, list) else [given]
    )
    lists = [lists] if not isinstance(lists[0], list) else lists
    require(all(own == lists[0] for own in lists), "its classes have different keypoints. Give each its own data set.")
    require(len(lists[0]) == count, f"kpt_names must list the {count} keypoints of kpt_shape.")
    skeleton = skeleton_for(list(map(str, lists[0])), chosen=chosen)
    flips = content.get("flip_idx") or list(range(count))
    require(
        isinstance(flips, list)
        and sorted(map(str, flips)) == sorted(map(str, range(count)))
        and all(int(flips[int(other)]) == own for own, other in enumerate(flips)),
        f"flip_idx must give each of the {count} keypoints its mirror image's number, from 0.",
    )
    # Roboflow writes the identity where nobody said, and that would teach left as right.
    pairs = tuple((own, int(other)) for own, other in enumerate(flips) if own < int(other))
    if pairs and not chosen and skeleton.name == "custom":
        skeleton = replace(skeleton, pairs=pairs)
    return skeleton, int(values)


def _listed_photos(file: Path, content: Record, notes: list[str], folders: list[Path]) -> Iterator[tuple[str, Path]]:
    """Each photo with its split. `folders` gets those in which every label file must have a photo."""
    base = content.get("path") and moved(str(content["path"]), file.parent, least=2)
    seen: dict[Path, str] = {}
    for key, split in SPLIT_KEYS.items():
        given = content.get(key) or []
        for entry in map(str, given if isinstance(given, list) else [given]):
            # The file's own folder comes first: a copied data set still names the original.
            found = moved(entry, file.parent, least=2) or (base and moved(entry, base, least=2))
            if not found or found in seen:
                reason = f"is {seen[found]}'s" if found else "does not exist"
                notes.append(f"{file.name}: {key}: {entry} {reason}, so it is passed over.")
                continue
            seen[found] = key
            if found.is_dir():
                folders.append(_label_file(found / "photo.jpg").parent)
                paths = files_under(found, PHOTO_SUFFIXES)
            else:
                lines = filter(str.strip, read_text(found).splitlines())
                paths = [moved(line, found.parent, least=2) or found.parent / line.strip() for line in lines]
            yield from ((split, path) for path in paths)


def _label_file(photo: Path) -> Path:
    """Under `labels` in place of the last `images`, or else beside the photo."""
    parts = list(photo.with_suffix(".txt").parts)
    beside = on_disk(Path(*parts))
    for at in reversed(range(len(parts))):
        if parts[at].lower() == "images":
            folder = on_disk(Path(*parts[:at], "labels"))
            return on_disk(folder.joinpath(*parts[at + 1 :])) if folder.is_dir() else beside
    return beside


def _animal(line: str, index: int, photo: Photo, classes: int, count: int, values: int) -> "Row[float]":
    words = line.replace(",", ".").split()
    needed, rest = (
        5 + count * values,
        f"{values} for each of the {count} keypoints" if count else "no kpt_shape is given",
    )
    require(len(words) == needed, f"it has {len(words)} values where {needed} are needed: class and box, and {rest}.")
    try:
        numbers = np.array(words, dtype=float)
    except ValueError as error:
        raise UserError(f"it must hold numbers only ({error}).") from error
    kind, box, points = numbers[0], numbers[1:5], numbers[5:].reshape(count, values)
    require(kind.is_integer() and 0 <= kind < classes, f"class {words[0]} is not among the {classes} names, from 0.")
    # With two values a keypoint, tools write an unlabelled one as zeros, NaN or negative numbers.
    flags = points[:, 2] if values == 3 else 2.0 * ((points >= 0).all(axis=1) & points.any(axis=1))
    require(
        not ((box > MAX_SHARE).any() or (points[flags > 0, :2] > MAX_SHARE).any()),
        "its coordinates are in pixels. Divide them by the photo's width and height.",
    )
    size = np.array(photo.size or (1, 1))
    corner, triples = (box[:2] - box[2:] / 2) * size, np.c_[points[:, :2] * size, flags]
    return animal_row(index, int(kind), triples.ravel().tolist(), [*corner, *box[2:] * size])
