"""The distinct runs behind a set of tables. All of them are checked before any starts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from datamodules.dataset import Dataset
from datamodules.errors import UserError, require
from experiments.config import Flat, as_flat, at_scale, resolve
from experiments.runs.identity import DATA_KEYS
from experiments.runs.membership import load_training_data
from experiments.runs.run import Run, default_output, has_version_1_runs
from experiments.runs.suitability import lack, require_suited
from experiments.settings import Settings
from experiments.sweeping.grid import MAX_RUNS, Cell, Grid
from experiments.sweeping.manifest import Manifest, RowRuns, write_manifest

TABLE_KINDS = ("ablation", "keypoints", "posture")


@dataclass(frozen=True)
class Job:
    """A run, with the first table and row that need it."""

    run: Run
    table: str
    name: str


@dataclass(frozen=True)
class Plan:
    """Each grid has a manifest. `jobs` is by identity, with all rows' first seeds before any second one."""

    output: Path
    grids: list[Grid]
    flags: Flat
    manifests: list[Manifest]
    jobs: dict[str, Job]

    @property
    def unfinished(self) -> list[Job]:
        return [job for job in self.jobs.values() if not job.run.folder.finished]

    def write_manifests(self, failures: dict[str, str]) -> None:
        for manifest in self.manifests:
            own = {run: failures[run] for row in manifest.rows for run in row.runs if run in failures}
            write_manifest(self.output, replace(manifest, failures=own))


def run_name(row: str, seed: int) -> str:
    return f"{row}, seed {seed}"


def make_plan(
    grids: list[Grid], flags: Flat, seed_count: int | None, output: Path | None, fitting: bool = False
) -> Plan:
    """`flags` win over a file's fixed values. `seed_count` counts up from the flags' seed, in place of the files'.

    Args:
        fitting: Leave out the tables that are not for this kind of data.
    """
    names = [grid.name for grid in grids]
    require(len(set(names)) == len(names), "Two sweep files have the same name, and so would their tables. Rename one.")
    require(seed_count is None or 1 <= seed_count <= MAX_RUNS, f"--seeds must be from 1 to {MAX_RUNS}.")
    first = flags.get("seed", 0)
    given = list(range(first, first + (seed_count or 1))) if seed_count or "seed" in flags else None
    grids = [replace(grid, seeds=given or grid.seeds) for grid in grids]
    count = sum(len(grid.rows) * len(grid.seeds) for grid in grids)
    require(count <= MAX_RUNS, f"These sweeps have {count} cells, over the limit of {MAX_RUNS}.")
    by_grid = [{name: _settings(grid, cell, flags) for name, cell in grid.rows.items()} for grid in grids]

    datasets: dict[str, Dataset] = {}
    kept, manifests, jobs = [], [], []
    for grid, rows in zip(grids, by_grid, strict=True):
        data = {name: load_shared_dataset(settings, datasets) for name, settings in rows.items()}
        kind, lacks = _table_kind(grid, rows.values()), {name: lack(rows[name].model, data[name]) for name in rows}
        reason = min(lacks.values())
        if fitting and (reason := reason or _misfit(kind, data[grid.reference])):
            print(f"Leaving out {grid.name}: {reason}.")
            continue
        require(not reason, f"{grid.file}: {reason}. Choose other data, or another sweep.")
        listed = []
        for name, settings in rows.items():
            output = output or default_output(settings, data[name])
            seeds = [] if lacks[name] else grid.seeds
            if seeds:
                require_suited(settings.model, data[name], output)
            runs = [Run.within(output, replace(settings, seed=seed), data[name]) for seed in seeds]
            jobs += [Job(run, grid.name, run_name(name, run.settings.seed)) for run in runs]
            values = as_flat(settings)
            listed.append(
                RowRuns(name, {key: values[key] for key in grid.swept}, [run.identity for run in runs], lacks[name])
            )
        kept.append(grid)
        manifests.append(
            Manifest(
                name=grid.name,
                description=str(grid.content.get("description") or grid.name),
                scale=_listing([str(settings.scale) for settings in rows.values()]),
                data=_listing([dataset.title for dataset in data.values()]),
                seeds=grid.seeds,
                reference=grid.reference,
                table=kind,
                published=grid.choices.get("published", [None])[0],
                rows=listed,
                grid=grid.drawn,
            )
        )
    require(kept, "None of these tables is for this data.")
    distinct: dict[str, Job] = {}
    for job in sorted(jobs, key=lambda job: job.run.settings.seed):
        distinct.setdefault(job.run.identity, job)
    assert output is not None
    return Plan(output, kept, flags, manifests, distinct)


def select_stored_splits(plan: Plan, seed_count: int | None) -> Plan:
    """Return the plan with `data.split_version` 1 if only that one has runs of its own in the output directory."""
    if not plan.unfinished or "data.split_version" in plan.flags or not has_version_1_runs(plan.output):
        return plan
    try:
        stored_plan = make_plan(plan.grids, plan.flags | {"data.split_version": 1}, seed_count, plan.output)
    except UserError:
        return plan
    started, stored_started = (
        {identity for identity, job in candidate.jobs.items() if job.run.folder.marker.exists()}
        for candidate in (plan, stored_plan)
    )
    return stored_plan if stored_started > started else plan


def load_shared_dataset(settings: Settings, known: dict[str, Dataset]) -> Dataset:
    """Return the run's data. `known` keeps it for the other runs that have the same data settings."""
    data_keys = (*DATA_KEYS, "model.start_from")
    chosen = repr([value for key, value in as_flat(settings).items() if key.startswith(data_keys)])
    known[chosen] = known.get(chosen) or load_training_data(settings)
    return known[chosen]


def _table_kind(grid: Grid, rows: Iterable[Settings]) -> str:
    tasks = {settings.model.task for settings in rows}
    kind = str(grid.choices.get("table", ["ablation" if "keypoints" in tasks else "posture"])[0])
    require(kind in TABLE_KINDS, f"{grid.file}: table is one of {', '.join(TABLE_KINDS)}.")
    other = "keypoints" if kind == "posture" else "posture"
    require(other not in tasks, f"{grid.file}: a row has model.task {other}, so no scores for the {kind} table.")
    return kind


def _misfit(kind: str, dataset: Dataset) -> str:
    """Why a table that could be made is not one that a user of this data expects. Categories are often species."""
    if kind != "ablation" and dataset.has_keypoints and not dataset.skeleton.k:
        return "this data's skeleton is not a pig's"
    return ""


def _settings(grid: Grid, cell: Cell, flags: Flat) -> Settings:
    try:
        settings = resolve(cell.configs, cell.values | flags)
    except UserError as error:
        raise UserError(f"{grid.file}: {error}") from error
    for key in grid.swept:
        require(
            key not in at_scale(flags, settings.scale),
            f"{grid.file} sweeps {key}, so a flag or a --config cannot set it.",
        )
    require(settings.trainer.num_nodes == 1, "A sweep's runs take one machine each. Use --backend wandb for several.")
    return settings


def _listing(words: Sequence[str]) -> str:
    return " and ".join(dict.fromkeys(words))
