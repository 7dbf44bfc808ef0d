import shutil

import numpy as np
import pytest
from PIL import Image

from datamodules.dataset import read_dataset, with_splits
from datamodules.errors import UserError
from datamodules.labels import Photo
from datamodules.photos import read_photo
from datamodules.settings import DataSettings
from datamodules.synthetic.quadrupeds import write_quadrupeds


def load(root, **changes):
    settings = DataSettings(root=str(root), **changes)
    return with_splits(read_dataset(settings), settings)


def ids(dataset):
    return {name: {photo.id for photo in labels.photos} for name, labels in dataset.splits.items()}


@pytest.mark.parametrize(
    ("name", "skeleton", "animals"),
    [
        ("sheep", "livestock", {"train": 462, "val": 131, "test": 66}),
        ("ap10k-sample", "ap10k", {"train": 1, "val": 1}),
        ("animalpose-sample", "animal_pose", {"train": 1, "val": 1}),
    ],
)
def test_real_data_loads(real_data, name, skeleton, animals):
    dataset = load(real_data / name)
    assert (dataset.skeleton.name, dataset.synthetic) == (skeleton, False)
    assert {split: len(labels.usable) for split, labels in dataset.splits.items()} == animals


def test_rendering_is_seeded_and_marked_synthetic(rendered, tmp_path):
    write_quadrupeds(tmp_path / "same", 60)
    write_quadrupeds(tmp_path / "other", 60, seed=1)
    dataset = load(rendered)
    assert (dataset.skeleton.name, dataset.title) == ("ap10k", "quadrupeds (synthetic)")
    assert dataset.fingerprint == load(tmp_path / "same").fingerprint != load(tmp_path / "other").fingerprint


def test_the_fingerprint_follows_labels_and_photos(data, edit):
    seen = {load(data).fingerprint}
    edit("train", lambda content: content["annotations"][0]["keypoints"].__setitem__(6, 1.5))
    seen.add(load(data).fingerprint)
    Image.new("RGB", (288, 208)).save(data / "images/000020.jpg")
    assert len(seen | {load(data).fingerprint}) == 3


def test_a_lone_file_is_split_by_image_from_its_own_seed(data):
    file = data / "annotations/train.json"
    splits = ids(load(file))
    assert {name: len(photos) for name, photos in splits.items()} == pytest.approx(
        {"train": 35, "val": 7.5, "test": 7.5}, abs=6
    )
    assert sum(map(len, splits.values())) == len(set().union(*splits.values())) == 50
    assert splits == ids(load(file)) != ids(load(file, split_seed=1))


def test_animals_stay_with_their_photos_through_a_split(data):
    def boxes(labels):
        return {(labels.photos[photo].id, *box) for photo, box in zip(labels.photo_index, labels.boxes, strict=True)}

    parts = load(data / "annotations/train.json").splits.values()
    assert set().union(*map(boxes, parts)) == boxes(load(data).splits["train"])


@pytest.mark.parametrize("named_by", ["field", "folder"])
def test_a_videos_frames_stay_together(data, edit, named_by):
    def name_videos(content):
        for image in content["images"]:
            video = f"clip{image['id'] % 7}"
            if named_by == "field":
                image["video_id"] = video
            else:
                (data / "images" / video).mkdir(exist_ok=True)
                shutil.move(data / "images" / image["file_name"], data / "images" / video)
                image["file_name"] = f"{video}\\{image['file_name']}"

    dataset = load(edit("train", name_videos))
    assert sorted(video for photos in ids(dataset).values() for video in {id_ % 7 for id_ in photos}) == list(range(7))
    assert "by video" in dataset.split_method


def test_one_video_is_split_by_time_block_unless_images_are_asked_for(edit):
    file = edit("train", lambda content: [image.update(video_id=0) for image in content["images"]])
    assert load(file).split_method == "split by time block with seed 0"
    assert load(file, split_by="image").split_method == "split by image with seed 0"


def test_copies_of_a_photo_land_in_one_split(data):
    for number in range(11, 25):
        shutil.copy(data / "images/000010.jpg", data / f"images/{number:06}.jpg")
    assert any(photos >= set(range(11, 26)) for photos in ids(load(data / "annotations/train.json")).values())


def test_a_missing_val_is_drawn_from_train(data):
    given = ids(load(data))
    (data / "annotations/val.json").unlink()
    drawn = ids(load(data))
    assert (drawn["test"], drawn["train"] | drawn["val"]) == (given["test"], given["train"])
    assert not drawn["train"] & drawn["val"]


def test_ap10k_layout_and_its_split_number(data):
    given = ids(load(data))
    (data / "images").rename(data / "data")
    for name, other in (("train", "train"), ("val", "test"), ("test", "val")):
        shutil.copy(data / f"annotations/{name}.json", data / f"annotations/ap10k-{other}-split2.json")
        (data / f"annotations/{name}.json").rename(data / f"annotations/ap10k-{name}-split1.json")
    assert ids(load(data)) == given
    assert ids(load(data, split_number=2))["val"] == given["test"]


def test_all_bad_records_are_reported_in_one_pass(data, edit):
    def damage(content):
        first, second, third, fourth = content["annotations"][:4]
        first["bbox"][2], second["image_id"], third["keypoints"][:3] = -5, 999, [float("nan"), 1, 2]
        del fourth["bbox"]

    edit("val", damage)
    with pytest.raises(UserError) as raised:
        load(data)
    for part in ("1: bbox is", "2: image_id 999", "3: a labelled keypoint", "4: bbox is missing"):
        assert f"val.json: annotation id {part}" in str(raised.value)


def test_a_truncated_file_and_a_second_data_set_are_refused(data):
    file = data / "annotations/train.json"
    shutil.copy(file, data / "more.json")
    with pytest.raises(UserError, match="several label files"):
        load(data)
    (data / "more.json").unlink()
    file.write_text(file.read_text()[:500])
    with pytest.raises(UserError, match=r"train\.json: not valid JSON"):
        load(data)


def test_animals_that_cannot_be_used_are_counted_aloud(data, edit):
    def blank(content):
        content["annotations"][0]["iscrowd"], content["annotations"][1]["keypoints"] = 1, [0] * 51

    before = len(load(data).split("train").usable)
    edit("train", blank)
    dataset = load(data)
    assert len(dataset.split("train").usable) == before - 2
    assert dataset.notes[0].startswith("train.json: 1 crowds")
    assert dataset.notes[1].startswith("train.json: 1 animals have no labelled keypoint")


def test_the_stated_size_tells_whether_exif_rotation_applies(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = tmp_path / "téléphone 写真.JPG"
    Image.new("RGB", (40, 20), (250, 0, 0)).save(file, exif=exif)
    assert read_photo(Photo(1, file, (20, 40))).shape == (40, 20, 3)
    assert read_photo(Photo(1, file, (40, 20)))[0, 0].argmax() == 0
    with pytest.raises(UserError, match="the labels say"):
        read_photo(Photo(1, file, (80, 40)))


def test_sixteen_bit_grey_is_scaled_not_clipped(tmp_path):
    Image.fromarray(np.full((4, 4), 128 * 256, np.uint16)).save(tmp_path / "grey.png")
    assert read_photo(Photo(1, tmp_path / "grey.png"))[0, 0].tolist() == [128] * 3
