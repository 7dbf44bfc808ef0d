"""Which images a run was trained, validated and tested on, identified by their content."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from tqdm import tqdm

from datamodules.labels import Array, Labels, Photo
from datamodules.paths import folded
from datamodules.pixel_cache import PixelCache
from datamodules.sequences import get_source_name

THUMBNAIL_SIZE = (8, 8)
MAX_THUMBNAIL_DIFFERENCE = 2
"""In gray levels. Recompressing or resizing an image changes the mean of a 64th of it by less."""
UNKNOWN = ""


class ImageSignature(NamedTuple):
    """An image's name without its extension, the SHA-256 of its file and of its pixels, and a gray thumbnail as hex."""

    name: str
    file_digest: str
    pixel_digest: str
    thumbnail: str


@dataclass(frozen=True)
class SplitMembership:
    """The split of each known image. "train" includes the training images of the runs that this one started from."""

    split_by_signature: dict[ImageSignature, str]

    @classmethod
    def from_splits(cls, splits: dict[str, Labels]) -> Self:
        images = [image for labels in splits.values() for image in labels.photos]
        names = [name for name, labels in splits.items() for _ in labels.photos]
        return cls(dict(zip(compute_signatures(images), names, strict=True)))

    @classmethod
    def from_json(cls, text: str) -> Self:
        splits = json.loads(text)["splits"]
        return cls({ImageSignature(*row): name for name, rows in splits.items() for row in rows})

    def to_json(self) -> str:
        splits = defaultdict(list)
        for signature, name in self.split_by_signature.items():
            splits[name].append(signature)
        return json.dumps({"columns": ["name", "file_sha256", "pixel_sha256", "thumbnail"], "splits": splits})

    def merge(self, other: "SplitMembership | None") -> "SplitMembership":
        """Add the images of `other`. An image that either trained on is in train."""
        other_splits = other.split_by_signature if other else {}
        other_train = {signature: name for signature, name in other_splits.items() if name == "train"}
        return SplitMembership(other_splits | self.split_by_signature | other_train)

    def find_splits(self, images: Sequence[Photo]) -> Array:
        """Return (P,) each checked image's split, or `UNKNOWN`.

        An image is known by equal bytes, by equal pixels, or by an equal name and a nearly equal thumbnail.
        """
        split_by_digest: dict[str, str] = {}
        entries_by_name = defaultdict(list)
        for signature, name in sorted(self.split_by_signature.items(), key=lambda item: item[1] == "train"):
            split_by_digest[signature.file_digest] = split_by_digest[signature.pixel_digest] = name
            entries_by_name[signature.name].append((signature.thumbnail, name))
        names = np.array([split_by_digest.get(image.digest, UNKNOWN) for image in images], dtype=object)
        unknown_indices = np.flatnonzero(names == UNKNOWN).tolist()
        signatures = compute_signatures([images[index] for index in unknown_indices])
        for index, signature in zip(unknown_indices, signatures, strict=True):
            similar_splits = (
                name
                for thumbnail, name in reversed(entries_by_name[signature.name])
                if cv2.norm(_decode_thumbnail(thumbnail), _decode_thumbnail(signature.thumbnail), cv2.NORM_INF)
                <= MAX_THUMBNAIL_DIFFERENCE
            )
            names[index] = split_by_digest.get(signature.pixel_digest) or next(similar_splits, UNKNOWN)
        return names


_pixel_summaries: dict[tuple[str, tuple[int, int] | None], tuple[str, str]] = {}
"""The pixel digest and thumbnail by file digest and size, so that a process decodes each image once."""


def compute_signatures(images: Sequence[Photo]) -> list[ImageSignature]:
    pixel_cache = PixelCache(images)

    def compute_signature(index: int) -> ImageSignature:
        image = images[index]
        key = (image.digest, image.size)
        if key not in _pixel_summaries:
            pixels = pixel_cache[index]
            gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
            thumbnail = cv2.resize(gray, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
            _pixel_summaries[key] = (hashlib.sha256(pixels.data).hexdigest(), thumbnail.tobytes().hex())
        return ImageSignature(folded(get_source_name(image.path)), image.digest, *_pixel_summaries[key])

    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        signatures = pool.map(compute_signature, range(len(images)))
        return list(tqdm(signatures, "Hashing images", len(images), leave=False, delay=2, disable=None))


def _decode_thumbnail(thumbnail: str) -> Array:
    return np.frombuffer(bytes.fromhex(thumbnail), np.uint8)
