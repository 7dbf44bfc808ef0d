"""A time budget as two CSV files and a plot."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from experiments.inference import outputs
from experiments.inference.budget import Budget
from experiments.inference.rows import csv_writer, open_text
from experiments.reports.colours import class_colour
from experiments.reports.picture import save_picture

PLOTTED_TRACKS = 40
UNSEEN_COLOUR = "#dddddd"


def write_budget(folder: Path, budget: Budget, title: str) -> None:
    rows, timeline = budget.rows(), np.c_[budget.edges[:-1], budget.edges[1:], budget.timeline()]
    with ExitStack() as stack:
        csv_writer(open_text(folder / outputs.BUDGET, stack), rows[0]).writerows(row.values() for row in rows)
        header = ["start", "end", *budget.postures, "unseen"]
        csv_writer(open_text(folder / outputs.TIMELINE, stack), header).writerows(timeline.round(3).tolist())
    with rc_context({"text.parse_math": False}):
        save_picture(_plot(budget, title), folder / outputs.PLOT)


def _plot(budget: Budget, title: str) -> Figure:
    """The pen's animals by posture, above each of the longest tracks' main posture."""
    unit, seconds = ("hours", 3600) if budget.end > 7200 else ("minutes", 60) if budget.end > 180 else ("seconds", 1)
    edges, names = budget.edges / seconds, [*budget.postures, "not seen"]
    colours = [*map(class_colour, range(len(budget.postures))), UNSEEN_COLOUR]
    shown = sorted(sorted(budget.tracks, key=lambda key: -budget.tracks[key].seconds.sum())[:PLOTTED_TRACKS])
    height = 0.6 + 0.16 * len(shown)
    figure = Figure(figsize=(10, 3.2 + height), layout="constrained")
    figure.suptitle(f"Time budget. Model: {title}", fontsize=9)
    pen, tracks = figure.subplots(2, sharex=True, height_ratios=[2.4, height])
    counts = budget.timeline()
    areas = pen.stackplot(edges, np.vstack([counts, counts[-1:]]).T, colors=colours, step="post")
    pen.set(ylabel="animals", xlim=(0, edges[-1]))
    figure.legend(areas, names, loc="outside lower center", ncols=min(8, len(names)), frameon=False)
    main = np.full((max(1, len(shown)), len(counts)), len(budget.postures))
    for row, key in enumerate(shown):
        for at, spent in budget.tracks[key].bins.items():
            main[row, at] = np.argmax([*spent, budget.edges[at + 1] - budget.edges[at] - spent.sum()])
    rows = np.arange(len(main) + 1) - 0.5
    tracks.pcolormesh(edges, rows, main, cmap=ListedColormap(colours), vmin=-0.5, vmax=len(names) - 0.5)
    tracks.hlines(rows, 0, edges[-1], "white", lw=1)
    tracks.set_yticks(range(len(shown)), list(map(str, shown)), fontsize=7)
    label = "track" if len(shown) == len(budget.tracks) else f"the {len(shown)} longest of {len(budget.tracks)} tracks"
    tracks.set(xlabel=unit, ylabel=label, ylim=(rows[-1], rows[0]))
    return figure
