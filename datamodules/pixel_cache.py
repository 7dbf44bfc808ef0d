"""Decoded photos on disk, which all workers and runs map into memory.

An entry is named by the hash of the photo's bytes, so it is never stale, and it holds the very pixels that decoding
gives, so it changes no result. What is not in the cache is decoded.
"""

import hashlib
import mmap
import os
import re
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil
from filelock import FileLock
from tqdm import tqdm

from datamodules.cache import cache_folder
from datamodules.errors import UserError
from datamodules.geometry import resized
from datamodules.labels import Array, Photo
from datamodules.photos import decode_photo, read_photo

LIMIT_VARIABLE = "FAUNAPOSE_CACHE_GB"
MEMORY_SHARE = 0.5
"""Past what the system can keep in memory, reading raw pixels from disk is no faster than decoding."""
DISK_SHARE = 0.25
MAX_DEFAULT_BYTES = 32e9
NAME = re.compile(rf"(\w+)-(\d+)x(\d+)-\d+x\d+-{re.escape(cv2.__version__)}")


class PixelCache:
    """Of checked photos, at their own sizes or at these (P, 2) widths and heights."""

    def __init__(self, photos: Sequence[Photo], sizes: Array | None = None) -> None:
        self.photos, folder = photos, _folder()
        self.sizes = np.array([photo.size for photo in photos]) if sizes is None else sizes
        # A photo's own size is in the name, as it tells whether an EXIF turn applies.
        self.files = [
            folder / "{}-{}x{}-{}x{}-{}".format(photo.digest, *photo.size or (), *size, cv2.__version__)
            for photo, size in zip(photos, self.sizes.tolist(), strict=True)
        ]

    def __getitem__(self, index: int) -> Array:
        """(H, W, 3) RGB bytes, which may be read-only."""
        width, height = self.sizes[index].tolist()
        try:
            with self.files[index].open("rb", buffering=0) as stream:
                mapped = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            return np.frombuffer(mapped, np.uint8).reshape(height, width, 3)
        except (OSError, ValueError):
            return resized(read_photo(self.photos[index]), self.sizes[index])

    def store(self, index: int) -> None:
        photo, file = self.photos[index], self.files[index]
        content, partial = b"", file.with_name(f"{file.name}.partial")
        # A photo that has gone is no fault of the cache's. Reading it for a sample will tell the user.
        with suppress(OSError):
            content = photo.path.read_bytes()
        if hashlib.sha256(content).hexdigest() == photo.digest:
            with partial.open("wb") as stream:
                stream.write(resized(decode_photo(content, photo), self.sizes[index]).data)
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(file)


def fill(caches: Sequence[PixelCache]) -> None:
    """Store as many of these photos as the limit allows. A full or read-only disk costs speed alone."""
    with suppress(OSError):
        (folder := _folder()).mkdir(mode=0o700, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            missing = _make_room(folder, caches)
            try:
                with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
                    stored = pool.map(lambda entry: entry[0].store(entry[1]), missing)
                    list(tqdm(stored, "Caching photos", len(missing), leave=False, delay=2))
            except OSError:
                # A quota does not show as a lack of free space, and the run's checkpoints need the room.
                shutil.rmtree(folder)


def _make_room(folder: Path, caches: Sequence[PixelCache]) -> list[tuple[PixelCache, int]]:
    """Removes the entries that were used longest ago, and returns the photos to store."""
    present = {file: file.stat() for file in folder.iterdir()}
    room = _limit(folder, sum(status.st_size for status in present.values()))
    wanted, missing = set(), []
    for cache in caches:
        for index, (file, size) in enumerate(zip(cache.files, (3 * cache.sizes.prod(axis=1)).tolist(), strict=True)):
            if file not in wanted and size <= room:
                wanted.add(file)
                room -= size
                if file in present and present[file].st_size == size:
                    file.touch()
                else:
                    missing.append((cache, index))
    for file in sorted(present.keys() - wanted, key=lambda file: -present[file].st_mtime):
        room -= present[file].st_size
        if room < 0 or file.suffix == ".partial":
            file.unlink()
    return missing


def cached_sizes() -> dict[str, tuple[int, int]]:
    """The stored photos' own widths and heights, by their digests."""
    with suppress(OSError):
        names = (NAME.fullmatch(file.name) for file in _folder().iterdir())
        return {name[1]: (int(name[2]), int(name[3])) for name in names if name}
    return {}


def _folder() -> Path:
    return cache_folder() / "pixels"


def _limit(folder: Path, used: int) -> float:
    if not (given := os.environ.get(LIMIT_VARIABLE)):
        disk = shutil.disk_usage(folder).free + used
        return min(MAX_DEFAULT_BYTES, MEMORY_SHARE * psutil.virtual_memory().total, DISK_SHARE * disk)
    try:
        return float(given) * 1e9
    except ValueError as error:
        raise UserError(f"{LIMIT_VARIABLE} is {given}. Give a number of gigabytes, or 0 for no cache.") from error
