"""Drawn and stated splits, on images that each test writes."""

import json
from itertools import groupby

import cv2
import numpy as np
import pytest

from datamodules.dataset import training_data
from datamodules.errors import UserError
from datamodules.grouping import find_resampling_units
from datamodules.settings import DataSettings


def render_image(index, scene):
    """Return a frame of `scene` in which one patch has moved by `index`."""
    background = np.random.default_rng(scene).integers(256, size=(6, 8, 3), dtype=np.uint8)
    pixels = cv2.resize(background, (32, 24))
    pixels[2:5, index % 28 : index % 28 + 3] = 255
    pixels[0, 0] = [index % 256, index // 256 % 256, 0]
    return pixels


def write_dataset(directory, images, name="labels.json"):
    """Write a COCO file with one animal an image. Each image is its file name, scene, index and further fields."""
    records = []
    for id_, (file_name, scene, index, fields) in enumerate(images):
        path = directory / file_name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            cv2.imwrite(path, render_image(index, scene))
        records.append({"id": id_, "file_name": file_name, **fields})
    animal = {"category_id": 1, "bbox": [2, 2, 20, 20], "keypoints": [5, 5, 2, 15, 15, 2]}
    content = {
        "categories": [{"id": 1, "name": "pig", "keypoints": ["nose", "tail"]}],
        "images": records,
        "annotations": [animal | {"id": record["id"], "image_id": record["id"]} for record in records],
    }
    (directory / name).write_text(json.dumps(content))
    return directory / name


def get_split_by_name(path, **changes):
    dataset = training_data(DataSettings(root=str(path), **changes))
    return {
        image.path.relative_to(path.parent).as_posix(): name
        for name, labels in dataset.splits.items()
        for image in labels.photos
    }


def list_photos(count):
    return [(f"{index}.png", index, 0, {}) for index in range(count)]


def list_videos(count, name="clip{}"):
    return [(f"{name.format(clip)}/{index}.png", clip, index, {}) for clip in range(count) for index in range(3)]


def list_frames(count, name="frame{:04}.png", start=0, step=1):
    return [(name.format(start + step * index), 0, index, {}) for index in range(count)]


GROWING_DATASETS = {
    "photos": list_photos(240),
    "videos": list_videos(40),
    "frames": list_frames(300),
    "every 25th frame": list_frames(240, step=25),
    "frames from 9000": list_frames(240, start=9000),
}


@pytest.mark.parametrize("name", GROWING_DATASETS)
def test_images_keep_their_splits_when_others_are_added_or_removed(name, tmp_path):
    images = GROWING_DATASETS[name]
    expected = get_split_by_name(write_dataset(tmp_path, images))
    for split, (low, high) in {"train": (0.6, 0.82), "val": (0.08, 0.22), "test": (0.08, 0.22)}.items():
        assert low < list(expected.values()).count(split) / len(images) < high
    third = len(images) // 3
    for subset in (images[:third], images[:-1], images[:third] + images[third + 1 :], images[::-1]):
        assert get_split_by_name(write_dataset(tmp_path, subset)).items() <= expected.items()
    assert get_split_by_name(write_dataset(tmp_path, images), split_seed=1) != expected


@pytest.mark.parametrize("seed", range(5))
def test_few_videos_fill_every_split_and_a_trained_video_is_not_held_out_later(seed, tmp_path):
    trained_names = set()
    for count in range(3, 12):
        splits = get_split_by_name(write_dataset(tmp_path, list_videos(count)), split_seed=seed)
        assert set(splits.values()) == {"train", "val", "test"}
        assert len({(name.partition("/")[0], split) for name, split in splits.items()}) == count
        assert {splits[name] for name in trained_names} <= {"train"}
        trained_names |= {name for name, split in splits.items() if split == "train"}


SEQUENCES = {
    "numbered names": list_frames(120),
    "a constant number last": list_frames(120, name="{:03}_cam2.png"),
    "clock times": [
        (f"pen 12-{index // 3:02}-{index % 3 * 20 + index % 7:02}.png", 0, index, {}) for index in range(120)
    ],
    "one video": [(f"{index}.png", index, 0, {"video_id": "a"}) for index in range(120)],
    "frame indices": [(f"{index * 37 % 120}.png", index, 0, {"frame_index": index}) for index in range(120)],
    "a short sequence": list_frames(20),
}


@pytest.mark.parametrize("fold", [None, 0, 1])
@pytest.mark.parametrize("name", SEQUENCES)
def test_a_sequence_is_split_into_contiguous_blocks(name, fold, tmp_path):
    splits = get_split_by_name(write_dataset(tmp_path, SEQUENCES[name]), fold=fold)
    blocks = [split for split, _ in groupby(splits[image[0]] for image in SEQUENCES[name])]
    assert set(blocks) == {"train", "val", "test"}
    # The first blocks hold few frames where the numbers rise in steps, as the clock's seconds do.
    max_block_count = 1 if fold is not None else 5 if name == "clock times" else 3
    assert max(blocks.count("val"), blocks.count("test")) <= max_block_count


@pytest.mark.parametrize(("images", "split_by"), [(list_photos(120), "video"), (list_frames(120), "image")])
def test_unrelated_images_and_split_by_image_are_drawn_independently(images, split_by, tmp_path):
    splits = get_split_by_name(write_dataset(tmp_path, images), split_by=split_by)
    assert len(list(groupby(splits[image[0]] for image in images))) > 30


@pytest.mark.parametrize(("fold", "max_neighbor_count"), [(None, 2), (0, 1), (1, 1)])
def test_real_pig_frames_in_test_rarely_have_a_neighbor_in_train(fold, max_neighbor_count, real_data):
    splits = get_split_by_name(real_data / "pig-postures/annotations.json", fold=fold)
    names = [splits[name] for name in sorted(splits)]
    test_indices = [index for index, name in enumerate(names) if name == "test"]
    assert len(test_indices) >= 10
    assert sum("train" in names[max(0, index - 1) : index + 2] for index in test_indices) <= max_neighbor_count


@pytest.mark.parametrize("changes", [{}, {"fold": 0}, {"split_by": "image"}])
def test_roboflow_copies_of_an_image_share_a_split(changes, tmp_path):
    images = [(f"p{index // 3}_jpg.rf.{index:032x}.png", index, 0, {}) for index in range(90)]
    splits = get_split_by_name(write_dataset(tmp_path, images), **changes)
    assert len({(name.partition(".")[0], split) for name, split in splits.items()}) == 30


def test_directories_named_after_the_categories_are_no_videos(tmp_path):
    path = write_dataset(
        tmp_path, [(f"{'pig' if index % 2 else 'cow'}/{index}.png", index, 0, {}) for index in range(40)]
    )
    content = json.loads(path.read_text())
    content["categories"].append(content["categories"][0] | {"id": 2, "name": "Cow"})
    path.write_text(json.dumps(content))
    assert training_data(DataSettings(root=str(path))).split_method == "split by image with seed 0"


EXPECTED_SPLITS = ["train"] * 6 + ["val"] * 3 + ["test"] * 2


@pytest.mark.parametrize(
    "spellings", [("train", "valid", "test"), ("Training", "Validation", " TEST"), (None, "dev", "testing")]
)
def test_split_fields_are_followed_in_any_spelling(spellings, tmp_path):
    spelling = dict(zip(("train", "val", "test"), spellings, strict=True))
    images = [(f"{index}.png", index, 0, {"split": spelling[name]}) for index, name in enumerate(EXPECTED_SPLITS)]
    assert get_split_by_name(write_dataset(tmp_path, images)) == {
        f"{index}.png": name for index, name in enumerate(EXPECTED_SPLITS)
    }


@pytest.mark.parametrize("template", ["{}/{}.png", "images/{}2017/{}.png", "{}/clip/{}.png"])
def test_directories_named_after_splits_are_followed(template, tmp_path):
    expected = {template.format(name, index): name for index, name in enumerate(EXPECTED_SPLITS)}
    images = [(name, index, 0, {}) for index, name in enumerate(expected)]
    assert get_split_by_name(write_dataset(tmp_path / "test", images)) == expected


def test_an_unknown_split_value_is_refused(tmp_path):
    images = [(f"{index}.png", index, 0, {"split": name}) for index, name in enumerate(["train", "holdout"])]
    with pytest.raises(UserError, match="image id 1: split is 'holdout'"):
        get_split_by_name(write_dataset(tmp_path, images))


def count_units(path, split, **changes):
    settings = DataSettings(root=str(path), **changes)
    dataset = training_data(settings)
    return np.bincount(
        find_resampling_units(dataset.splits, settings.split_by, dataset.stated_split_names)[split]
    ).tolist()


def test_resampling_units_are_the_units_that_were_split(tmp_path):
    assert set(count_units(write_dataset(tmp_path / "videos", list_videos(30)), "val")) == {3}
    assert set(count_units(write_dataset(tmp_path / "photos", list_photos(60)), "val")) == {1}
    frames = write_dataset(tmp_path / "frames", list_frames(128))
    assert count_units(frames, "val") == [3, 5, 10]
    assert set(count_units(frames, "val", split_by="image")) == {1}
    fields = [{"split": "train" if index < 4 else "val", "video_id": index // 2} for index in range(10)]
    given = write_dataset(tmp_path / "given", [(f"{index}.png", index, 0, fields[index]) for index in range(10)])
    assert count_units(given, "val") == [2, 2, 2]
