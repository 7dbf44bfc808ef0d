"""The affine maps from a photo to an animal's crop, or to a smaller frame.

Pixel centres lie on integers, and the crop's first and last pixel centres lie on the edges of the region that it
shows (UDP). So a mirrored crop is the mirrored array, and a heatmap of any size spans the same region.
"""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from datamodules.labels import Array


def box_region(box: Array, padding: float) -> tuple[Array, float]:
    """Centre and side of the square around a box (left, top, width, height)."""
    return box[:2] + box[2:] / 2, float(max(box[2], box[3])) * padding


def crop_matrix(centre: Array, side: float, size: int, degrees: float = 0.0, mirrored: bool = False) -> Array:
    """(2, 3) photo to crop."""
    return view_matrix(centre, (size, size), (size - 1) / side, degrees, mirrored)


def plain_matrix(box: Array, padding: float, size: int) -> Array:
    """(2, 3) photo to a box's crop, without augmentation."""
    return crop_matrix(*box_region(box, padding), size)


def view_matrix(centre: Array, canvas: Iterable[int], scale: float, degrees: float, mirrored: bool) -> Array:
    """(2, 3) that puts `centre` in the middle of a canvas of this width and height."""
    cos, sin = scale * math.cos(math.radians(degrees)), scale * math.sin(math.radians(degrees))
    rows, (x, y) = [(-cos, sin) if mirrored else (cos, -sin), (sin, cos)], centre.tolist()
    return np.array([(a, b, (side - 1) / 2 - a * x - b * y) for (a, b), side in zip(rows, canvas, strict=True)])


def resize_matrix(scale: Array) -> Array:
    """(2, 3) of `cv2.resize` by these factors in x and y."""
    return np.column_stack([np.diag(scale), (scale - 1) / 2])


def map_boxes(boxes: Array, matrix: Array) -> Array:
    """The upright (N, 4) boxes around the images of these."""
    sizes = boxes[:, 2:] @ np.abs(matrix[:, :2]).T
    return np.column_stack([to_crop(boxes[:, :2] + boxes[:, 2:] / 2, matrix) - sizes / 2, sizes])


def warp(pixels: Array, matrix: Array, size: int) -> Array:
    return cv2.warpAffine(pixels, matrix, (size, size), flags=cv2.INTER_LINEAR)


def fitted(sizes: Array, longer_side: int) -> Array:
    """(..., 2) widths and heights, scaled so that the longer is this long."""
    return (sizes * longer_side / sizes.max(axis=-1, keepdims=True)).round().clip(1).astype(int)


def resized(pixels: Array, size: Array) -> Array:
    if pixels.shape[1::-1] == tuple(size):
        return pixels
    return cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA)


def to_crop(points: Array, matrix: Array) -> Array:
    """(K, 2) points of the photo, in the crop."""
    return points @ matrix[:, :2].T + matrix[:, 2]


def to_photo(points: Array, matrices: Array) -> Array:
    """(..., K, 2) points of crops with (..., 2, 3) matrices, in their photos."""
    return (points - matrices[..., None, :, 2]) @ np.linalg.inv(matrices[..., :2]).swapaxes(-1, -2)
