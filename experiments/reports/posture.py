"""The pig paper's tables of posture: the folds' counts, and each model's recalls by fold and on average."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from experiments.reports.comparison import FinishedRun, Row, caption, missing_seeds, model_of, record_tail, run_notes
from experiments.reports.keypoints import counts_table
from experiments.reports.picture import read_picture
from experiments.reports.plots import confusion_plot
from experiments.reports.tables import Table, spread, spread_record
from experiments.reports.text import Scores
from experiments.sweeping.manifest import Manifest

TRIVIAL = "Commonest class"
SUMMARIES = {
    "accuracy": "Accuracy",
    "mean_recall": "Mean recall",
    "matched_accuracy": "Accuracy, matched only",
    "missed": "Missed",
    "spurious": "Spurious",
}


@dataclass(frozen=True)
class Line:
    """One model on one fold, or on their mean, with its figures for each seed."""

    fold: str
    model: str
    input: str
    seeds: dict[int, dict[str, float | None]]
    problem: str = ""

    def values(self, key: str) -> list[float]:
        return [value for figures in self.seeds.values() if (value := figures.get(key)) is not None]


def posture_tables(manifest: Manifest, rows: list[Row], split: str, table_name: str) -> list[Table]:
    runs = [run for row in rows for run in row.runs.values()]
    classes = list(dict.fromkeys(name for run in runs for name in run.result["data"]["classes"]["train"]))
    columns = {f"recall_{name}": f"Recall {name}" for name in classes} | SUMMARIES
    by_fold = {_fold_of(run): run for run in runs}
    if len({run.result["data"]["fingerprint"] for run in runs}) > len(by_fold):
        # The rows divide their data in different ways, so no one count or trivial answer holds for a fold.
        by_fold = {}
    lines = _lines(rows, by_fold)
    cells, records = [], []
    for line in lines:
        figures = [spread(line.values(key)) for key in columns]
        cells.append([line.fold, line.model, line.input if line.seeds else line.problem, *figures])
        record: dict[str, Any] = {"fold": line.fold, "model": line.model, "input": line.input}
        for key in columns:
            record |= spread_record(key, line.values(key))
        records.append(record | record_tail(manifest, len(line.seeds), line.problem))

    notes = ["A missed animal counts as wrong, except under matched only. Classifiers are given the labelled boxes."]
    notes += dict.fromkeys(
        f"Fold {_fold_of(run)}: {note}" for run in runs for note in run.result["data"]["absent_classes"]
    )
    notes += missing_seeds(rows)
    method = " and ".join(dict.fromkeys(run.result["data"]["splits"] for run in runs)) or "held-out frames"
    models: defaultdict[str, list[Scores]] = defaultdict(list)
    for row in rows:
        models[_model_of(row)] += [run.result["metrics"][run.split] for run in row.runs.values()]
    title = f"{manifest.name}: scale {manifest.scale}, {manifest.data}, {split}"
    images = {table_name: confusion_plot(models, classes, title)}
    for run in sorted(runs, key=lambda run: run.result["family"] != "yolo")[:1]:
        if picture := read_picture(run.picture):
            images[f"{table_name}-frame"] = picture
    whole = all(row.whole for row in rows)
    table = Table(
        name=table_name,
        sweep=manifest.name,
        caption=caption(manifest, f"{method}, {split}"),
        header=["Fold", "Model", "Input", *columns.values()],
        rows=cells,
        notes=notes + run_notes(manifest, rows),
        records=records,
        whole=whole,
        images=images,
    )
    if not by_fold:
        return [table]
    counts = {fold: _counts(run, classes) for fold, run in by_fold.items()}
    return [counts_table(manifest, runs[0], "fold", ["frames", *classes, "animals"], counts, whole), table]


def _lines(rows: list[Row], by_fold: dict[str, FinishedRun]) -> list[Line]:
    """Fold by fold, and then the means."""
    by_model: defaultdict[str, list[Line]] = defaultdict(list)
    for row in rows:
        first = row.first if row.runs else None
        fold = _fold_of(first) if first else str(row.values.get("data.fold", "-"))
        seeds = {seed: _figures(run.result["metrics"][run.split]) for seed, run in row.runs.items()}
        by_model[_model_of(row)].append(
            Line(fold, _model_of(row), first.result["input"] if first else "", seeds, row.problem)
        )
    for fold, run in by_fold.items():
        by_model[TRIVIAL].append(Line(fold, TRIVIAL, "none", {0: _figures(run.result["commonest_class"][run.split])}))
    lines = [line for group in by_model.values() for line in group]
    order = list(dict.fromkeys(line.fold for line in lines))
    means = [_mean(group) for group in by_model.values() if group[1:]]
    return sorted(lines, key=lambda line: order.index(line.fold)) + means


def _mean(folds: list[Line]) -> Line:
    """Of the seeds that every fold has. A recall is the mean over the folds that have its class."""
    seeds = {}
    for seed in set.intersection(*(set(line.seeds) for line in folds)):
        found: defaultdict[str, list[float]] = defaultdict(list)
        for key, value in (item for line in folds for item in line.seeds[seed].items()):
            found[key] += [] if value is None else [value]
        seeds[seed] = {key: fmean(values) if values else None for key, values in found.items()}
    problem = ", ".join(dict.fromkeys(line.problem for line in folds if line.problem))
    return Line("mean", folds[0].model, folds[0].input, seeds, problem)


def _figures(scores: Scores) -> dict[str, float | None]:
    recalls = {f"recall_{name}": found["recall"] for name, found in scores["per_class"].items()}
    return (
        recalls | {key: scores.get(key) for key in SUMMARIES} | {"matched_accuracy": scores["matched_only"]["accuracy"]}
    )


def _counts(run: FinishedRun, classes: list[str]) -> list[int]:
    """Count the held-out frames, whichever split the table of scores shows."""
    data = run.result["data"]
    split = "test" if "test" in data["photos"] else "val"
    return [data["photos"][split], *(data["classes"][split].get(name, 0) for name in classes), data["animals"][split]]


def _model_of(row: Row) -> str:
    return model_of(row.name, "data.fold") or "The model"


def _fold_of(run: FinishedRun) -> str:
    fold = run.result["data"]["fold"]
    return run.split if fold is None else str(fold)
