"""Decoding photos."""

import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from datamodules.errors import UserError, require
from datamodules.files import require_file
from datamodules.labels import Array, Photo

MAX_PIXELS = 250_000_000
UNREADABLE = "cannot be read as an image. Replace the photo, or remove it and any records of it."
# Pillow's own limit would refuse the photos of some phones. It warns from this many pixels, and raises from twice that.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read_photo(photo: Photo) -> Array:
    return decode_photo(photo_bytes(photo), photo)


def photo_bytes(photo: Photo) -> bytes:
    require(photo.path.is_file(), f"{photo.path} is missing. Restore the photo, or remove its records.")
    require_file(photo.path)
    return photo.path.read_bytes()


def decode_photo(content: bytes, photo: Photo) -> Array:
    """(H, W, 3) RGB bytes, turned as its EXIF tag says unless only the stored pixels have the stated size."""
    data = np.frombuffer(content, np.uint8)
    for flags in (cv2.IMREAD_COLOR_RGB, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION):
        try:
            pixels = cv2.imdecode(data, flags)
        except cv2.error:
            pixels = None
        if pixels is None:
            raise UserError(f"{photo.path} {UNREADABLE}")
        size = (pixels.shape[1], pixels.shape[0])
        if photo.size in (None, size):
            return pixels
    raise UserError(
        f"{photo.path} has the size {size}, but the labels say {photo.size}. Use the photo that was labelled."
    )


def require_few_pixels(file: Path) -> None:
    """By the header alone: a small file can decode to gigabytes."""
    try:
        with Image.open(file) as image:
            few = image.width * image.height <= MAX_PIXELS
    except Image.DecompressionBombError:
        few = False
    except (OSError, ValueError) as error:
        raise UserError(f"{file} {UNREADABLE}") from error
    require(few, f"{file} has more pixels than the limit of {MAX_PIXELS:,}. Scale it and its labels down.")
