"""The table of COCO scores that compares a sweep's rows."""

from typing import Any

from experiments.reports.comparison import Row, caption, record_tail, run_notes, winners
from experiments.reports.costs import cost_columns, cost_notes, cost_record
from experiments.reports.plots import score_plot
from experiments.reports.published import published_rows
from experiments.reports.qualitative import drawable, qualitative_grid
from experiments.reports.tables import TICK, Table, spread, spread_record
from experiments.reports.text import COCO_SCORES, sigma_note
from experiments.settings import SCARCITY, SYMBOLS
from experiments.sweeping.manifest import Manifest
from lightning_modules.metrics.intervals import MIN_UNIT_COUNT


def ablation_tables(manifest: Manifest, rows: list[Row], split: str, name: str) -> list[Table]:
    results = [run.result for row in rows for run in row.runs.values()]
    published = published_rows(manifest.published, results) if split == "val" else {}
    bold = winners(rows)
    mixed = "model.backbone" in rows[0].values
    switches = [key for key, value in rows[0].values.items() if isinstance(value, bool) and not mixed]
    scores = {score: [row.scores(score) for row in rows] for score in COCO_SCORES}
    if split == "val" and any(row.scores("AP", "test") for row in rows):
        scores["Test AP"] = [row.scores("AP", "test") for row in rows]

    columns = {"Row": [row.name for row in rows]}
    columns |= {SYMBOLS.get(key, key): [TICK * bool(row.values[key]) for row in rows] for key in switches}
    networks = mixed and SCARCITY not in rows[0].values
    costs = [cost_record(row) if networks else {} for row in rows]
    columns |= cost_columns(costs) if networks else {}
    columns |= {name: list(map(spread, by_row)) for name, by_row in scores.items()}
    columns["AP"] = [cell if row.runs else row.problem for cell, row in zip(columns["AP"], rows, strict=True)]
    if len(rows) > 1:
        columns["ΔAP (95% interval)"] = ["reference" if row.name == row.reference else _interval(row) for row in rows]
    if published:
        columns["Published AP"] = [
            _published(published.get(row.name), cost) for row, cost in zip(rows, costs, strict=True)
        ]
    if any(row.runs and row.problem for row in rows):
        columns["Seeds"] = [row.problem for row in rows]

    records = []
    for index, row in enumerate(rows):
        record: dict[str, Any] = {"row": row.name, **row.values, **costs[index]}
        for score, by_row in scores.items():
            record |= spread_record(score.replace("Test ", "test_"), by_row[index])
        record |= dict(zip(("difference", "low", "high"), row.difference or [None] * 3, strict=True))
        record |= {f"published_{name}": published.get(row.name, {}).get(name) for name in COCO_SCORES if published}
        record |= {"winner": index in bold, "split": row.first.split if row.runs else split}
        records.append(record | record_tail(manifest, len(row.runs), row.problem))

    title = f"{manifest.name}: scale {manifest.scale}, {manifest.data}, {split}"
    notes = _notes(rows, bool(published)) + (cost_notes(rows) if networks else [])
    notes += [
        f"{row.name} has no test split, so its row is on val." for row in rows if row.runs and row.first.split != split
    ]
    images = {name: score_plot(rows, manifest.reference, title)}
    if drawn := drawable(rows, manifest.grid):
        images[f"{name}-grid"] = qualitative_grid(drawn, title)
    if left_out := [chosen for chosen in manifest.grid if all(chosen != row.name for row in drawn)]:
        notes.append(f"The grid lacks {' and '.join(left_out)}: no finished run has crops of its photos.")
    table = Table(
        name=name,
        sweep=manifest.name,
        caption=caption(manifest, split),
        header=list(columns),
        rows=list(map(list, zip(*columns.values(), strict=True))),
        bold=bold,
        notes=notes + run_notes(manifest, rows),
        records=records,
        whole=all(row.whole for row in rows),
        images=images,
    )
    return [table]


def _interval(row: Row) -> str:
    if not row.difference:
        return "-"
    template = "{:+.2f} (no interval)" if row.difference.low is None else "{:+.2f} ({:+.2f} to {:+.2f})"
    return template.format(*row.difference)


def _published(figures: dict[str, Any] | None, cost: dict[str, Any]) -> str:
    if not figures:
        return "-"
    same = cost.get("pretraining") in (None, figures["pretraining"])
    return str(figures["AP"]) if same else f"{figures['AP']} (pretraining: {figures['pretraining']})"


def _notes(rows: list[Row], published: bool) -> list[str]:
    runs = [run for row in rows for run in row.runs.values()]
    notes = []
    resamples = [run.resamples for run in runs if run.resamples] if any(row.difference for row in rows) else []
    if any(row.difference and row.difference.low is None for row in rows):
        unit_count = min((item.unit_count for item in resamples), default=MIN_UNIT_COUNT)
        notes.append(
            f"The split has the equivalent of {unit_count:.1f} independent videos, time blocks or images. An interval "
            f"needs {MIN_UNIT_COUNT}, so no winner is marked."
            if unit_count < MIN_UNIT_COUNT
            else "A row has no interval, and cannot win, where a run's matches-*.npz is missing or lacks the videos."
        )
    if any(row.difference and row.difference.low is not None for row in rows):
        seeds = {row.name: row.runs.keys() for row in rows}
        paired = {len(seeds[row.name] & seeds[row.reference]) for row in rows if row.difference}
        units = resamples[0].units
        unit_name = (
            "photos" if len(set(units)) == len(units) else f"{len(set(units))} videos or groups of related images"
        )
        covered = f"seeds and {unit_name}" if max(paired) > 1 else unit_name
        notes.append(f"Intervals are paired over {covered}. A winner is marked only where they exclude zero.")
        if 1 in paired:
            notes.append(
                "With one seed an interval leaves out the variation between trainings, so it is too narrow. "
                "Run three seeds before you trust a winner."
            )
    if len({run.labels for run in runs}) > 1:
        notes.append("Rows that were scored on other photos than the reference have no interval.")
    elif runs:
        best = max(run.result["mean_pose"][run.split]["AP"] for run in runs)
        notes.append(f"Guessing the mean pose scores AP {best:.1f}.")
    methods = dict.fromkeys(run.result["data"]["splits"] for run in runs)
    notes += [f"Splits: {method}." for method in methods if method != "given splits"]
    notes += filter(None, dict.fromkeys(sigma_note(run.result) for run in runs))
    if published:
        notes.append("Published AP is the paper's figure, not one of these runs.")
    return notes
