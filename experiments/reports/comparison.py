"""A table's rows, each with its finished runs and its difference from the reference row."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from datamodules.dataset import describe_exclusion
from datamodules.errors import UserError, require
from datamodules.labels import Array
from datamodules.layout import BOX_NOTES
from experiments.config import Flat
from experiments.reports.text import get_reported_split
from experiments.runs.folder import Result, RunFolder
from experiments.runs.matches_file import read_matches
from experiments.settings import SCARCITY, SYMBOLS
from experiments.sweeping.manifest import Manifest, RowRuns
from lightning_modules.metrics.intervals import (
    Difference,
    count_effective_units,
    paired_difference,
    resampled_ap,
    sample_units,
)


class Resamples(NamedTuple):
    """A run's (1 + R,) AP on a split and its resamples, each image's unit, and the effective number of units."""

    scores: Array
    units: tuple[int, ...]
    unit_count: float


@dataclass(frozen=True)
class FinishedRun:
    """A run as the tables of one split see it."""

    folder: RunFolder
    result: Result
    split: str

    @property
    def labels(self) -> str:
        return self.result["data"]["split_fingerprints"][self.split]

    @property
    def picture(self) -> Path:
        return self.folder.get_picture(self.split, self.result["data"]["fold"])

    @property
    def examples(self) -> Path:
        return self.folder.examples(self.split)

    @cached_property
    def resamples(self) -> Resamples | None:
        """None if the matches are missing, or if the split is by video and they do not store the videos."""
        try:
            species, image_units = read_matches(self.folder.matches(self.split))
        except UserError:
            return None
        if image_units is not None:
            unit_count = count_effective_units(species, image_units)
        elif "by video" in self.result["data"]["splits"]:
            return None
        else:
            image_units, unit_count = np.arange(self.result["data"]["photos"][self.split]), np.inf
        return Resamples(resampled_ap(species, sample_units(image_units)), tuple(image_units.tolist()), unit_count)


@dataclass(frozen=True)
class Row:
    """`runs` holds the finished ones by seed, and `problem` tells of the others. `difference` is from `reference`."""

    name: str
    values: Flat
    runs: dict[int, FinishedRun]
    problem: str
    difference: Difference | None
    skipped: bool = False
    reference: str = ""

    @property
    def whole(self) -> bool:
        return self.skipped or not self.problem

    @property
    def first(self) -> FinishedRun:
        return next(iter(self.runs.values()))

    def scores(self, name: str, split: str | None = None) -> list[float]:
        """A score for each seed that has it."""
        found = (run.result["metrics"][split or run.split].get(name) for run in self.runs.values())
        return [score for score in found if score is not None]


class FinishedRuns:
    """The finished runs of a sweep directory. A run that several tables share is read and resampled once."""

    def __init__(self, output: Path, manifests: list[Manifest]) -> None:
        self._output = output
        self._results: dict[str, Result] = {}
        self._views: dict[tuple[str, str], FinishedRun] = {}
        for identity in dict.fromkeys(run for manifest in manifests for run in manifest.identities):
            if (folder := RunFolder.within(output, identity)).finished:
                self._results[identity] = result = folder.read_result()
                require(result["identity"] == identity, f"{folder.path} holds a different run. Move it away.")

    def get_default_split(self, manifest: Manifest) -> str:
        """Return the split that answers the table's question: test for folds, test species and the pig paper's."""
        results = [self._results[identity] for identity in manifest.identities if identity in self._results]
        if manifest.table == "ablation":
            return "test" if "test" in map(get_reported_split, results) else "val"
        return "test" if all(result["metrics"]["test"] for result in results) else "val"

    def select(self, manifest: Manifest, split: str) -> dict[str, FinishedRun]:
        """Return the table's finished runs by identity, as scored on `split`.

        Where rows differ in `data.test_species`, some may have no test split. Those are scored on val.
        """
        runs = {}
        is_default = split == self.get_default_split(manifest)
        for identity in filter(self._results.__contains__, manifest.identities):
            folder, result = RunFolder.within(self._output, identity), self._results[identity]
            require(result["metrics"][split] or is_default, f"The data of {folder.path} has no {split} split.")
            run_split = split if result["metrics"][split] else "val"
            runs[identity] = self._views.setdefault((identity, run_split), FinishedRun(folder, result, run_split))
        return runs


def compare(manifest: Manifest, finished: dict[str, FinishedRun]) -> list[Row]:
    by_seed = {
        row.name: {seed: finished[run] for seed, run in zip(manifest.seeds, row.runs, strict=False) if run in finished}
        for row in manifest.rows
    }
    rows = []
    for row in manifest.rows:
        runs = by_seed[row.name]
        failed = sum(run in manifest.failures and run not in finished for run in row.runs)
        counts = {"failed": failed, "not finished": len(row.runs) - len(runs) - failed}
        problems = [
            state if n == len(row.runs) else f"{n} of {len(row.runs)} {state}" for state, n in counts.items() if n
        ]
        reference, problem = _reference(manifest, row), row.skipped or ", ".join(problems)
        compared = manifest.table == "ablation" and row.name != reference
        difference = _difference(runs, by_seed[reference]) if compared else None
        rows.append(Row(row.name, row.values, runs, problem, difference, bool(row.skipped), reference))
    return rows


def model_of(name: str, key: str = SCARCITY) -> str:
    """A row's name without the part that `row_name` added for this setting."""
    return ", ".join(part for part in name.split(", ") if not part.startswith(f"{SYMBOLS.get(key, key)}="))


