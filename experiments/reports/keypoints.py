"""The pig paper's tables of keypoints: the data's counts, and each score by keypoint."""

from collections.abc import Iterator
from typing import Any

from experiments.reports.comparison import FinishedRun, Row, caption, missing_seeds, record_tail, run_notes
from experiments.reports.picture import read_picture
from experiments.reports.plots import keypoint_plot
from experiments.reports.tables import Table, spread, spread_record
from experiments.reports.text import Scores, data_title, distance_names, keypoint_notes
from experiments.sweeping.manifest import Manifest

TRIVIAL = "Mean pose"
OVERALL = ("overall", "matched only")


def keypoint_tables(manifest: Manifest, rows: list[Row], split: str, table_name: str) -> list[Table]:
    runs = [run for row in rows for run in row.runs.values()]
    models = {row.name: [run.result["metrics"][run.split] for run in row.runs.values()] for row in rows}
    one_set = len({run.result["data"]["fingerprint"] for run in runs}) == 1
    if one_set:
        models[TRIVIAL] = [runs[0].result["mean_pose"][runs[0].split]]
    keypoints = list(dict.fromkeys(name for run in runs for name in run.result["skeleton"]["keypoints"]))
    columns, problems = [*keypoints, *OVERALL], {row.name: row.problem for row in rows}
    cells, records = [], []
    for model, seeds in models.items():
        lines = dict(_lines(seeds, keypoints)) if seeds else {problems[model]: [[] for _ in columns]}
        for score, values in lines.items():
            cells.append([model, score, *map(spread, values)])
            record: dict[str, Any] = {"row": model, "score": score if seeds else None}
            for column, found in zip(columns, values, strict=True):
                record |= spread_record(column.replace(" ", "_"), found)
            records.append(record | record_tail(manifest, len(seeds), problems.get(model, "")))

    notes = ["A missed animal counts as wrong, except under matched only."]
    notes += ["The mean pose is each keypoint's mean place in the labelled box."] * one_set
    notes += dict.fromkeys(
        note for run in runs for note in keypoint_notes(run.result | run.result["metrics"][run.split])
    )
    notes += missing_seeds(rows)
    whole = all(row.whole for row in rows)
    title = f"{manifest.name}: scale {manifest.scale}, {manifest.data}, {split}"
    images = {table_name: keypoint_plot(models, keypoints, title)}
    if runs and (picture := read_picture(runs[0].picture)):
        images[f"{table_name}-frame"] = picture
    table = Table(
        name=table_name,
        sweep=manifest.name,
        caption=caption(manifest, split),
        header=["Model", "Score", *columns],
        rows=cells,
        notes=notes + run_notes(manifest, rows),
        records=records,
        whole=whole,
        images=images,
    )
    return [_counts(manifest, runs[0], whole), table] if one_set else [table]


def _lines(seeds: list[Scores], keypoints: list[str]) -> Iterator[tuple[str, list[list[float]]]]:
    """Each score's name, with the seeds' values for each column."""
    for score in (*distance_names(seeds[0]), "AP", "missed", "spurious"):
        parts = (
            [*(s["per_keypoint"].get(name, {}) for name in keypoints), s, s.get("matched_only", {})] for s in seeds
        )
        if score in seeds[0]:
            yield (
                score,
                [
                    [part[score] for part in column if part.get(score) is not None]
                    for column in zip(*parts, strict=True)
                ],
            )


def _counts(manifest: Manifest, run: FinishedRun, whole: bool) -> Table:
    data = run.result["data"]
    splits = [split for split in ("train", "val", "test") if split in data["photos"]]
    lines = {split: [data[key][split] for key in ("photos", "animals", "keypoints")] for split in splits}
    return counts_table(manifest, run, "split", ["frames", "animals", "keypoints"], lines, whole)


def counts_table(
    manifest: Manifest, run: FinishedRun, corner: str, columns: list[str], lines: dict[str, list[int]], whole: bool
) -> Table:
    """The table of a data set's parts, with their sum."""
    lines = lines | {"all": list(map(sum, zip(*lines.values(), strict=True)))}
    title = data_title(run.result)
    return Table(
        name=f"{manifest.name}-data",
        sweep=manifest.name,
        caption=f"The data by {corner}. Scale {manifest.scale}, {title}, {run.result['data']['splits']}.",
        header=[corner.capitalize(), *columns],
        rows=[[name, *(f"{count:,}" for count in counts)] for name, counts in lines.items()],
        notes=[],
        records=[
            {corner: name, **dict(zip(columns, counts, strict=True)), "data": title} for name, counts in lines.items()
        ],
        whole=whole,
    )
