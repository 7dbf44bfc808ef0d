"""The papers' own figures, for tables that were made on their data at their scale."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from experiments.runs.folder import Result

PHOTOS = {("AP-10K", "ap10k"): 8012, ("Animal Pose", "animal_pose"): 3608}
"""By data set and skeleton. A set is taken for the paper's where its own train and val have this many photos, to 1%."""


def published_rows(table: str | None, results: Sequence[Result]) -> dict[str, dict[str, Any]]:
    """Each row's published pretraining and scores, or nothing if a result is from other data or another scale."""
    data = set(map(_papers_data, results))
    with Path(__file__).with_name("published.csv").open(encoding="utf-8") as stream:
        return {
            record["row"]: {"pretraining": record["pretraining"]}
            | {name: float(value) for name, value in list(record.items())[4:] if value}
            for record in csv.DictReader(stream)
            if record["table"] == table and data == {record["data"]}
        }


def _papers_data(result: Result) -> str | None:
    data = result["data"]
    if result["scale"] == "paper" and data["splits"] == "given splits" and not data["synthetic"]:
        for (name, skeleton), photos in PHOTOS.items():
            share = (data["photos"]["train"] + data["photos"]["val"]) / photos
            if skeleton == result["skeleton"]["name"] and abs(share - 1) < 0.01:
                return name
    return None