def _reference(manifest: Manifest, row: RowRuns) -> str:
    """Where several models meet several numbers of animals, it is the reference's model with the row's number."""
    peers = [other.name for other in manifest.rows if other.values.get(SCARCITY) == row.values.get(SCARCITY)]
    alike = [name for name in peers if model_of(name) == model_of(manifest.reference)]
    return alike[0] if alike and peers[1:] else manifest.reference


def caption(manifest: Manifest, scored_on: str) -> str:
    seeds = f"mean ± standard deviation of {len(manifest.seeds)} seeds" if manifest.seeds[1:] else "one seed"
    return f"{manifest.description.rstrip('. ')}. Scale {manifest.scale}, {manifest.data}, {scored_on}, {seeds}."


def record_tail(manifest: Manifest, seeds: int, problem: str) -> dict[str, int | str]:
    """The fields that end each record of a table."""
    return {"seeds": seeds, "status": problem or "finished", "scale": manifest.scale, "data": manifest.data}


def missing_seeds(rows: list[Row]) -> list[str]:
    return [f"{row.name}: {row.problem}." for row in rows if row.runs and row.problem]


def run_notes(manifest: Manifest, rows: list[Row]) -> list[str]:
    """What any table says of boxes that were not labelled, and of runs that failed or that other code made."""
    results = [run.result for row in rows for run in row.runs.values()]
    notes = [
        note for source, note in BOX_NOTES.items() if any(own["data"].get("boxes_from") == source for own in results)
    ]
    notes += ["The runs were made by different versions of the model or data code."] * (
        len({result["code"] for result in results}) > 1
    )
    notes += dict.fromkeys(
        describe_exclusion(run.split, count)
        for row in rows
        for run in row.runs.values()
        if (count := run.result["data"].get("trained_images_left_out", {}).get(run.split))
    )
    return notes + [
        f"{row.name}, seed {seed} failed: {manifest.failures[run]}"
        for listed, row in zip(manifest.rows, rows, strict=True)
        for seed, run in zip(manifest.seeds, listed.runs, strict=False)
        if seed not in row.runs and run in manifest.failures
    ]


def winners(rows: list[Row]) -> set[int]:
    """The rows whose interval lies above zero, and a reference if those of all its other rows lie below."""

    def wins(row: Row) -> bool:
        if row.name != row.reference:
            return bool(row.difference and (row.difference.low or 0) > 0)
        others = [other.difference for other in rows if other.reference == row.name != other.name]
        return bool(others) and all(difference and (difference.high or 0) < 0 for difference in others)

    return {index for index, row in enumerate(rows) if wins(row)}


def _difference(runs: dict[int, FinishedRun], reference: dict[int, FinishedRun]) -> Difference | None:
    """Over the seeds that both have. Runs that were scored on different photos cannot be paired."""
    seeds = [seed for seed in runs if seed in reference and runs[seed].labels == reference[seed].labels]
    if not seeds:
        return None
    sides = [[side[seed] for seed in seeds] for side in (runs, reference)]
    resamples = [run.resamples for side in sides for run in side if run.resamples]
    if len(resamples) == 2 * len(seeds) and len({item.units for item in resamples}) == 1:
        scores = np.array([item.scores for item in resamples]).reshape(2, len(seeds), -1)
        return paired_difference(scores[0], scores[1], min(item.unit_count for item in resamples))
    means = [fmean(run.result["metrics"][run.split]["AP"] for run in side) for side in sides]
    return Difference(means[0] - means[1])
