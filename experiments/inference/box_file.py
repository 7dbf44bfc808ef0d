"""The boxes of a COCO file, for a model that needs to be given them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from datamodules.errors import refuse, require
from datamodules.files import read_json
from datamodules.formats.coco import is_coco, parse_coco
from datamodules.formats.label_files import parse_labels
from datamodules.formats.records import Record, id_text, numbers, parse_each
from datamodules.labels import Array, Id, Labels, Photo
from datamodules.paths import folded
from datamodules.skeletons import Skeleton
from experiments.inference.poses import Frame, Poses


class BoxFile:
    """Labels or results. Images are found by their file names or else their places, and frames by number.

    Args:
        skeleton: That of a model which also reads the file's keypoints.
    """

    def __init__(self, file: Path, skeleton: Skeleton | None) -> None:
        content, self.file = read_json(file), file
        if is_coco(content):
            labels = parse_labels(file, content, skeleton)
            self.scores = np.ones(len(labels.boxes))
        else:
            require(not skeleton, f"{file}: this model needs keypoints too. Give COCO labels, or a YOLO --detector.")
            labels, self.scores = _from_results(file, content)
        refuse(labels.problems)
        self.labels = labels.in_order_of(skeleton) if skeleton else labels
        self.frame_ids: dict[int, Id] = {}
        self.posed, self.names = bool(skeleton), np.array([species.name for species in labels.species], dtype=str)
        self.animals = dict(
            zip((id_text(photo.id) for photo in labels.photos), labels.by_photo(labels.boxed), strict=False)
        )

    @property
    def names_files(self) -> bool:
        return any(photo.path.name for photo in self.labels.photos)

    def match_frames(self) -> list[str]:
        """For a video or arrays. An image's frame is its frame index, or else the number that ends its file name.

        Returns a note if the file does not show that it counts from 0.
        """
        photos = self.labels.photos if self.names_files else ()
        ends = [(re.search(r"[0-9]{1,18}$", photo.path.stem), photo.id) for photo in photos]
        self.frame_ids = {int(number[0]): id_ for number, id_ in ends if number}
        ids_by_frame_index = {photo.frame: photo.id for photo in photos if photo.frame is not None}
        if len(ids_by_frame_index) == len(photos) and (0 in ids_by_frame_index or len(self.frame_ids) < len(photos)):
            self.frame_ids = ids_by_frame_index
        require(
            len(self.frame_ids) == len(photos),
            f"{self.file}: for a video or arrays, each file name must end in a frame number of its own, from 0.",
        )
        require(
            min(self.frame_ids, default=0) != 1,
            f"{self.file}: its file names count from 1, as FFmpeg's do, but frames count from 0. Give the folder of "
            "those images as the input, with --fps. If 1 is the second frame, list an image numbered 0 too.",
        )
        from_zero = 0 in self.frame_ids if photos else "0" in self.animals
        return [] if from_zero else ["The box file lists no frame 0. Its numbers are taken to count from 0 even so."]

    def photos_among(self, files: Sequence[Path]) -> list[Photo]:
        """The files that it lists, with their ids. Of several with one name, the folders around them decide."""
        by_name = defaultdict(list)
        for photo in self.labels.photos:
            by_name[folded(photo.path.name)].append(photo)
        claims: defaultdict[str, list[tuple[int, Path, Photo]]] = defaultdict(list)
        for file in files:
            fits = [(_shared_end(file.absolute(), photo.path), file, photo) for photo in by_name[folded(file.name)]]
            for fit in self._best(fits, f"it lists {file.name} more than once"):
                claims[id_text(fit[2].id)].append(fit)
        chosen = {
            file: photo
            for fits in claims.values()
            for _, file, photo in self._best(fits, f"{fits[0][2].path} could be {fits[0][1]} or {fits[-1][1]}")
        }
        require(chosen, f"{self.file} lists none of the input's images, such as {files[0].name}. Give their box file.")
        return [replace(chosen[file], path=file) for file in files if file in chosen]

    def __call__(self, frames: Sequence[Frame]) -> list[Poses]:
        labels, found = self.labels, []
        for _, poses in frames:
            id_ = self.frame_ids.get(poses.frame) if self.frame_ids else poses.image_id
            rows = self.animals.get(id_text(id_), np.empty(0, int))
            poses = poses if id_ is None else replace(poses, image_id=id_)
            keypoints = np.dstack([labels.keypoints[rows], labels.labelled[rows]])[:, : None if self.posed else 0]
            classes = self.names[labels.species_index[rows]]
            found.append(poses.holding(labels.boxes[rows], self.scores[rows], classes, keypoints, labels.areas[rows]))
        return found

    def _best(self, fits: list[tuple[int, Path, Photo]], doubt: str) -> list[tuple[int, Path, Photo]]:
        most = max((fit[0] for fit in fits), default=0)
        best = [fit for fit in fits if fit[0] == most]
        require(len(best) < 2, f"{self.file}: {doubt}. Give the folder of just these images as the input.")
        return best


def _shared_end(first: Path, second: Path) -> int:
    pairs = zip(reversed(first.parts), reversed(second.parts), strict=False)
    return [*(folded(a) == folded(b) for a, b in pairs), False].index(False)


def _from_results(file: Path, content: object) -> tuple[Labels, Array]:
    """A results file as labels, and each box's score."""
    require(isinstance(content, list), f"{file}: not a COCO file, of labels or of results.")
    assert isinstance(content, list)
    images, categories = {}, {}

    def detection(record: Record) -> tuple[Record, float]:
        image, category, box = record["image_id"], record.get("category_id", 1), numbers(record, "bbox", 4)
        score = numbers({"score": 1} | record, "score", 1)[0]
        require(np.isfinite([*box, score]).all() and box[2:].min() >= 0, "bbox and score must be plain numbers.")
        images[id_text(image)] = {"id": image, "file_name": record.get("file_name", "")}
        categories[id_text(category)] = {"id": category}
        return {"image_id": image, "category_id": category, "bbox": box.tolist()}, score

    problems: list[str] = []
    rows = [row for row in parse_each(file, "prediction", content, detection, problems) if all(row[0]["bbox"][2:])]
    refuse(problems)
    lists = {"images": list(images.values()), "categories": list(categories.values())}
    return parse_coco(file, lists | {"annotations": [row[0] for row in rows]}), np.array([row[1] for row in rows])
