"""Which images are frames of one recording, judged by their frame indices, or by their names and pixels."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from datamodules.labels import Array, Photo
from datamodules.photos import read_photo

ROBOFLOW_SUFFIX = re.compile(r"(_(jpe?g|png|webp|bmp|tiff?))?\.rf\.[0-9a-z]+$", re.IGNORECASE)
CLOCK_TIME = re.compile(r"(?<!\d)([01]\d|2[0-3])([-_.:])([0-5]\d)\2([0-5]\d)(?=\D*$)")
NUMBER = re.compile(r"([0-9]{1,15})")
THUMBNAIL_SIZE = (16, 16)
MAX_COMPARED_PAIRS = 32
MIN_SIMILAR_FRACTION = 0.25
"""Of neighboring images. Labeled frames skip through a recording, so many neighbors show different scenes."""
MIN_CORRELATION = 0.5
"""Between similar thumbnails. Unrelated photos of dogs have a median of 0.05, and frames of one pen 0.9."""
MAX_MEAN_DIFFERENCE = 4
"""In gray levels. On a uniform background the correlation depends on the moving animal alone."""


class FrameKey(NamedTuple):
    """The name of a sequence, and a number that increases with time in it."""

    sequence: str
    number: int


def get_source_name(path: Path) -> str:
    """Return the file's stem without the suffix that distinguishes Roboflow's augmented copies of one image."""
    return ROBOFLOW_SUFFIX.sub("", path.stem)


def number_video_frames(images: Sequence[Photo]) -> list[int]:
    """Number the frames of one video: by frame index, else by the number in their names, else in listed order."""
    if all(image.frame is not None for image in images):
        return [image.frame or 0 for image in images]
    names = [get_source_name(image.path) for image in images]
    numbers_by_name = [NUMBER.findall(_replace_clock_time(name)) for name in names]
    for column in zip(*map(reversed, numbers_by_name), strict=False):
        if len(set(column)) == len(set(names)):
            return list(map(int, column))
    return list(range(len(images)))


def find_sequences(images: Sequence[Photo], names: Sequence[str]) -> list[FrameKey | None]:
    """Return each image's key, or None for an image that is in no sequence.

    Args:
        names: Each image's name, with the directories that distinguish recordings.
    """
    indexed_keys = [None if image.frame is None else FrameKey("", image.frame) for image in images]
    if None not in indexed_keys and len(set(indexed_keys)) == len(images):
        return indexed_keys
    # Frame indices that repeat restart in each recording or split, so numbered names take precedence.
    parts = [NUMBER.split(_replace_clock_time(name)) for name in names]
    indices_by_pattern = defaultdict(list)
    for index, name_parts in enumerate(parts):
        indices_by_pattern[tuple(name_parts[::2])].append(index)
    keys = indexed_keys
    for pattern, indices in indices_by_pattern.items():
        for part_index in reversed(range(1, 2 * len(pattern) - 1, 2)):
            candidates = {index: _build_frame_key(parts[index], part_index) for index in indices}
            if _is_sequence({key: images[index] for index, key in candidates.items()}):
                for index, key in candidates.items():
                    keys[index] = key
                break
    return keys


def _replace_clock_time(name: str) -> str:
    """Replace a final time such as 12-30-05 by its seconds since midnight."""
    return CLOCK_TIME.sub(lambda match: str(3600 * int(match[1]) + 60 * int(match[3]) + int(match[4])), name)


def _build_frame_key(name_parts: list[str], part_index: int) -> FrameKey:
    sequence = "".join([*name_parts[:part_index], "#", *name_parts[part_index + 1 :]])
    return FrameKey(sequence, int(name_parts[part_index]))


def _is_sequence(image_by_key: dict[FrameKey, Photo]) -> bool:
    """Test whether most images have a neighbor by number, and enough of these neighbors look similar."""
    pairs = [(first, second) for first, second in pairwise(sorted(image_by_key)) if first.sequence == second.sequence]
    if 2 * len(pairs) < len(image_by_key):
        return False
    pairs = pairs[:: -(-len(pairs) // MAX_COMPARED_PAIRS)]
    similar_count = sum(_are_similar(image_by_key[first], image_by_key[second]) for first, second in pairs)
    return similar_count >= MIN_SIMILAR_FRACTION * len(pairs)


def _are_similar(first: Photo, second: Photo) -> bool:
    if first.size != second.size:
        return False
    thumbnails = np.array([_read_thumbnail(first), _read_thumbnail(second)])
    if np.abs(thumbnails[0] - thumbnails[1]).mean() <= MAX_MEAN_DIFFERENCE:
        return True
    return bool(thumbnails.std(axis=1).all() and np.corrcoef(thumbnails)[0, 1] >= MIN_CORRELATION)


@cache
def _read_thumbnail(image: Photo) -> Array:
    return cv2.resize(read_photo(image), THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).mean(axis=2).ravel()
