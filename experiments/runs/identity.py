"""What makes two runs the same run, and which code made one."""

import hashlib
import json
from functools import cache
from pathlib import Path

import datamodules
import lightning_modules
from datamodules.errors import require
from experiments.config import DEFAULTS, as_flat
from experiments.settings import Settings

DATA_KEYS = tuple(
    f"data.{start}"
    for start in (
        *("root", "skeleton", "synthetic", "rendered_photos", "split_", "val_share", "test_share", "fold"),
        *("train_species", "test_species", "per_species"),
    )
)
"""The settings that choose the data. Its fingerprint stands for them."""
MACHINE_KEYS = ("data.workers", "trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.compile")
"""The settings that say where and how fast a run goes."""
INCIDENTAL = (*DATA_KEYS, *MACHINE_KEYS, "wandb.")


def run_identity(settings: Settings, data_fingerprint: str) -> str:
    """A hash of the data and of the settings that affect the result.

    Those at their defaults are left out, so that a release with a new setting still finds the runs from before it.
    """
    changed = (item for item in as_flat(settings).items() if item[1] != DEFAULTS[item[0]])
    values = {key: value for key, value in changed if not key.startswith(INCIDENTAL)}
    if (weights := Path(settings.model.weights)).is_file():
        values["model.weights"] = file_digest(weights)
    if earlier := earlier_checkpoint(settings):
        values["model.start_from"] = file_digest(earlier)
    return hashlib.sha256(json.dumps([values, data_fingerprint], sort_keys=True).encode()).hexdigest()[:12]


def earlier_checkpoint(settings: Settings) -> Path | None:
    """The one that `model.start_from` names, by its run's folder or as a file."""
    if not settings.model.start_from:
        return None
    path = Path(settings.model.start_from)
    file = path if path.is_file() else path / "checkpoints" / "best.ckpt"
    require(file.is_file(), f"model.start_from: {path} has no checkpoints/best.ckpt. Name a run's folder.")
    return file


@cache
def code_fingerprint() -> str:
    """A hash of the model and data code."""
    digest = hashlib.sha256()
    for package in (datamodules, lightning_modules):
        for file in sorted(Path(package.__path__[0]).rglob("*"), key=Path.as_posix):
            if file.suffix in (".py", ".yaml"):
                digest.update(file.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:16]


def file_digest(file: Path) -> str:
    return _file_digest(file, file.stat().st_mtime_ns)


@cache
def _file_digest(file: Path, _modified: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
