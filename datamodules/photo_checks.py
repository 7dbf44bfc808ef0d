"""Checking all of a data set's photos before any work starts."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
from tqdm import tqdm

from datamodules.errors import UserError
from datamodules.labels import Photo
from datamodules.paths import on_disk
from datamodules.photos import decode_photo, photo_bytes, require_few_pixels
from datamodules.pixel_cache import cached_sizes


def check_photos(photos: Sequence[Photo], file: Path) -> tuple[tuple[Photo, ...], list[str]]:
    """The photos with their sizes and digests, and a problem for each that does not decode, which gets neither."""

    known = cached_sizes()

    def check(photo: Photo) -> tuple[Photo, str]:
        try:
            return photo if photo.digest else _checked(photo, known), ""
        except (UserError, OSError) as error:
            return photo, f"{photo.place(file)}: {error}"

    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        checked = list(tqdm(pool.map(check, photos), "Checking photos", len(photos), leave=False, delay=2))
    return tuple(photo for photo, _ in checked), [problem for _, problem in checked if problem]


def _checked(photo: Photo, known: dict[str, tuple[int, int]]) -> Photo:
    """Bytes that the cache holds at the stated size have decoded before."""
    photo = replace(photo, path=on_disk(photo.path))
    content = photo_bytes(photo)
    digest = hashlib.sha256(content).hexdigest()
    if not photo.size or known.get(digest) != photo.size:
        require_few_pixels(photo.path)
        height, width, _ = decode_photo(content, photo).shape
        photo = replace(photo, size=(width, height))
    return replace(photo, digest=digest)
