"""Scores as text for the terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datamodules.dataset import Dataset
    from experiments.runs.folder import Result, RunFolder

COCO_SCORES = ("AP", "AP50", "AP75", "APM", "APL", "AR")
POSTURE_SCORES = ("accuracy", "mean_recall")
TRIVIAL = {"mean_pose": "guessing the mean pose", "commonest_class": "guessing the commonest class"}
Scores = Mapping[str, Any]


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def number(value: float | None) -> str:
    return "-" if value is None else str(value) if isinstance(value, int) else f"{value:.1f}"


def no_formula(value: Any) -> Any:
    """A CSV cell that a spreadsheet shows as the text that it is."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Columns with the first flush left and the others flush right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)


def data_title(result: "Result") -> str:
    return result["data"]["name"] + " (synthetic)" * result["data"]["synthetic"]


def get_reported_split(result: "Result") -> str:
    """Return `DataSettings.reported_split` of a stored run, from the description of its splits."""
    tested_species = result["data"]["splits"].partition(", tested on ")[2].partition(";")[0]
    return "test" if result["data"]["fold"] is not None or tested_species not in ("", "the same") else "val"


def describe_data(dataset: "Dataset") -> str:
    counts = ", ".join(
        f"{name} {len(dataset.splits[name].boxed)}" for name in ("train", "val", "test") if name in dataset.splits
    )
    return f"{dataset.title}; animals: {counts} ({dataset.split_method}); skeleton {dataset.skeleton.name}"


def describe_scores(scores: Scores) -> str:
    return "\n\n".join([*_breakdown(scores), _summary({"all": scores}, scores)])


def describe_result(result: "Result", folder: "RunFolder") -> str:
    rows: dict[str, Scores] = {}
    for split, scores in filter(lambda item: item[1], result["metrics"].items()):
        rows[split] = scores
        rows |= {f"{split}, {guess}": result[key][split] for key, guess in TRIVIAL.items() if split in result[key]}
    fold = result["data"]["fold"]
    split = get_reported_split(result)
    caption = f"Scale {result['scale']}, {data_title(result)}, " + f"test is fold {fold}, " * (fold is not None)
    caption += f"best epoch {result['best_epoch']}, {duration(result['wall_seconds'])}"
    paths = f"Run:     {folder.path}\nPicture: {folder.get_picture(split, fold)}"
    summary = f"{caption}\n{_summary(rows, result | result['metrics'][split])}"
    return "\n" + "\n\n".join([*_breakdown(result["metrics"][split], f" ({split})"), summary, paths])


def distance_names(scores: Scores) -> list[str]:
    """Those of the pig paper's keypoint scores that these have."""
    return [name for name in scores if name.startswith(("PDJ", "PCK", "OKS_")) and scores[name] is not None]


def keypoint_notes(scores: Scores) -> list[str]:
    """What the keypoint scores rest on."""
    notes = [sigma_note(scores)] if "AP" in scores else []
    if any(name.startswith("OKS_") for name in scores):
        sources = (f"the {source} for {count}" for source, count in scores["areas_from"].items())
        notes.append(f"The area in OKS is that of {' and '.join(sources)} animals.")
    if scores.get("PCK") is not None and scores["left_out_of_PCK"]:
        notes.append(f"{scores['left_out_of_PCK']} animals lack an end of PCK's reference length, and are left out.")
    return list(filter(None, notes))


def sigma_note(record: Scores) -> str:
    if record["sigmas_from"] != "default":
        return ""
    return f"The skeleton has no OKS sigmas: these scores use {record['sigmas'][0]} for every keypoint."


def _summary(rows: Mapping[str, Scores], main: Scores) -> str:
    """A table for each kind of score, and the notes on `main`."""
    matched: dict[str, Scores] = {}
    for name, scores in rows.items():
        matched |= {name: scores} | (
            {f"{name}, matched only": scores["matched_only"]}
            if scores.get("missed") and "matched_only" in scores
            else {}
        )
    kinds = [(rows, COCO_SCORES), (matched, distance_names(main)), (matched, POSTURE_SCORES)]
    tables = [
        _table("", {name: row for name, row in source.items() if columns[0] in row}, columns)
        for source, columns in kinds
        if columns and columns[0] in main
    ]
    found = (
        ["{missed} of {count} animals are missed, and {spurious} detections are spurious.".format(**main)]
        if "missed" in main
        else []
    )
    return "\n".join(["\n\n".join(tables), *found, *keypoint_notes(main)])


def _breakdown(scores: Scores, suffix: str = "") -> list[str]:
    tables = []
    if "per_keypoint" in scores:
        columns = ("OKS", *distance_names(scores), "mean_px", "median_px", "count")
        tables.append(_table(f"Keypoint{suffix}", scores["per_keypoint"], columns))
    if "per_class" in scores:
        given = {name: {f"as {other}": n for other, n in row.items()} for name, row in scores["confusion"].items()}
        rows = {name: row | given[name] for name, row in scores["per_class"].items()}
        tables.append(_table(f"Class{suffix}", rows, ("recall", "count", *(f"as {name}" for name in rows), "missed")))
    elif len(scores.get("per_species", ())) > 1:
        tables.append(_table(f"Species{suffix}", scores["per_species"], (*COCO_SCORES, "count")))
    return tables


def _table(corner: str, rows: Mapping[str, Scores], columns: Sequence[str]) -> str:
    return aligned(
        [[corner, *columns], *([name, *(number(row.get(key)) for key in columns)] for name, row in rows.items())]
    )
