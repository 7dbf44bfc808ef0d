"""The columns of a table whose rows are different networks: their pretraining, size and speed."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

from experiments.reports.comparison import Row
from experiments.reports.text import duration

COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "pretraining": ("Pretraining", str),
    "parameters": ("Params (M)", lambda count: f"{count / 1e6:.2f}"),
    "gflops": ("GFLOPs", "{:.2f}".format),
    "crops_per_second": ("Crops/s", "{:.1f}".format),
    "training_seconds": ("Training", duration),
}


def cost_record(row: Row) -> dict[str, Any]:
    """Times are means over the seeds."""
    results = [run.result for run in row.runs.values() if "cost" in run.result]
    if not results:
        return dict.fromkeys(COLUMNS)
    return {
        "pretraining": results[0]["pretraining"],
        **results[0]["cost"],
        "crops_per_second": fmean(result["cost"]["crops_per_second"] for result in results),
        "training_seconds": fmean(result["wall_seconds"] for result in results),
    }


def cost_columns(records: list[dict[str, Any]]) -> dict[str, list[str]]:
    return {
        header: ["-" if record[key] is None else as_text(record[key]) for record in records]
        for key, (header, as_text) in COLUMNS.items()
    }


def cost_notes(rows: list[Row]) -> list[str]:
    results = [run.result for row in rows for run in row.runs.values() if "cost" in run.result]
    machines = dict.fromkeys(f"{result['hardware']}, in {result['precision']}" for result in results)
    meaning = "GFLOPs (multiply-adds) and crops a second are of the network alone, without the flip test"
    return [f"{meaning}, on {' or '.join(machines)}."] if results else []
