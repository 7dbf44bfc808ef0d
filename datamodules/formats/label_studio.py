"""Label Studio's COCO export, which writes an animal's rectangle and its keypoints as two annotations."""

from collections import defaultdict
from typing import Any

from datamodules.formats.records import Record, id_text


def is_label_studio(content: Record) -> bool:
    info = content.get("info")
    return isinstance(info, dict) and info.get("contributor") == "Label Studio"


def joined(content: Record) -> Record:
    """Where a photo has one of each, the keypoints take the rectangle's box and category."""
    categories, annotations = content.get("categories"), content["annotations"]
    if not (_are_records(categories) and _are_records(annotations)):
        return content
    by_photo: defaultdict[str, list[Record]] = defaultdict(list)
    for record in annotations:
        by_photo[id_text(record.get("image_id"))].append(record)
    animals, boxed = [], set()
    for records in by_photo.values():
        rectangles = [record for record in records if not record.get("keypoints")]
        if len(records) == 2 and len(rectangles) == 1:
            (posed,) = (record for record in records if record.get("keypoints"))
            records = [rectangles[0] | {"keypoints": posed["keypoints"]}]
            boxed.add(id_text(rectangles[0].get("category_id")))
        animals += records
    names = next((category["keypoints"] for category in content["categories"] if category.get("keypoints")), None)
    listed = [
        kind | {"keypoints": names} if id_text(kind.get("id")) in boxed else kind for kind in content["categories"]
    ]
    return content | {"categories": listed, "annotations": animals}


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(record, dict) for record in value)
