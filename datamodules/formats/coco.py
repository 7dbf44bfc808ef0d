"""The COCO reader, for labels with keypoints, with boxes, or with both."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from datamodules.errors import UserError, refuse, require
from datamodules.formats.animals import NO_BOX, Row, animal_row, build_labels, require_room
from datamodules.formats.outlines import outline_area
from datamodules.formats.records import Record, id_text, keypoint_triples, look_up, numbers, parse_each, parse_named
from datamodules.labels import Labels, Photo, Species
from datamodules.skeletons import NO_KEYPOINTS, Skeleton, numbered, skeleton_for, skeleton_from
from datamodules.skeletons.names import spell_out

LISTS = {"category": "categories", "image": "images", "annotation": "annotations"}
VIDEO_FIELDS = ("video_id", "vid_id", "video")
FRAME_FIELDS = ("frame_index", "frame_idx", "frame_id", "frame_number", "frame")
OWN_KEY = "faunapose"
"""In `info`, for what COCO has no field for."""


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and "annotations" in content


def parse_coco(file: Path, content: Any, skeleton: Skeleton | None = None) -> Labels:
    """Validate a COCO file's content. No photo is opened."""
    require(
        is_coco(content) and all(isinstance(content.get(key), list) for key in LISTS.values()),
        f"{file}: not a COCO label file, which has the lists images, annotations and categories.",
    )
    problems: list[str] = []
    categories = parse_each(file, "category", content["categories"], _category, problems)
    photos = parse_each(file, "image", content["images"], _photo, problems)
    ids = {kind: _id_counts(content[key]) for kind, key in LISTS.items()}
    for kind, counts in ids.items():
        problems += [f"{file}: {kind} id {id_} is used {n} times. Renumber them." for id_, n in counts.items() if n > 1]
    info = _mapping(content.get("info"))
    own = _mapping(info.get(OWN_KEY))
    posed = [record for _, record in categories if record.get("keypoints")]
    try:
        skeleton = skeleton or (skeleton_from(own["skeleton"], "custom", "info") if "skeleton" in own else None)
        skeleton = _skeleton(posed, content["annotations"], skeleton)
    except UserError as error:
        refuse([*problems, f"{file}: {error}"])
        raise
    count, species = len(skeleton.keypoints), [entry for entry, _ in categories]
    require_room(file, len(content["annotations"]), count)
    # The animals of a broken image or category wait until that is mended.
    photo_index = dict.fromkeys(ids["image"], -1) | {id_text(photo.id): at for at, photo in enumerate(photos)}
    species_index = dict.fromkeys(ids["category"], -1) | {id_text(entry.id): at for at, entry in enumerate(species)}
    for other in _unlike_the_first(posed) if posed else ():
        species_index[id_text(other["id"])] = -1
        problems.append(
            f"{file}: categories id {posed[0]['id']} and id {other['id']} have different keypoints. "
            "Give each its own data set."
        )
    box_only = {at for at, (_, record) in enumerate(categories) if posed and not record.get("keypoints")}
    left_out: Counter[str] = Counter()
    unlabelled = [0] * 3 * count

    def animal(record: Record) -> "Row[float] | None":
        photo, kind = look_up(record, "image_id", photo_index), look_up(record, "category_id", species_index)
        if min(photo, kind) < 0:
            return None
        if kind in box_only and not record.get("keypoints"):
            left_out[species[kind].name] += 1
            return None
        return _animal(record, photo, kind, unlabelled)

    rows = [
        (where, row) for where, row in parse_named(file, "annotation", content["annotations"], animal, problems) if row
    ]
    notes = [
        f"{file.name}: {n} boxes are left out, as their category {name} lists no keypoints and others do."
        for name, n in left_out.items()
    ]
    labels = build_labels(file, "coco", skeleton, photos, species, rows, notes, problems)
    boxes_from = own["boxes_from"] if own.get("boxes_from") in ("keypoints", "whole frame") else labels.boxes_from
    return replace(labels, synthetic=info.get("synthetic") is True, boxes_from=boxes_from)


def _id_counts(records: list[Any]) -> Counter[str]:
    return Counter([id_text(record["id"]) for record in records if isinstance(record, dict) and "id" in record])


def _mapping(value: Any) -> Record:
    return value if isinstance(value, dict) else {}


def _category(record: Record) -> tuple[Species, Record]:
    require(isinstance(record.get("keypoints") or [], list), "keypoints must be a list of names.")
    name = str(record.get("name", record["id"]))
    return Species(_id(record), name, str(record.get("supercategory") or "")), record


def _id(record: Record) -> int | str:
    require(isinstance(record["id"], int | float | str), "its id must be a number or a text.")
    return record["id"]


def _photo(record: Record) -> Photo:
    width, height, video = record.get("width"), record.get("height"), None
    for field in VIDEO_FIELDS:
        if video is None and record.get(field) not in (None, ""):
            video = str(record[field])
    size = (int(float(width)), int(float(height))) if width and height else None
    split, frame = record.get("split"), None
    for field in FRAME_FIELDS:
        if frame is None and field in record and id_text(record[field]).isdecimal():
            frame = int(id_text(record[field]))
    path = Path(str(record["file_name"]).strip().replace("\\", "/"))
    return Photo(_id(record), path, size, video, None if split is None else str(split).strip(), frame=frame)


def _skeleton(categories: list[Record], annotations: list[Any], chosen: Skeleton | None) -> Skeleton:
    if not categories:
        values = next((found for record in annotations if (found := _mapping(record).get("keypoints"))), None)
        if chosen or not isinstance(values, list):
            return chosen or NO_KEYPOINTS
        return skeleton_for(numbered(len(values) if isinstance(values[0], list) else len(values) // 3))
    first = categories[0]
    names = [str(name) for name in first["keypoints"]]
    try:
        links = [(int(a), int(b)) for a, b in first.get("skeleton") or []]
    except (TypeError, ValueError, OverflowError) as error:
        raise UserError(f"category id {first['id']}: skeleton must list pairs of keypoint numbers.") from error
    # COCO counts limb ends from 1, and some tools from 0. Limbs are only drawn, so stray ones do no harm.
    base = int(all(map(all, links)))
    limbs = tuple((a - base, b - base) for a, b in links if base <= min(a, b) and max(a, b) < len(names) + base)
    return skeleton_for(names, limbs, chosen)


def _unlike_the_first(categories: list[Record]) -> list[Record]:
    first, *others = ([spell_out(str(name)) for name in category["keypoints"]] for category in categories)
    return [category for category, words in zip(categories[1:], others, strict=True) if words != first]


def _animal(record: Record, photo: int, species: int, unlabelled: list[int]) -> "Row[float]":
    triples, box = record.get("keypoints") or unlabelled, record.get("bbox") or NO_BOX
    require(box is not NO_BOX or triples is not unlabelled, "it has neither a bbox nor keypoints. Add or remove them.")
    outline = outline_area(record.get("segmentation")) or float(record.get("outline_area") or 0)
    rest = float(record.get("area") or 0), outline, bool(int(record.get("iscrowd") or 0))
    try:
        if len(triples) == len(unlabelled) and len(box) == 4:
            return animal_row(photo, species, triples, box, *rest)
    except TypeError:
        pass
    # The slow way takes nested lists, null and numbers as text, and says what is wrong with anything else.
    if triples is not unlabelled:
        triples = keypoint_triples(record, len(unlabelled) // 3).ravel().tolist()
    return animal_row(photo, species, triples, box if box is NO_BOX else numbers(record, "bbox", 4).tolist(), *rest)
