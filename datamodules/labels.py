"""The validated in-memory forms: labels as every reader returns them, and predictions."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from datamodules.skeletons import Skeleton

Array = NDArray[Any]
Id = int | str
BoxSource = Literal["labels", "keypoints", "whole frame"]
AREA_SOURCES = ("outline", "area field", "box")


@dataclass(frozen=True, slots=True)
class Photo:
    """One image record.

    Attributes:
        id: As in the label file.
        path: As in the label file until the photos are located, then the path to open.
        size: Width and height, where the label file states them or the photo has been checked.
        video: The video that the frame is from, where the labels name it.
        split: Its split as the label file spells it, where that file holds several.
        record: Where it stands in the user's files, for a format without ids.
        digest: Hash of the file's bytes, once it has been checked.
        frame: Its frame index, where the labels state one.
    """

    id: Id
    path: Path
    size: tuple[int, int] | None = None
    video: str | None = None
    split: str | None = None
    record: str = ""
    digest: str = ""
    frame: int | None = None

    def place(self, file: Path) -> str:
        """Where its record stands, in words."""
        return self.record or f"{file}: image id {self.id}"


@dataclass(frozen=True)
class Species:
    """A category. `family` is its supercategory, which is no part of a fingerprint."""

    id: Id
    name: str
    family: str = field(default="", repr=False)


@dataclass(frozen=True)
class Labels:
    """N animals with K keypoints each, perhaps none. Coordinates are in pixels, with pixel centres on integers.

    Attributes:
        photo_index: (N,) into `photos`.
        species_index: (N,) into `species`, the categories. In posture data they are the postures.
        boxes: (N, 4) left, top, width, height.
        areas: (N,) the areas that scale COCO's OKS.
        body_areas: (N,) those that scale the pig paper's.
        body_area_sources: (N,) into `AREA_SOURCES`.
        keypoints: (N, K, 2), zero where unlabelled.
        labelled: (N, K).
        occluded: (N, K) those that are labelled as hidden. They count like the others.
        crowd: (N,) regions of many animals, where a prediction is neither right nor wrong.
        records: (N,) where each animal stands in the user's files, in words.
        boxes_from: Labels without boxes get them from their keypoints. With "whole frame", no crop uses those.
        notes: What the reader left out or filled in, for the user to see.
        problems: The broken records. They are left out, and nothing trains or scores until they are mended.
    """

    file: Path
    skeleton: Skeleton
    photos: tuple[Photo, ...]
    species: tuple[Species, ...]
    photo_index: Array
    species_index: Array
    boxes: Array
    areas: Array
    body_areas: Array
    body_area_sources: Array
    keypoints: Array
    labelled: Array
    occluded: Array
    crowd: Array
    records: Array
    format: str
    boxes_from: BoxSource = "labels"
    problems: tuple[str, ...] = ()
    synthetic: bool = False
    notes: tuple[str, ...] = ()

    @property
    def usable(self) -> Array:
        """Indices of the single animals that have a labelled keypoint."""
        return np.flatnonzero(self.labelled.any(axis=1) & ~self.crowd)

    @property
    def boxed(self) -> Array:
        """Indices of the single animals that have a box, with or without keypoints."""
        return np.flatnonzero((self.boxes[:, 2:] > 0).all(axis=1) & ~self.crowd)

    @property
    def classes(self) -> list[str]:
        """The names of the categories that have animals."""
        return list(dict.fromkeys(self.species[index].name for index in np.unique(self.species_index[self.boxed])))

    @property
    def columns(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @property
    def fingerprint(self) -> str:
        """A hash of the skeleton, the checked photos and their labels."""
        photos = [(photo.id, photo.digest) for photo in self.photos]
        digest = hashlib.sha256(repr((self.skeleton, self.species, photos)).encode())
        for name, column in self.columns.items():
            if name not in ("occluded", "records"):
                digest.update(column.astype("<f8").tobytes())
        digest.update("".join([*self.skeleton.own_words, "whole frame" * (self.boxes_from == "whole frame")]).encode())
        return digest.hexdigest()[:16]

    def crop_boxes(self, padding: float) -> Array:
        """(N, 4) the boxes that a top-down model is given. Padded so, a whole frame's is that frame."""
        if self.boxes_from != "whole frame":
            return self.boxes
        return frame_boxes(np.array([photo.size for photo in self.photos]).reshape(-1, 2)[self.photo_index], padding)

    def by_photo(self, animals: Array) -> list[Array]:
        return group_rows(animals, self.photo_index, len(self.photos))

    def class_index(self, classes: Sequence[str]) -> Array:
        """(N,) each animal's place in `classes`, or -1."""
        places = {name: place for place, name in enumerate(classes)}
        return np.array([places.get(species.name, -1) for species in self.species], dtype=int)[self.species_index]

    def species_of(self, classes: Sequence[str]) -> Array:
        """Each class's index into `species`. Of two categories with one name, it is the one that has animals."""
        by_use = np.argsort(np.bincount(self.species_index, minlength=len(self.species)), kind="stable")
        index = {self.species[at].name: at for at in by_use}
        return np.array([index[name] for name in classes], dtype=int)

    def listing(self, classes: Iterable[str]) -> "Labels":
        """These labels with a category for each of `classes`. A split's file may list only those that it uses."""
        species = list(self.species)
        for name in classes:
            if all(name != other.name for other in species):
                species.append(Species(max((s.id for s in species if isinstance(s.id, int)), default=0) + 1, name))
        return replace(self, species=tuple(species))

    def as_one_class(self, name: str) -> "Labels":
        return replace(self, species=(Species(1, name),), species_index=np.zeros_like(self.species_index))

    def of_photos(self, indices: Iterable[int]) -> "Labels":
        """These photos and their animals alone."""
        chosen = sorted(indices)
        kept = np.isin(self.photo_index, chosen)
        columns = {name: value[kept] for name, value in self.columns.items()}
        columns["photo_index"] = np.searchsorted(chosen, columns["photo_index"])
        changes: dict[str, Any] = {"photos": tuple(self.photos[index] for index in chosen), **columns}
        return replace(self, **changes)

    def of_animals(self, kept: Array) -> "Labels":
        """The photos of the animals in this (N,) mask. The others in them become crowds, which count nowhere."""
        return replace(self, crowd=self.crowd | ~kept).of_photos(np.unique(self.photo_index[kept]).tolist())

    def in_order_of(self, skeleton: Skeleton) -> "Labels":
        """These labels under a skeleton that has the same keypoints in another order or spelling."""
        if skeleton.keypoints == self.skeleton.keypoints:
            return replace(self, skeleton=skeleton)
        order = list(map(self.skeleton.words.index, skeleton.words))
        changes = {name: self.columns[name][:, order] for name in ("keypoints", "labelled", "occluded")}
        return replace(self, skeleton=skeleton, **changes)  # type: ignore[arg-type]


