"""The same made-up animals, as each labelling tool would write them."""

import json
from dataclasses import dataclass

import numpy as np
import yaml
from PIL import Image

NAMES = ["nose", "left_ear", "right_ear", "tail"]


@dataclass
class Frame:
    """A photo's (A, K, 2) points, with NaN where unlabelled, and (A, 4) boxes."""

    name: str
    pixels: np.ndarray
    points: np.ndarray
    boxes: np.ndarray

    @property
    def size(self):
        return self.pixels.shape[1::-1]

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(self.pixels).save(folder / self.name)

    def triples(self, animal):
        return [value for x, y in self.points[animal].tolist() for value in ((0, 0, 0) if np.isnan(x) else (x, y, 2))]


def frames(seed=0, most=1, count=6):
    """Of mixed sizes. With `most` over 1, the first has that many animals and the second none."""
    rng, made = np.random.default_rng(seed), []
    for number in range(count):
        size = rng.integers(60, 120, 2)
        animals = 1 if most == 1 else [most, 0][number] if number < 2 else rng.integers(1, most + 1)
        points = (rng.uniform(0.2, 0.8, (animals, len(NAMES), 2)) * size).round(2)
        boxes = np.c_[points.min(axis=1) - 4, np.ptp(points, axis=1) + 8]
        points[:, 2:][rng.random((animals, len(NAMES) - 2)) < 0.3] = np.nan
        pixels = rng.integers(256, size=(*size[::-1], 3), dtype=np.uint8)
        made.append(Frame(f"кадр {number}.PNG" if number % 2 else f"img{number}.png", pixels, points, boxes))
    return made


def coco_content(made, folder=""):
    animals = [(id_, frame, at) for id_, frame in enumerate(made) for at in range(len(frame.points))]
    return {
        "categories": [{"id": 1, "name": "mouse", "keypoints": NAMES, "skeleton": [[1, 2], [1, 3]]}],
        "images": [
            {"id": id_, "file_name": folder + frame.name, "width": frame.size[0], "height": frame.size[1]}
            for id_, frame in enumerate(made)
        ],
        "annotations": [
            {
                "id": n,
                "image_id": id_,
                "category_id": 1,
                "bbox": frame.boxes[at].tolist(),
                "keypoints": frame.triples(at),
            }
            for n, (id_, frame, at) in enumerate(animals)
        ],
    }


def _write(file, content, made, photos):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content))
    for frame in made:
        frame.save(photos)


def coco(root, made):
    _write(root / "labels.json", coco_content(made), made, root / "images")


def cvat(root, made):
    _write(root / "annotations/person_keypoints_default.json", coco_content(made), made, root / "images/default")


def roboflow(root, made):
    for split, part in (("train", made[:4]), ("valid", made[4:])):
        content = coco_content(part)
        content["categories"].insert(0, {"id": 0, "name": "mice", "supercategory": "none"})
        _write(root / split / "_annotations.coco.json", content, part, root / split)


def label_studio(root, made):
    content = coco_content(made, "../../media/upload/3/") | {"info": {"contributor": "Label Studio"}}
    content["categories"] = [
        {"id": 0, "name": "mouse"},
        {"id": 1, "name": "default", "keypoints": NAMES, "skeleton": []},
    ]
    for animal in list(content["annotations"]):
        rectangle = {
            "id": 1000 + animal["id"],
            "category_id": 0,
            "image_id": animal["image_id"],
            "bbox": animal["bbox"],
        }
        content["annotations"].append(rectangle)
        animal["bbox"] = [0, 0, 1, 1]
    _write(root / "result.json", content, made, root / "images")


def yolo(root, made, values=3):
    for split, part in (("train", made[:4]), ("val", made[4:])):
        (root / "labels" / split).mkdir(parents=True)
        for frame in part:
            frame.save(root / "images" / split)
            lines = []
            for at, box in enumerate(frame.boxes):
                points = np.reshape(frame.triples(at), (-1, 3)) / [*frame.size, 1]
                shares = np.r_[box[:2] + box[2:] / 2, box[2:]] / np.tile(frame.size, 2)
                lines.append(" ".join(map(str, [0, *shares, *points[:, :values].ravel()])) + "\n")
            (root / "labels" / split / frame.name).with_suffix(".txt").write_text("".join(lines))
    content = {"path": "/content/elsewhere", "train": "images/train", "val": "images/val", "names": {0: "mouse"}}
    content |= {"kpt_shape": [len(NAMES), values], "kpt_names": {0: NAMES}, "flip_idx": [0, 2, 1, 3]}
    (root / "data.yaml").write_text(yaml.safe_dump(content))


def yolo_two_values(root, made):
    yolo(root, made, 2)


def _sheet(made, cells_of):
    most, lead = max(len(frame.points) for frame in made), [""] * (len(cells_of(made[0])) - 1)
    columns = [(f"animal{at}", name, axis) for at in range(most) for name in NAMES for axis in "xy"]
    rows = [["scorer", *lead, *["me"] * len(columns)]]
    for title, *cells in zip(("individuals", "bodyparts", "coords"), *columns, strict=True):
        rows += [[title, *lead, *cells]] if most > 1 or title != "individuals" else []
    for frame in made:
        numbers = ["" if np.isnan(value) else str(value) for value in frame.points.ravel()]
        rows.append([*cells_of(frame), *numbers, *[""] * (len(columns) - len(numbers))])
    return "".join(",".join(row) + "\n" for row in rows)


def lightning_pose(root, made):
    for frame in made:
        frame.save(root / "labeled-data")
    (root / "CollectedData.csv").write_text(_sheet(made, lambda frame: [f"labeled-data/{frame.name}"]), "utf-8")


def deeplabcut(root, made):
    for video, part in (("day 1", made[:4]), ("day 2", made[4:])):
        for frame in part:
            frame.save(root / "labeled-data" / video)
        text = _sheet(part, lambda frame, video=video: ["labeled-data", video, frame.name])
        (root / "labeled-data" / video / "CollectedData_me.csv").write_text(text, "utf-8")
    (root / "config.yaml").write_text("Task: walk\nskeleton: [[nose, tail]]\n")


def sleap(root, made):
    """A package with its frames inside, and a prediction that no user has looked at."""
    import sleap_io

    skeleton, labelled = sleap_io.Skeleton(list(NAMES), edges=[("nose", "tail")]), []
    for frame in (frame for frame in made if len(frame.points)):
        frame.save(root.parent / "sources")
        source = (root.parent / "sources" / frame.name).rename(root.parent / "sources" / frame.name.lower())
        animals = [sleap_io.Instance.from_numpy(points, skeleton) for points in frame.points]
        animals.append(sleap_io.PredictedInstance.from_numpy(frame.points[0] + 9, skeleton, score=0.5))
        labelled.append(sleap_io.LabeledFrame(sleap_io.Video.from_filename([str(source)], grayscale=False), 0, animals))
    root.mkdir()
    sleap_io.save_slp(sleap_io.Labels(labelled), str(root / "labels.pkg.slp"), embed="user", verbose=False)


WITH_BOXES = [coco, cvat, roboflow, label_studio, yolo, yolo_two_values]
WITHOUT_BOXES = [lightning_pose, deeplabcut, sleap]
