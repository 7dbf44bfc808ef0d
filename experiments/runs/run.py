"""A run before it trains: its settings, data, identity and folder. Needs no torch."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from datamodules.dataset import Dataset
from datamodules.errors import UserError
from datamodules.settings import SPLIT_VERSION
from experiments.runs.folder import RunFolder
from experiments.runs.identity import run_identity
from experiments.runs.membership import load_training_data
from experiments.settings import Settings


@dataclass(frozen=True)
class Run:
    settings: Settings
    dataset: Dataset
    identity: str
    folder: RunFolder

    @classmethod
    def within(cls, output: Path | None, settings: Settings, dataset: Dataset) -> "Run":
        """The run in the folder that its identity names, under `output` or the default for its data and scale."""
        settings = settings.with_default_split_version(SPLIT_VERSION)
        identity = run_identity(settings, dataset.fingerprint)
        return cls(settings, dataset, identity, RunFolder.within(output or default_output(settings, dataset), identity))


def plan_run(settings: Settings, directory: RunFolder | None) -> Run:
    """Return the run in `directory`, or in the default one. A stored run keeps the splits that it was started with."""
    if directory:
        if directory.marker.exists():
            settings = settings.with_default_split_version(directory.read_split_version())
        return replace(Run.within(None, settings, load_training_data(settings)), folder=directory)
    run = Run.within(None, settings, load_training_data(settings))
    if settings.data.split_version is None and not run.folder.marker.exists() and has_version_1_runs(run.folder.beside):
        with suppress(UserError):
            stored_run = plan_run(settings.with_default_split_version(1), None)
            return stored_run if stored_run.folder.marker.exists() else run
    return run


def has_version_1_runs(output_directory: Path) -> bool:
    for path in output_directory.glob("runs/*/run.json"):
        with suppress(UserError):
            if RunFolder(path.parent).read_split_version() == 1:
                return True
    return False


def default_output(settings: Settings, dataset: Dataset) -> Path:
    name = "-".join(dataset.name.split()) if settings.data.root else "synthetic"
    return Path("results") / f"{name}-{settings.scale}"