def frame_boxes(sizes: Array, padding: float) -> Array:
    """The (N, 4) boxes that, padded so, are the frames of these (N, 2) sizes."""
    spans = sizes - 1
    return np.c_[(spans - spans / padding) / 2, spans / padding]


def group_rows(rows: Array, photo_index: Array, photos: int) -> list[Array]:
    """For each photo, those of `rows` that are in it."""
    rows = rows[np.argsort(photo_index[rows], kind="stable")]
    return np.split(rows, np.searchsorted(photo_index[rows], np.arange(1, photos)))


def turns(groups: Array) -> Array:
    """For each entry, how many equal ones come before it."""
    order = np.argsort(groups, kind="stable")
    return (np.arange(len(groups)) - np.searchsorted(groups[order], groups[order]))[np.argsort(order)]


def concatenate(parts: dict[str, Labels]) -> Labels:
    """The labels of several splits as one. Where their photos share ids, each id gets its split's name before it."""
    first, *others = parts.values()
    if not others:
        return first
    pool = first.listing(species.name for part in others for species in part.species)
    ids = [str(photo.id) for part in parts.values() for photo in part.photos]
    clash = len(set(ids)) < len(ids)
    photos: list[Photo] = []
    pieces = []
    for name, part in parts.items():
        species_index = pool.species_of([species.name for species in part.species])[part.species_index]
        pieces.append(part.columns | {"photo_index": part.photo_index + len(photos), "species_index": species_index})
        photos += [replace(photo, id=f"{name}/{photo.id}") if clash else photo for photo in part.photos]
    changes: dict[str, Any] = {name: np.concatenate([piece[name] for piece in pieces]) for name in first.columns}
    notes = tuple(note for part in parts.values() for note in part.notes)
    return replace(pool, photos=tuple(photos), notes=notes, **changes)


@dataclass(frozen=True)
class Predictions:
    """M predicted animals, on the photos of some `Labels`.

    Attributes:
        photo_index: (M,).
        species_index: (M,).
        keypoints: (M, K, 3) x, y and confidence.
        scores: (M,).
        boxes: (M, 4) left, top, width, height. None from a model that was given its boxes and finds only keypoints.
    """

    photo_index: Array
    species_index: Array
    keypoints: Array
    scores: Array
    boxes: Array | None = None

    def select(self, rows: Array) -> "Predictions":
        return Predictions(**{name: column[rows] for name, column in vars(self).items() if column is not None})
