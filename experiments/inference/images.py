"""Image files and arrays as an input."""

import re
from collections.abc import Generator, Iterable, Sequence, Sized
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from datamodules.errors import UserError, require
from datamodules.labels import Array, Photo
from datamodules.paths import PHOTO_SUFFIXES, files_under
from datamodules.photos import read_photo, require_few_pixels
from experiments.inference.options import Options
from experiments.inference.overlap import ahead
from experiments.inference.poses import Frame
from experiments.inference.source import Source

VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".mts", ".mpg", ".wmv")
MAX_READERS = 4


class Stills(Source):
    """With `fps` they are a sequence."""

    def __init__(self, count: int | None, options: Options) -> None:
        super().__init__()
        self.stride, self.fps = int(options.stride), options.fps
        self.step, self.expected = self.fps and self.stride / self.fps, count and -(-count // self.stride)
        self.end = count / self.fps if count and self.fps else None

    def frame(self, pixels: Array, number: int, **known: Any) -> Frame:
        return Frame.of(pixels, number, time=self.fps and number / self.fps, duration=self.step or 0.0, **known)


class Photos(Stills):
    """One that cannot be read is a problem, and the others go on."""

    def __init__(self, photos: Sequence[Photo], folder: Path, options: Options) -> None:
        super().__init__(len(photos), options)
        self.photos, self.folder, self.readers = photos, folder, min(MAX_READERS, torch.get_num_threads())

    def __iter__(self) -> Generator[Frame, None, None]:
        numbers = range(0, len(self.photos), self.stride)
        with closing(ahead(self._read, numbers, self.readers)) as frames:
            for frame in frames:
                if isinstance(frame, Frame):
                    yield frame
                else:
                    self.problems.append(frame)

    def _read(self, number: int) -> Frame | str:
        photo = self.photos[number]
        try:
            require_few_pixels(photo.path)
            pixels = read_photo(photo)
        except (UserError, OSError) as error:
            return str(error)
        file = photo.path.relative_to(self.folder) if photo.path.is_relative_to(self.folder) else photo.path
        return self.frame(pixels, number, image_id=photo.id, file=file.as_posix())


class Arrays(Stills):
    def __init__(self, given: Any, options: Options) -> None:
        # A last axis of 1, 3 or 4 holds one image's channels.
        one = hasattr(given, "ndim") and (given.ndim == 2 or (given.ndim == 3 and given.shape[2] in (1, 3, 4)))
        arrays = [given] if one or not isinstance(given, Iterable) else given
        super().__init__(len(arrays) if isinstance(arrays, Sized) else None, options)
        frames = (self.frame(_as_rgb(own, at), at) for at, own in islice(enumerate(arrays), 0, None, self.stride))
        # The first is checked at once, before the output directory is created.
        self.frames = chain(list(islice(frames, 1)), frames)

    def __iter__(self) -> Generator[Frame, None, None]:
        yield from self.frames


def _as_rgb(given: Any, number: int) -> Array:
    """A copy, as a camera's loop may fill the same array again while this frame waits its turn."""
    pixels = np.asarray(given)
    require(
        pixels.dtype == np.uint8 and pixels.ndim > 1 and pixels.size and pixels.shape[2:] in ((), (1,), (3,), (4,)),
        f"Image {number} is an array of {pixels.dtype} with the shape {pixels.shape}. "
        "Give uint8 with the shape (height, width, 3) for RGB, or (height, width) for grey.",
    )
    return np.broadcast_to(np.atleast_3d(pixels)[..., :3], (*pixels.shape[:2], 3)).copy()


def photo_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images under a folder, with frame2 before frame10, and its videos."""
    found = sorted(files_under(folder, PHOTO_SUFFIXES + VIDEO_SUFFIXES), key=_by_numbers)
    videos = [file for file in found if file.suffix.lower() in VIDEO_SUFFIXES]
    return [file for file in found if file.suffix.lower() in PHOTO_SUFFIXES], videos


def _by_numbers(file: Path) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", file.as_posix()))]
