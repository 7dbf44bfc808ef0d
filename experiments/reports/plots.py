"""A table's plots, as PNG bytes."""

import io
import math
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from datamodules.errors import UserError
from experiments.reports.comparison import FinishedRun, Row, model_of
from experiments.reports.text import Scores, distance_names
from experiments.settings import SCARCITY, SYMBOLS

COLOUR = "#1f6f8b"
MATRICES_ACROSS = 3
styled = rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False})


@styled
def score_plot(rows: list[Row], reference: str, title: str) -> bytes:
    """AP with a small dot per seed, against the swept number if there is just one, beside the differences."""
    figure = Figure(figsize=(10, max(3.2, min(40, 1.2 + 0.35 * len(rows)))), layout="constrained")
    figure.suptitle(title, fontsize=10)
    scores, differences = figure.subplots(1, 2)
    (key, *others), scored = rows[0].values or [""], [row for row in rows if row.runs]
    if SCARCITY in rows[0].values:
        _plot_against_animals(scores, scored)
        reference = model_of(reference) if len({row.reference for row in rows}) > 1 else reference
    elif key and not others and all(type(row.values[key]) in (int, float) for row in rows):
        scored.sort(key=lambda row: row.values[key])
        across = [row.values[key] for row in scored]
        scores.plot(across, [fmean(row.scores("AP")) for row in scored], "o-", color=COLOUR)
        for x, row in zip(across, scored, strict=True):
            scores.plot([x] * len(row.runs), row.scores("AP"), ".", color=COLOUR, alpha=0.5)
        if across and 0 < 20 * across[0] < across[-1]:
            scores.set_xscale("log")
        scores.set(xlabel=SYMBOLS.get(key, key), ylabel="AP")
        scores.set_xticks(across, [f"{x:g}" for x in across])
        scores.minorticks_off()
    else:
        for y, row in enumerate(rows):
            if row.runs:
                scores.plot(fmean(row.scores("AP")), y, "o", color=COLOUR)
                scores.plot(row.scores("AP"), [y] * len(row.runs), ".", color=COLOUR, alpha=0.5)
        _label_rows(scores, rows, "AP")
    differences.axvline(0, color="grey", lw=0.8)
    for y, row in enumerate(rows):
        if row.difference:
            differences.plot(np.array(row.difference[1:], dtype=float), [y, y], "|-", color=COLOUR)
            differences.plot(row.difference.mean, y, "o", color=COLOUR)
    _label_rows(differences, rows, f"ΔAP from {reference}, 95% interval")
    return as_png(figure)


def _plot_against_animals(axes: Axes, rows: list[Row]) -> None:
    """A line per model."""
    counts = {row.name: row.first.result["data"]["animals"]["train"] for row in rows}
    for index, model in enumerate(dict.fromkeys(map(model_of, counts))):
        own = sorted((row for row in rows if model_of(row.name) == model), key=lambda row: counts[row.name])
        means = [fmean(row.scores("AP")) for row in own]
        axes.plot([counts[row.name] for row in own], means, "o-", color=f"C{index}", label=model or "AP")
        for row in own:
            axes.plot([counts[row.name]] * len(row.runs), row.scores("AP"), ".", color=f"C{index}", alpha=0.5)
    axes.set(xlabel="training animals", ylabel="AP", xscale="log")
    ticks = sorted(set(counts.values()))
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.minorticks_off()
    if rows:
        axes.legend(frameon=False, fontsize=9)


@styled
def keypoint_plot(models: Mapping[str, Sequence[Scores]], keypoints: list[str], title: str) -> bytes:
    """A panel per score, with each model's mean over its seeds for each keypoint."""
    names = list(dict.fromkeys(name for seeds in models.values() for s in seeds for name in distance_names(s))) or [
        "OKS"
    ]
    figure = Figure(figsize=(10, min(40, 1.6 + 0.25 * len(keypoints))), layout="constrained")
    figure.suptitle(title, fontsize=10)
    lines = {}
    for name, axes in zip(names, figure.subplots(1, len(names), sharey=True, squeeze=False)[0], strict=True):
        for index, (model, seeds) in enumerate(models.items()):
            if seeds:
                found = [[s["per_keypoint"].get(keypoint, {}).get(name) for s in seeds] for keypoint in keypoints]
                means = np.array(found, dtype=float).mean(axis=1)
                (lines[model],) = axes.plot(means, range(len(keypoints)), "o", color=f"C{index}")
        axes.set_yticks(range(len(keypoints)), keypoints)
        axes.set(xlabel=name, xlim=(-4, 104), ylim=(max(1, len(keypoints)) - 0.5, -0.5))
        axes.grid(alpha=0.3)
    _legend(figure, lines)
    return as_png(figure)


