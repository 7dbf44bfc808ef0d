import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from datamodules import pixel_cache
from datamodules.crops import TrainCrops
from datamodules.dataset import training_data
from datamodules.errors import UserError
from datamodules.labels import Photo
from datamodules.photo_checks import check_photos
from datamodules.photos import read_photo
from datamodules.pixel_cache import PixelCache, fill
from datamodules.sampling import Draw
from datamodules.settings import DataSettings

BYTES = 40 * 30 * 3


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """Lists the files of a cache of this test's own."""
    monkeypatch.setenv("FAUNAPOSE_CACHE", str(tmp_path / "cache"))
    return lambda: sorted((tmp_path / "cache/pixels").iterdir())


def cache_of(folder, seeds):
    photos = [Photo(at, folder / f"{at}.jpg") for at in range(len(seeds))]
    for photo, seed in zip(photos, seeds, strict=True):
        cv2.imwrite(photo.path, np.random.default_rng(seed).integers(256, size=(30, 40, 3), dtype=np.uint8))
    return PixelCache(check_photos(photos, folder)[0])


def assert_right(cache):
    for at, photo in enumerate(cache.photos):
        np.testing.assert_array_equal(cache[at], read_photo(photo))


def test_samples_are_the_same_and_another_run_decodes_nothing(rendered, monkeypatch):
    settings = DataSettings(root=str(rendered), color=0.5, occlusion=0.5)
    labels = training_data(settings).split("train")
    crops = TrainCrops(labels, settings)
    expected = [crops[Draw(at, at)] for at in range(20)]
    fill([crops.pixels])
    monkeypatch.setattr(cv2, "imdecode", None)
    unchecked = [replace(photo, digest="") for photo in labels.photos]
    again = TrainCrops(replace(labels, photos=check_photos(unchecked, labels.file)[0]), settings)
    fill([again.pixels])
    torch.testing.assert_close([again[Draw(at, at)] for at in range(20)], expected, rtol=0, atol=0)


def test_a_photo_that_changes_is_never_served_stale(tmp_path, stored):
    fill([cache_of(tmp_path, [0])])
    before = (tmp_path / "0.jpg").stat()
    changed = cache_of(tmp_path, [1])
    os.utime(tmp_path / "0.jpg", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_right(changed)
    # It changes once more between its check and the filling.
    cache_of(tmp_path, [2])
    fill([changed])
    assert len(stored()) == 1


def test_a_photo_that_has_gone_leaves_the_others_stored(tmp_path, stored):
    cache = cache_of(tmp_path, [0, 1, 2])
    (tmp_path / "1.jpg").unlink()
    fill([cache])
    assert len(stored()) == 2
    with pytest.raises(UserError, match="is missing"):
        cache[1]


def test_the_limit_holds_and_the_oldest_make_room(tmp_path, stored, monkeypatch):
    monkeypatch.setenv(pixel_cache.LIMIT_VARIABLE, str(5.5 * BYTES / 1e9))
    fill([cache_of(tmp_path, [0, 1])])
    oldest = stored()
    for file in oldest:
        os.utime(file, (0, 0))
    fill([cache_of(tmp_path, [2, 3])])
    fill([cache_of(tmp_path, [4, 5, 6])])
    assert (len(stored()), set(oldest) & set(stored())) == (5, set())
    many = cache_of(tmp_path, range(10, 19))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fill, [[many]] * 3))
    assert sum(file.stat().st_size for file in stored()) == 5 * BYTES
    assert_right(many)
    monkeypatch.setenv(pixel_cache.LIMIT_VARIABLE, "0")
    fill([many])
    assert stored() == []
    monkeypatch.setenv(pixel_cache.LIMIT_VARIABLE, "lots")
    with pytest.raises(UserError, match="number of gigabytes"):
        fill([many])


def test_a_damaged_entry_or_a_full_disk_costs_only_speed(tmp_path, stored, monkeypatch):
    cache = cache_of(tmp_path, [0, 1])
    fill([cache])
    for file, length in zip(stored(), (0, 99), strict=True):
        os.truncate(file, length)
    assert_right(cache)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: os.close(-1))
        fill([cache])
    assert not (tmp_path / "cache/pixels").exists()
    assert_right(cache)
    fill([cache])
    assert [file.stat().st_size for file in stored()] == [BYTES] * 2
