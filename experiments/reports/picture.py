"""The picture of typical and worst predictions beside their labels."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

from datamodules.geometry import plain_matrix, to_crop, warp
from datamodules.labels import Array, Labels, Predictions
from datamodules.photos import read_photo
from datamodules.skeletons import Skeleton
from experiments.files import replacing
from experiments.reports.colours import keypoint_colours
from experiments.reports.painting import Panel, PosePainter, write_sheet
from lightning_modules.metrics.breakdown import pair_up

ROWS = 4
TILE = 300


def draw_predictions(file: Path, labels: Labels, predictions: Predictions, title: str) -> None:
    """The animals around the median OKS and those with the lowest, each with its labelled keypoints only."""
    pairs = pair_up(labels, predictions)
    order = pairs.oks.argsort()
    row_count = min(ROWS, len(order))
    painter = PosePainter(labels.skeleton)
    rows: list[list[Panel]] = [[] for _ in range(row_count)]
    for kind, pair_indices in (("Typical", order[(len(order) - row_count) // 2 :]), ("Worst", order)):
        for row, pair in zip(rows, pair_indices, strict=False):
            animal = pairs.animals[pair]
            photo = labels.photos[labels.photo_index[animal]]
            crop, matrix = tile_of(labels, animal)
            points_by_caption = {
                f"{kind}: OKS {100 * pairs.oks[pair]:.0f}": predictions.keypoints[pairs.predictions[pair], :, :2],
                f"Labels of image {photo.id!s:.20}": labels.keypoints[animal],
            }
            for caption, points in points_by_caption.items():
                canvas = crop.copy()
                painter.draw_pose(canvas, to_crop(points, matrix), labels.labelled[animal])
                row.append(Panel(caption, Image.fromarray(canvas)))
    write_sheet(file, f"{title}. Left is orange, right is blue.", rows)


def tile_of(labels: Labels, animal: int) -> tuple[Array, Array]:
    """An animal's crop for a picture, and its matrix."""
    matrix = plain_matrix(labels.boxes[animal], 1.2, TILE)
    return warp(read_photo(labels.photos[labels.photo_index[animal]]), matrix, TILE), matrix


def save_picture(figure: Figure, file: Path) -> None:
    with replacing(file) as stream:
        figure.savefig(stream, format="png", dpi=100, pil_kwargs={"compress_level": 1})


def read_picture(path: Path) -> bytes | None:
    """Return the content of a PNG file, or None if it is missing or damaged."""
    try:
        with Image.open(path) as image:
            image.verify()
        return path.read_bytes()
    except (OSError, SyntaxError):
        return None


def show_photo(axes: Axes, pixels: Array) -> None:
    axes.imshow(pixels)
    axes.autoscale(False)
    axes.set_axis_off()


def draw_pose(axes: Axes, points: Array, shown: Array, skeleton: Skeleton) -> None:
    colours = np.array(keypoint_colours(skeleton))
    limbs = [list(limb) for limb in skeleton.limbs if shown[list(limb)].all()]
    axes.add_collection(LineCollection([points[limb] for limb in limbs], colors=[colours[b] for _, b in limbs], lw=1.2))
    axes.scatter(points[shown, 0], points[shown, 1], s=20, c=colours[shown], edgecolors="black", lw=0.6, zorder=3)
