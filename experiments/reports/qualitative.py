"""The qualitative grid: a column per photo, a row per chosen run, and the labels last."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from datamodules.errors import UserError
from datamodules.skeletons import Skeleton
from experiments.reports.comparison import Row
from experiments.reports.picture import draw_pose, show_photo
from experiments.reports.plots import as_png, styled
from experiments.runs.examples_file import read_examples

TILE_INCHES = 1.9


def drawable(rows: list[Row], chosen: list[str]) -> list[Row]:
    """Those of the chosen rows whose first run has examples, of the same photos as the first such row."""
    by_name = {row.name: row for row in rows if row.runs}
    found = [by_name[name] for name in chosen if name in by_name and _has_examples(by_name[name])]
    return [row for row in found if row.first.labels == found[0].first.labels]


def _has_examples(row: Row) -> bool:
    try:
        read_examples(row.first.examples)
    except UserError:
        return False
    return True


@styled
def qualitative_grid(rows: list[Row], title: str) -> bytes:
    runs = [read_examples(row.first.examples) for row in rows]
    shared, skeleton = runs[0], Skeleton(**rows[0].first.result["skeleton"])
    lines = [(row.name, run.predicted, run.oks) for row, run in zip(rows, runs, strict=True)]
    lines.append(("Labels", shared.keypoints, np.full(len(shared.oks), np.nan)))
    crops = shared.crops
    size = (max(7, TILE_INCHES * len(crops) + 0.5), TILE_INCHES * len(lines) + 0.6)
    figure = Figure(figsize=size, layout="compressed")
    figure.suptitle(f"{title}. Left is orange, right is blue.", fontsize=10)
    grid = figure.subplots(len(lines), len(crops), squeeze=False)
    for panels, (name, points, oks) in zip(grid, lines, strict=True):
        for column, axes in enumerate(panels):
            show_photo(axes, crops[column])
            draw_pose(axes, points[column], shared.labelled[column] & ~np.isnan(points[column, :, 0]), skeleton)
            if not np.isnan(oks[column]):
                plate = {"facecolor": "black", "alpha": 0.6, "edgecolor": "none", "pad": 1.5}
                axes.text(5, 5, f"OKS {100 * oks[column]:.0f}", color="white", fontsize=8, va="top", bbox=plate)
        label, first = textwrap.fill(name, 22, max_lines=2), panels[0]
        first.text(-0.03, 0.5, label, fontsize=9, rotation=90, ha="right", va="center", transform=first.transAxes)
    for axes, caption in zip(grid[0], shared.captions, strict=True):
        axes.set_title(caption, fontsize=8)
    return as_png(figure)
