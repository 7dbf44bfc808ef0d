"""Where every reader's animals are checked and become `Labels`."""

from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datamodules.errors import require
from datamodules.labels import AREA_SOURCES, Array, Labels, Photo, Species
from datamodules.skeletons import Skeleton

MAX_POINTS = 10**8
MARGIN = 0.1
"""Of a box that is made from keypoints, on each side, as a share of their longer extent."""
LONE_POINT_EXTENT = 32
NO_BOX = (0.0, 0.0, 0.0, 0.0)
ONE_SPECIES = (Species(1, "animal"),)
Row = array
"""An animal's numbers, as `animal_row` lays them out."""


def animal_row(
    photo: int,
    species: int,
    triples: Sequence[float],
    box: Sequence[float] = NO_BOX,
    area: float = 0,
    outline: float = 0,
    crowd: bool = False,
) -> "Row[float]":
    """`triples` has x, y and COCO's flag for each keypoint. A box, area or outline of zeros is none."""
    return array("d", [photo, species, crowd, area, outline, *box, *triples])


def require_room(file: Path, animals: int, keypoints: int) -> None:
    require(
        animals * keypoints <= MAX_POINTS,
        f"{file}: {animals:,} animals of {keypoints} keypoints each are over the limit of {MAX_POINTS:,} keypoints.",
    )


def build_labels(
    file: Path,
    format: str,
    skeleton: Skeleton,
    photos: Sequence[Photo],
    species: Sequence[Species],
    rows: Sequence[tuple[str, "Row[float]"]],
    notes: Sequence[str],
    problems: Sequence[str],
) -> Labels:
    """Each row comes with its record's place. Those that fail a check join the reader's `problems`."""
    count = len(skeleton.keypoints)
    table = np.frombuffer(b"".join([row for _, row in rows])).reshape(len(rows), 9 + 3 * count)
    records = np.array([where for where, _ in rows], dtype=object)
    boxes, triples = table[:, 5:9], table[:, 9:].reshape(len(rows), count, 3)
    labelled = triples[..., 2] > 0
    keypoints = np.where(labelled[..., None], triples[..., :2], 0.0)
    posed: Any = labelled.any(axis=1)
    finite: Any = np.isfinite(keypoints).all(axis=(1, 2))
    keypoints[~finite] = 0
    extents = _extents(keypoints, labelled)
    boxless = bool(posed.any()) and not boxes[posed].any()
    # CVAT and Label Studio write the keypoints' extent for a box, which is flat where they lie in a line.
    traced = posed & (np.abs(boxes - extents) <= 1).all(axis=1)
    flat = posed & (boxes[:, 2:] == 0).any(axis=1)
    boxes = np.where((posed if boxless else flat & traced)[:, None], _around(extents), boxes)

    shorter = boxes[:, 2:].min(axis=1)
    sound: Any = np.isfinite(boxes).all(axis=1) & np.where(posed, shorter > 0, shorter >= 0)
    area, outline = table[:, 3], table[:, 4]
    good = finite & sound & (area >= 0) & (area < np.inf)
    found = [f"{records[at]}: {_fault(finite[at], sound[at], boxes[at], area[at])}" for at in np.flatnonzero(~good)]
    areas = np.where(area != 0, area, np.where(sound[:, None], boxes[:, 2:], 0).prod(axis=1))
    crowd = table[:, 2] != 0
    counts = {
        "crowds are neither trained on nor scored": crowd[good].sum(),
        "animals have no labelled keypoint, and count in no keypoint score": count and (good & ~crowd & ~posed).sum(),
    }
    outline_at, field_at, box_at = range(len(AREA_SOURCES))
    return Labels(
        file=file,
        skeleton=skeleton,
        photos=tuple(photos),
        species=tuple(species),
        photo_index=table[good, 0].astype(int),
        species_index=table[good, 1].astype(int),
        boxes=boxes[good],
        areas=areas[good],
        body_areas=np.where(outline > 0, outline, areas)[good],
        body_area_sources=np.select([outline > 0, area > 0], [outline_at, field_at], box_at)[good],
        keypoints=keypoints[good],
        labelled=labelled[good],
        occluded=(triples[..., 2] == 1)[good],
        crowd=crowd[good],
        records=records[good],
        format=format,
        boxes_from="whole frame" if boxless else "keypoints" if posed.any() and traced[posed].all() else "labels",
        problems=(*problems, *found),
        notes=(*notes, *(f"{file.name}: {n} {what}." for what, n in counts.items() if n)),
    )


def _extents(keypoints: Array, labelled: Array) -> Array:
    """(N, 4) the tightest boxes around the labelled keypoints, and zeros where there are none."""
    # NumPy reduces a last axis several times as fast as a middle one.
    x_and_y, some = keypoints.transpose(2, 0, 1), labelled.any(axis=1)
    low = np.where(some, np.where(labelled, x_and_y, np.inf).min(axis=2, initial=np.inf), 0)
    high = np.where(some, np.where(labelled, x_and_y, -np.inf).max(axis=2, initial=-np.inf), 0)
    return np.c_[low.T, (high - low).T]


def _around(extents: Array) -> Array:
    """With a margin, and no thinner than a quarter of their length. A lone point's box has the others' usual size."""
    longer = extents[:, 2:].max(axis=1, keepdims=True)
    usual = np.median(longer[longer > 0]) if longer.any() else LONE_POINT_EXTENT
    sizes = np.where(longer > 0, np.maximum(extents[:, 2:], longer / 4) + 2 * MARGIN * longer, usual)
    return np.c_[extents[:, :2] + (extents[:, 2:] - sizes) / 2, sizes]


def _fault(finite: bool, sound: bool, box: Array, area: float) -> str:
    if not finite:
        return "a labelled keypoint is not a number. Correct it or mark it as unlabelled."
    if not sound:
        given = f"is {box.tolist()}" if box.any() else "is missing or empty, while other animals have one"
        return f"bbox {given}. Give left, top and a positive width and height."
    return f"area is {area}. Give a positive area, or none to use the box's."
