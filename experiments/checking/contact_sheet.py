"""A contact sheet of drawn labels, with numbered keypoints."""

import io
import math
import textwrap

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from datamodules.geometry import map_boxes, resize_matrix, to_crop
from datamodules.labels import Array, Labels, turns
from datamodules.photos import read_photo
from experiments.checking.survey import Survey
from experiments.reports.picture import draw_pose, show_photo

PHOTOS = 12
ACROSS = 4
PIXELS = 640
MAX_NUMBERS = 60
"""More keypoints than this in a photo are drawn without their numbers."""


def contact_sheet(found: Survey, metadata: dict[str, str]) -> bytes:
    """PNG bytes. It takes photos from each split in turn, evenly spaced, and those with animals first."""
    candidates = [(name, index) for name, labels in found.splits.items() for index in _spread(labels)]
    order = np.argsort(turns(np.array([name for name, _ in candidates])), kind="stable")
    chosen = [candidates[at] for at in sorted(order[:PHOTOS])]
    across = max(1, min(ACROSS, len(chosen)))
    down = max(1, math.ceil(len(chosen) / across))
    sizes = [found.splits[name].photos[index].size or (1, 1) for name, index in chosen]
    shape = np.clip(np.median([height / width for width, height in sizes] or [1]), 0.5, 1.4)
    names = (
        f"{number} {name:.24}".replace(" ", "\xa0") for number, name in enumerate(found.skeleton.keypoints, start=1)
    )
    key = textwrap.wrap("   ".join(names), 50 * across, max_lines=8)
    figure = Figure(figsize=(4.4 * across, (4.4 * shape + 0.3) * down + 0.2 * len(key) + 0.5), layout="constrained")
    synthetic = " (synthetic)" * any(labels.synthetic for labels in found.splits.values())
    figure.suptitle(f"{found.root.resolve().name:.60}{synthetic}. Left is orange, right is blue.", parse_math=False)
    figure.supxlabel("\n".join(key), fontsize=10, parse_math=False)
    for place, (name, index) in enumerate(chosen, start=1):
        _draw_photo(figure.add_subplot(down, across, place), name, found.splits[name], index)
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=100, metadata=metadata, pil_kwargs={"compress_level": 1})
    return stream.getvalue()


def _spread(labels: Labels) -> list[int]:
    readable = [index for index, photo in enumerate(labels.photos) if photo.digest]
    shown = np.intersect1d(readable, labels.photo_index).tolist() or readable
    return [shown[at] for at in np.unique(np.linspace(0, len(shown) - 1, min(PHOTOS, len(shown))).astype(int))]


def _draw_photo(axes: Axes, split: str, labels: Labels, index: int) -> None:
    photo = labels.photos[index]
    given = np.array(photo.size)
    size = (given * min(1, PIXELS / given.max())).round().clip(1).astype(int)
    matrix = resize_matrix(size / given)
    show_photo(axes, cv2.resize(read_photo(photo), size.tolist(), interpolation=cv2.INTER_AREA))
    axes.set_title(f"{split}: {photo.path.name:.40}", fontsize=9, parse_math=False)
    animals = np.flatnonzero(labels.photo_index == index)
    outline = [withStroke(linewidth=1.8, foreground="black")]
    for animal, box in zip(animals, map_boxes(labels.boxes[animals], matrix), strict=True):
        points, shown = to_crop(labels.keypoints[animal], matrix), labels.labelled[animal]
        if labels.boxes_from != "whole frame":
            _draw_box(axes, labels, box, labels.species_index[animal])
        if shown.any():
            draw_pose(axes, points, shown, labels.skeleton)
        for number in np.flatnonzero(shown) if labels.labelled[animals].sum() <= MAX_NUMBERS else ():
            x, y = points[number] + size.max() / 100
            axes.text(x, y, str(number + 1), color="white", fontsize=8, va="top", path_effects=outline, clip_on=True)


def _draw_box(axes: Axes, labels: Labels, box: Array, species: int) -> None:
    colour, (left, top, width, height) = f"C{species}", box.tolist()
    axes.add_patch(Rectangle((left, top), width, height, fill=False, edgecolor=colour, lw=1.2))
    plate = {"facecolor": colour, "edgecolor": "none", "pad": 1}
    name = labels.species[species].name[:24]
    axes.text(left, top, name, color="white", fontsize=8, va="top", bbox=plate, clip_on=True, parse_math=False)
