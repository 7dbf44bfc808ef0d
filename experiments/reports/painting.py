"""Drawing on images without matplotlib, whose figures would take most of a short run's time."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from datamodules.labels import Array
from datamodules.skeletons import Skeleton
from experiments.files import replacing
from experiments.reports.colours import keypoint_colours

SUBPIXEL_BITS = 4
MAX_COORDINATE = 2**24
GAP = 8
CAPTION_HEIGHT = 24
TITLE_HEIGHT = 34


class Panel(NamedTuple):
    caption: str
    image: Image.Image


class PosePainter:
    def __init__(self, skeleton: Skeleton) -> None:
        self._edges = skeleton.limbs
        self._colors = [ImageColor.getrgb(color) for color in keypoint_colours(skeleton)]

    def draw_pose(self, canvas: Array, keypoints: Array, visible_mask: Array, line_width: int = 1) -> None:
        """Draw the (K, 2) `keypoints` in `visible_mask`, and the edges between them, on `canvas` (H, W, 3)."""
        points = (keypoints.clip(-MAX_COORDINATE, MAX_COORDINATE) * 2**SUBPIXEL_BITS).round().astype(int).tolist()
        style = (cv2.LINE_AA, SUBPIXEL_BITS)
        for start, end in self._edges:
            if visible_mask[start] and visible_mask[end]:
                cv2.line(canvas, points[start], points[end], self._colors[end], line_width, *style)
        for index in np.flatnonzero(visible_mask):
            for color, radius in (((0, 0, 0), 2 * line_width + 1), (self._colors[index], 2 * line_width)):
                cv2.circle(canvas, points[index], radius << SUBPIXEL_BITS, color, cv2.FILLED, *style)


def draw_labeled_box(image: Image.Image, box: Array, label: str, color: str) -> None:
    """Draw `box` (left, top, width, height) with `label` in its top left corner."""
    drawing, font = ImageDraw.Draw(image), _load_font(11)
    left, top, width, height = box.clip(-MAX_COORDINATE, MAX_COORDINATE).tolist()
    drawing.rectangle((left, top, left + width, top + height), outline=color, width=2)
    drawing.rectangle((left, top, left + drawing.textlength(label, font) + 4, top + 13), fill=color)
    drawing.text((left + 2, top), label, "black", font)


def write_sheet(path: Path, title: str, rows: Sequence[Sequence[Panel]]) -> None:
    """Write a PNG file with `title` above the rows of captioned panels."""
    row_heights = [CAPTION_HEIGHT + max(panel.image.height for panel in row) + GAP for row in rows]
    column_width = max(panel.image.width for row in rows for panel in row) + GAP
    size = (GAP + column_width * max(map(len, rows)), TITLE_HEIGHT + sum(row_heights))
    sheet = Image.new("RGB", size, "white")
    drawing = ImageDraw.Draw(sheet)
    drawing.text((GAP, GAP), " ".join(title.split()), "black", _load_font(17))
    top = TITLE_HEIGHT
    for row, row_height in zip(rows, row_heights, strict=True):
        for column_index, panel in enumerate(row):
            left = GAP + column_index * column_width
            drawing.text((left, top + 4), " ".join(panel.caption.split()), "black", _load_font(14))
            sheet.paste(panel.image, (left, top + CAPTION_HEIGHT))
        top += row_height
    with replacing(path) as stream:
        sheet.save(stream, "png", compress_level=1)


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont:
    """Pillow's own font has Latin letters only."""
    return ImageFont.truetype(str(files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"), size)
