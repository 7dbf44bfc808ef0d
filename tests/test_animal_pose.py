import json
import shutil

import numpy as np
import pytest
from PIL import Image

from datamodules.dataset import read_dataset
from datamodules.errors import UserError
from datamodules.settings import DataSettings
from experiments import evaluate
from tests.commands import change_json, json_of, read

LEGS = [(s, e, joint) for joint in ("elbow", "knee", "paw") for e in ("front", "back") for s in ("left", "right")]
AUTHORS = ["left_eye", "right_eye", "nose", "left_ear", "right_ear", *map("_".join, LEGS)]
AUTHORS += ["throat", "withers", "tailbase"]
COCO = ["L_Eye", "R_Eye", "L_EarBase", "R_EarBase", "Nose", "Throat", "TailBase", "Withers"]
COCO += [f"{side[0]}_{end[0]}_{joint}".title() for side, end, joint in LEGS]
AUTHORS_PLACES = [0, 1, 3, 4, 2, 17, 19, 18, *range(5, 17)]


@pytest.fixture
def twins(tmp_path):
    """The same four animals in three photos, as `authors/keypoints.json` and as `coco/labels.json`."""
    rng = np.random.default_rng(0)
    files = {7: "2007_000063.jpg", 12: "ca1.jpeg", 3: "ho2.jpeg"}
    authors = {"images": {str(id_): name for id_, name in files.items()}, "annotations": []}
    coco = {"images": [{"id": id_, "file_name": name} for id_, name in files.items()], "annotations": []}
    for content, names in ((authors, AUTHORS), (coco, COCO)):
        content["categories"] = [
            {"id": 1, "name": "dog", "keypoints": names},
            {"id": 2, "name": "cat", "keypoints": names},
        ]
    for number, photo in enumerate([7, 7, 12, 3]):
        flags = rng.random((20, 1)) < 0.7
        points = np.c_[rng.integers(20, 70, (20, 2)), flags] * flags
        shared = {"image_id": photo, "category_id": number % 2 + 1}
        authors["annotations"].append(shared | {"bbox": [10 + number, 15, 90, 75], "keypoints": points.tolist()})
        flat = (points[AUTHORS_PLACES] * [1, 1, 2]).ravel().tolist()
        box = {"bbox": [10 + number, 15, 80 - number, 60], "area": (80 - number) * 60}
        coco["annotations"].append(shared | box | {"id": number + 1, "keypoints": flat})
    for form, file, content in (("authors", "keypoints.json", authors), ("coco", "labels.json", coco)):
        (tmp_path / form / "images").mkdir(parents=True)
        (tmp_path / form / file).write_text(json.dumps(content))
        for id_, name in files.items():
            Image.new("RGB", (100, 80), (20 * id_, 0, 0)).save(tmp_path / form / "images" / name)
    return tmp_path


def labels_at(root):
    return read_dataset(DataSettings(root=str(root))).splits["all"]


def test_the_authors_form_gives_the_animals_of_its_coco_twin(twins):
    authors, coco = labels_at(twins / "authors"), labels_at(twins / "coco")
    assert authors.skeleton.name == coco.skeleton.name == "animal_pose"
    assert authors.skeleton.in_order_of(COCO) == coco.skeleton
    assert [(photo.id, photo.digest) for photo in authors.photos] == [(photo.id, photo.digest) for photo in coco.photos]
    for name, column in authors.in_order_of(coco.skeleton).columns.items():
        assert name in ("body_area_sources", "records", "occluded") or np.array_equal(column, coco.columns[name]), name


def test_results_in_the_authors_order_score_against_their_file(twins, capsys):
    file = twins / "authors/keypoints.json"
    results = [
        {key: animal[key] for key in ("image_id", "category_id", "keypoints")} | {"score": 1}
        for animal in read(file)["annotations"]
    ]
    (twins / "results.json").write_text(json.dumps(results))
    scores = json_of(evaluate.main, ["--annotations", file, "--predictions", twins / "results.json"], capsys)
    assert (scores["AP"], scores["sigmas"][:4]) == (100, [0.025, 0.025, 0.035, 0.026])


def test_a_box_that_is_not_two_corners_is_named(twins):
    change_json(
        twins / "authors/keypoints.json", lambda content: content["annotations"][1].update(bbox=[50, 9, 40, 30])
    )
    with pytest.raises(UserError, match=r"annotation number 2: bbox is \[50, 9, 40, 30\]. Give left, top, right and"):
        labels_at(twins / "authors")


def test_the_coco_form_as_it_unpacks(data):
    given = read_dataset(DataSettings(root=str(data))).fingerprint
    (data / "VOC2012").mkdir()
    (data / "images").rename(data / "VOC2012/JPEGImages")
    for split in ("train", "val", "test"):
        file = (data / f"annotations/{split}.json").rename(data / f"annotations/animalpose_{split}.json")
        change_json(file, lambda c: [i.update(file_name="VOC2012/JPEGImages/" + i["file_name"]) for i in c["images"]])
    shutil.copy(data / "annotations/animalpose_train.json", data / "annotations/animalpose_trainval.json")
    assert read_dataset(DataSettings(root=str(data))).fingerprint == given
