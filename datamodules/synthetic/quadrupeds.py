"""Rendered quadrupeds, written as an ordinary COCO folder."""

import json
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from datamodules.formats.records import Record
from datamodules.labels import Array
from datamodules.skeletons import load_skeleton
from datamodules.synthetic import anatomy, painting

WIDTH, HEIGHT = 288, 208
HELD_OUT_SHARE = 0.08
PAIR_SHARE = 0.12
OCCLUDED_SHARE = 0.3


def write_quadrupeds(folder: Path, photos: int, seed: int = 0) -> None:
    """Write `images/` and `annotations/{train,val,test}.json`."""
    names = load_skeleton("ap10k").keypoints
    categories = [{"id": id_, "name": name, "keypoints": names} for id_, name in enumerate(anatomy.BUILDS, start=1)]
    held_out = max(2, round(HELD_OUT_SHARE * photos))
    splits = {"val": range(held_out), "test": range(held_out, 2 * held_out), "train": range(2 * held_out, photos)}
    for name in ("images", "annotations"):
        (folder / name).mkdir(parents=True)
    for split, numbers in splits.items():
        images: list[Record] = []
        annotations: list[Record] = []
        for number in tqdm(numbers, "Rendering synthetic animals", leave=False, disable=None):
            pixels, animals = _scene(names, np.random.default_rng([seed, number]))
            file = folder / "images" / f"{number:06}.jpg"
            file.write_bytes(cv2.imencode(".jpg", pixels[..., ::-1])[1].tobytes())
            images.append({"id": number + 1, "file_name": file.name, "width": WIDTH, "height": HEIGHT})
            for animal in animals:
                annotations.append({"id": len(annotations) + 1, "image_id": number + 1, **animal})
        info = {"description": "Synthetic quadrupeds rendered by faunapose", "synthetic": True}
        content = {"info": info, "categories": categories, "images": images, "annotations": annotations}
        (folder / "annotations" / f"{split}.json").write_text(json.dumps(content))


def _scene(names: tuple[str, ...], rng: np.random.Generator) -> tuple[Array, list[Record]]:
    canvas = painting.background(WIDTH, HEIGHT, rng)
    paired = rng.random() < PAIR_SHARE
    drawn = []
    for across in (0.3, 0.7) if paired else (0.5,):
        species = int(rng.integers(len(anatomy.BUILDS)))
        body = anatomy.pose(list(anatomy.BUILDS)[species], rng)
        centre = np.array([across * WIDTH, 0.43 * HEIGHT]) + rng.uniform(-18, 18, 2)
        drawn.append((species, *painting.animal(canvas, body, centre, rng.uniform(38, 60 if paired else 100), rng)))
    occluded = rng.random() < OCCLUDED_SHARE
    hidden = painting.occluder(canvas, drawn[0][2], rng) if occluded else np.zeros((HEIGHT, WIDTH), bool)

    animals = []
    for species, joints, box in drawn:
        keypoints: list[float] = []
        for x, y in (joints[name].round(2).tolist() for name in names):
            inside = 0 <= x <= WIDTH - 1 and 0 <= y <= HEIGHT - 1
            keypoints += [x, y, 1 if hidden[round(y), round(x)] else 2] if inside else [0, 0, 0]
        animals.append(
            {
                "category_id": species + 1,
                "bbox": box.round(2).tolist(),
                "area": round(box[2] * box[3], 2),
                "iscrowd": 0,
                "keypoints": keypoints,
                "num_keypoints": sum(flag > 0 for flag in keypoints[2::3]),
            }
        )
    return canvas, animals
