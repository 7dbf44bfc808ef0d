"""The area inside a COCO annotation's outline."""

import math
from operator import mul, sub
from typing import Any

from pycocotools import mask

from datamodules.errors import UserError


def outline_area(segmentation: Any) -> float:
    """Of polygons or a run-length mask, in square pixels. It is 0 where there is no outline."""
    if not segmentation:
        return 0.0
    try:
        if isinstance(segmentation, dict):
            runs = segmentation["counts"]
            area = float(mask.area(segmentation) if isinstance(runs, str) else sum(runs[1::2]))
        else:
            polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
            area = math.fsum(map(_polygon_area, polygons))
    except (KeyError, IndexError, TypeError, ValueError, OverflowError):
        area = math.nan
    if not 0 <= area < math.inf:
        raise UserError("segmentation is neither polygons of x, y pairs nor a run-length mask. Correct or remove it.")
    return area


def _polygon_area(numbers: list[Any]) -> float:
    """In plain Python, which for a few dozen corners is several times as fast as NumPy.

    The sum is exact, so that the labels have one fingerprint on every machine.
    """
    if numbers and isinstance(numbers[0], list):
        numbers = [number for corner in numbers for number in corner]
    x, y = numbers[::2], numbers[1::2]
    if len(x) != len(y):
        return math.nan
    return abs(math.fsum(map(mul, map(float, x), map(sub, y[1:] + y[:1], y[-1:] + y[:-1])))) / 2