@styled
def confusion_plot(models: Mapping[str, Sequence[Scores]], classes: list[str], title: str) -> bytes:
    """Each model's confusion matrix, summed over its folds and seeds, and shaded by the share of the labelled class."""
    shown = {model: found for model, found in models.items() if found}
    down = max(1, math.ceil(len(shown) / MATRICES_ACROSS))
    figure = Figure(figsize=(10, min(40, 0.4 + 2.8 * down)), layout="constrained")
    figure.suptitle(title, fontsize=10)
    for place, (model, found) in enumerate(shown.items(), start=1):
        counts = np.zeros((len(classes), len(classes) + 1), int)
        for scores in found:
            for name, given in scores["confusion"].items():
                counts[classes.index(name)] += [
                    *(given.get(other, 0) for other in classes),
                    scores["per_class"][name]["missed"],
                ]
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
        axes = figure.add_subplot(down, min(len(shown), MATRICES_ACROSS), place)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (y, x), count in np.ndenumerate(counts if len(classes) <= 8 else np.empty((0, 0))):
            axes.text(
                x, y, str(count), ha="center", va="center", fontsize=9, color="white" if shares[y, x] > 0.5 else "black"
            )
        axes.set_xticks(range(len(classes) + 1), [*classes, "missed"], fontsize=8)
        axes.set_yticks(range(len(classes)), classes, fontsize=8)
        axes.set(title=model, xlabel="predicted", ylabel="labelled")
    return as_png(figure)


@styled
def curves_plot(rows: list[Row], score: str) -> bytes:
    """A colour per row and a line per seed. Heatmap models show the one term of the loss that all of them have."""
    figure = Figure(figsize=(10, 3.2 if len(rows) <= 10 else 4.4), layout="constrained")
    histories, unreadable_names = [], []
    for index, row in enumerate(rows):
        for seed, run in row.runs.items():
            if history := _read_history(run):
                histories.append((index, row, history))
            else:
                unreadable_names.append(f"{row.name}, seed {seed}")
    if unreadable_names:
        figure.suptitle(f"No readable metrics.csv: {'; '.join(unreadable_names):.150}", fontsize=9)
    loss = (
        "train/heatmap_loss" if all("train/heatmap_loss" in history[0] for *_, history in histories) else "train/loss"
    )
    panels = dict(zip((loss, f"val/{score}"), figure.subplots(1, 2), strict=True))
    lines = {}
    for index, row, history in histories:
        for name, axes in panels.items():
            points = np.array([(epoch["epoch"], epoch[name]) for epoch in history if name in epoch]).reshape(-1, 2)
            (lines[row.name],) = axes.plot(*points.T, ".-" if index < 10 else "x--", color=f"C{index}", lw=1, ms=3)
    for name, axes in panels.items():
        axes.set(xlabel="epoch", ylabel=name, yscale="log" if name == "train/loss" else "linear")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(figure, lines)
    return as_png(figure)


def _read_history(run: FinishedRun) -> list[dict[str, float]]:
    try:
        return [epoch for epoch in run.folder.read_metrics() if "epoch" in epoch]
    except UserError:
        return []


def _legend(figure: Figure, lines: Mapping[str, Line2D]) -> None:
    if 0 < len(lines) <= 20:
        figure.legend(lines.values(), lines.keys(), loc="outside right center", frameon=False, fontsize=9)


def _label_rows(axes: Axes, rows: list[Row], quantity: str) -> None:
    axes.set_yticks(range(len(rows)), [row.name for row in rows])
    axes.set(xlabel=quantity, ylim=(len(rows) - 0.5, -0.5))
    axes.grid(axis="y", alpha=0.3)


def as_png(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=130)
    return stream.getvalue()
