"""Labels as the content of one COCO file, from which the reader gets the same labels back."""

import os
from pathlib import Path

import numpy as np

from datamodules.formats.coco import OWN_KEY
from datamodules.formats.records import Record
from datamodules.labels import AREA_SOURCES, Labels, Photo, concatenate
from datamodules.skeletons import skeleton_for


def as_coco(splits: dict[str, Labels], folder: Path) -> Record:
    """The photos are not copied: their paths count from `folder`. With several splits, each image names its own."""
    labels, skeleton = concatenate(splits), next(iter(splits.values())).skeleton
    ids = [photo.id for part in splits.values() for photo in part.photos]
    ids = ids if len(set(map(str, ids))) == len(ids) else list(range(1, len(ids) + 1))
    names = [name if len(splits) > 1 else None for name, part in splits.items() for _ in part.photos]
    posed = {"keypoints": list(skeleton.keypoints), "skeleton": [[a + 1, b + 1] for a, b in skeleton.limbs]}
    own: Record = {"boxes_from": labels.boxes_from}
    if skeleton.keypoints and skeleton != skeleton_for(skeleton.keypoints, skeleton.limbs):
        own["skeleton"] = skeleton.as_content()
    return {
        "info": {"synthetic": labels.synthetic, OWN_KEY: own},
        "categories": [
            {"id": kind.id, "name": kind.name, "supercategory": kind.family, **(posed if skeleton.keypoints else {})}
            for kind in labels.species
        ],
        "images": [_image(*entry, folder) for entry in zip(labels.photos, ids, names, strict=True)],
        "annotations": [_annotation(labels, at, ids[photo]) for at, photo in enumerate(labels.photo_index)],
    }


def _image(photo: Photo, id_: int | str, split: str | None, folder: Path) -> Record:
    width, height = photo.size or (None, None)
    path = Path(os.path.relpath(photo.path.parent.resolve() / photo.path.name, folder.resolve())).as_posix()
    record = {"id": id_, "file_name": path, "width": width, "height": height, "video_id": photo.video, "split": split}
    record["frame_index"] = photo.frame
    return {key: value for key, value in record.items() if value is not None}


def _annotation(labels: Labels, at: int, photo: int | str) -> Record:
    flags = labels.labelled[at] * (2 - labels.occluded[at])
    triples = zip(*labels.keypoints[at].T.tolist(), flags.tolist(), strict=True)
    record = {
        "id": at + 1,
        "image_id": photo,
        "category_id": labels.species[labels.species_index[at]].id,
        "bbox": labels.boxes[at].tolist(),
        "area": float(labels.areas[at]),
        "iscrowd": int(labels.crowd[at]),
    }
    if AREA_SOURCES[labels.body_area_sources[at]] == "outline":
        record["outline_area"] = float(labels.body_areas[at])
    if len(flags):
        record |= {
            "keypoints": [v for triple in triples for v in triple],
            "num_keypoints": int(np.count_nonzero(flags)),
        }
    return record
