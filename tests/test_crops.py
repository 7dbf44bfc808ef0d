from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from datamodules.crops import ScoringCrops, TrainCrops
from datamodules.dataset import read_dataset
from datamodules.geometry import to_photo
from datamodules.labels import Photo
from datamodules.sampling import Draw, EpochBatches
from datamodules.settings import DataSettings
from lightning_modules.codec import decode_heatmaps, draw_heatmaps
from lightning_modules.heatmaps import HeatmapModule

SIZE, CELLS = 128, 32
CELL = (SIZE - 1) / (CELLS - 1)


@pytest.fixture(scope="module")
def labels(rendered):
    return read_dataset(DataSettings(root=str(rendered))).split("train")


def round_trip(points, rule="dark"):
    return decode_heatmaps(draw_heatmaps(points, SIZE, CELLS, 2.0), SIZE, 2.0, rule)[..., :2]


def test_a_keypoint_survives_augmentation_heatmap_and_decoding(labels):
    crops = TrainCrops(labels, DataSettings(image_size=SIZE))
    flips, errors = 0, []
    for seed in range(200):
        position = seed % len(crops)
        animal, sample = crops.animals[position], crops[Draw(position, seed)]
        truth = labels.keypoints[animal]
        matrix, mirrored = crops.augmentation.geometry(
            labels.boxes[animal], truth[labels.labelled[animal]], np.random.default_rng(seed)
        )
        flips += mirrored
        truth = truth[labels.skeleton.mirror] if mirrored else truth
        found = to_photo(round_trip(sample.keypoints[None])[0].numpy(), matrix)
        cells = np.linalg.norm(found - truth, axis=1) * np.linalg.norm(matrix[0, :2]) / CELL
        errors += cells[sample.labelled].tolist()
    assert 70 < flips < 130
    assert np.median(errors) < 0.005
    assert max(errors) < 0.05


@pytest.mark.parametrize(("rule", "bound"), [("dark", 0.02), ("quarter", 0.251)])
def test_decoding_error_in_cells(rule, bound):
    points = CELL + torch.rand(8, 50, 2, generator=torch.Generator().manual_seed(0)) * (SIZE - 1 - 2 * CELL)
    assert (round_trip(points, rule) - points).abs().max() / CELL < bound


@pytest.mark.parametrize("value", [0.0, -1.0, 0.5])
def test_flat_heatmaps_decode_to_a_point_in_the_crop(value):
    found = decode_heatmaps(torch.full((1, 1, CELLS, CELLS), value), SIZE, 2.0, "dark")[0, 0]
    assert ((found[:2] >= 0) & (found[:2] <= SIZE - 1)).all()


def test_pixels_move_with_their_keypoints_and_a_flip_swaps_sides(labels, tmp_path):
    labels = labels.of_photos([0])
    points = labels.keypoints.copy()
    points[0, :2] = labels.boxes[0, :2] + labels.boxes[0, 2:] * [[0.3, 0.5], [0.7, 0.5]]
    y, x = np.mgrid[:208, :288]
    left_eye = 255 * np.exp(-((x - points[0, 0, 0]) ** 2 + (y - points[0, 0, 1]) ** 2) / 18)
    cv2.imwrite(str(tmp_path / "dot.png"), left_eye.round().astype(np.uint8))
    labels = replace(labels, photos=(Photo(1, tmp_path / "dot.png", (288, 208)),), keypoints=points)
    for flip, eye in ((0.0, 0), (1.0, 1)):
        for seed in range(10):
            sample = TrainCrops(labels, DataSettings(image_size=SIZE, flip=flip, half_body=0, zoom=0.2))[Draw(0, seed)]
            weights = sample.images[..., 0].numpy()
            centroid = [np.average(axis, weights=weights) for axis in np.mgrid[:SIZE, :SIZE][::-1]]
            assert centroid == pytest.approx(sample.keypoints[eye].tolist(), abs=0.1)


def test_nothing_flips_without_pairs(labels):
    crops = TrainCrops(replace(labels, skeleton=replace(labels.skeleton, pairs=())), DataSettings(flip=1.0))
    assert not crops.augmentation.geometry(labels.boxes[0], labels.keypoints[0], np.random.default_rng(0))[1]


def test_colour_and_occlusion_follow_the_seed_and_leave_the_keypoints(labels):
    still = DataSettings(image_size=64, flip=0, half_body=0, rotation=0, zoom=0)
    plain, jittered = TrainCrops(labels, still), TrainCrops(labels, replace(still, color=1.0, occlusion=1.0))
    assert torch.equal(jittered[Draw(0, 1)].images, jittered[Draw(0, 1)].images)
    assert not torch.equal(jittered[Draw(0, 1)].images, jittered[Draw(0, 2)].images)
    assert torch.equal(jittered[Draw(0, 1)].keypoints, plain[Draw(0, 1)].keypoints)


def test_repeats_that_pad_a_split_count_once(labels):
    crops = ScoringCrops(labels.of_photos(range(3)), DataSettings(image_size=SIZE))
    decoded = np.random.default_rng(0).uniform(0, SIZE, (len(crops), 17, 3))
    whole = (np.arange(len(crops)), decoded)
    padded = HeatmapModule.assemble(crops, [whole, (np.array([0]), decoded[:1])])
    assert np.array_equal(padded.keypoints, HeatmapModule.assemble(crops, [whole]).keypoints)


def batches(step=0, rank=0, world=1, animals=12):
    return list(EpochBatches(animals, 4, 3, 0, lambda: step, rank, world))


def test_an_epoch_sees_each_animal_once_and_the_next_one_differs():
    assert sorted(draw.position for batch in batches() for draw in batch) == list(range(12))
    assert batches(step=3) != batches() == batches()


def test_devices_share_out_the_same_global_batches():
    for whole, first, second in zip(batches(), batches(rank=0, world=2), batches(rank=1, world=2), strict=True):
        assert sorted(first + second) == sorted(whole)


def test_fewer_animals_than_a_batch_still_fill_it_with_different_crops():
    assert [len(set(batch)) for batch in batches(animals=1)] == [4, 4, 4]
