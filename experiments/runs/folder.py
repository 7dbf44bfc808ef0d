"""A run's folder."""

import csv
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import yaml
from filelock import FileLock, Timeout

from datamodules.errors import UserError, gist, require
from datamodules.files import read_json, read_text
from experiments.config import resolve
from experiments.files import write_json, write_text
from experiments.runs.identity import code_fingerprint
from experiments.settings import Settings

FORMAT = 1
"""Of result.json, run.json and the checkpoints."""
SCORED_SPLITS = ("val", "test")
Result = dict[str, Any]


def require_format(content: Any, file: Path) -> None:
    found = content.get("format") if isinstance(content, dict) else None
    require(isinstance(found, int), f"{file} was not written by faunapose.")
    require(found == FORMAT, f"{file} has format {found}, from a later faunapose. Upgrade to open it.")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def within(cls, output: Path, identity: str) -> "RunFolder":
        return cls(output / "runs" / identity)

    @property
    def beside(self) -> Path:
        """Where files go that serve more than this run: the sweep's folder, or else its own."""
        return self.path.parent.parent if self.path.parent.name == "runs" else self.path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def best(self) -> Path:
        return self.path / "checkpoints" / "best.ckpt"

    @property
    def last(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    @property
    def eight_bits(self) -> Path:
        return self.path / "checkpoints" / "int8.onnx"

    @property
    def onnx(self) -> Path:
        return self.path / "model.onnx"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def picture(self) -> Path:
        return self.path / "predictions.png"

    @property
    def val_picture(self) -> Path:
        return self.path / "predictions-val.png"

    @property
    def test_picture(self) -> Path:
        return self.path / "predictions-test.png"

    @property
    def splits(self) -> Path:
        return self.path / "splits.json"

    @property
    def result(self) -> Path:
        return self.path / "result.json"

    @property
    def marker(self) -> Path:
        return self.path / "run.json"

    @property
    def finished(self) -> bool:
        return self.result.is_file()

    @property
    def has_model(self) -> bool:
        """Whether the run is finished and its checkpoint is neither missing nor truncated."""
        return self.finished and zipfile.is_zipfile(self.best)

    def get_picture(self, split: str, fold: int | None) -> Path:
        """Return the picture of `split`. predictions.png shows val or, in a cross-validation, the held-out fold."""
        if split == ("val" if fold is None else "test"):
            return self.picture
        return self.test_picture if split == "test" else self.val_picture

    def predictions(self, split: str) -> Path:
        return self.path / ("predictions.json" if split == "val" else f"predictions-{split}.json")

    def matches(self, split: str) -> Path:
        return self.path / f"matches-{split}.npz"

    def examples(self, split: str) -> Path:
        return self.path / f"examples-{split}.npz"

    @property
    def image_files(self) -> list[Path]:
        """The files that show or identify the dataset's images."""
        return [self.picture, self.val_picture, self.test_picture, *map(self.examples, SCORED_SPLITS), self.splits]

    @property
    def light_files(self) -> list[Path]:
        """All that a run writes but its checkpoints, with result.json last."""
        by_split = [file(split) for split in SCORED_SPLITS for file in (self.predictions, self.matches)]
        return [self.marker, self.config, self.metrics, *self.image_files, *by_split, self.result]

    def read_result(self) -> Result:
        require(self.finished, f"{self.path} is not a finished run: it has no result.json. Run fit again to finish it.")
        return self._read(self.result)

    def read_marker(self) -> dict[str, Any]:
        return self._read(self.marker)

    def read_split_version(self) -> int:
        return self.read_marker().get("split_version", 1)

    def read_settings(self) -> Settings:
        """Read the stored config. One without `data.split_version` is of a run that has version 1."""
        return resolve([str(self.config)], {}).with_default_split_version(1)

    def read_metrics(self) -> list[dict[str, float]]:
        """A row per epoch, without its empty cells."""
        rows = csv.DictReader(read_text(self.metrics).splitlines())
        try:
            return [{name: float(value) for name, value in row.items() if value} for row in rows]
        except (csv.Error, TypeError, ValueError) as error:
            raise UserError(f"{self.metrics} is damaged ({gist(error)}).") from error

    def archive_files(self) -> Path:
        """Move the run's own files to a new subdirectory of replaced/, and return it. Other files stay."""
        archive = RunFolder(self.path / "replaced" / uuid4().hex[:6])
        # result.json goes first and run.json last, so that an interruption leaves an unfinished run.
        models = [self.best, self.last, self.eight_bits, self.onnx]
        for path in filter(Path.exists, [self.result, *models, *self.light_files[::-1]]):
            target = archive.path / path.relative_to(self.path)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
        return archive.path

    def set_aside(self) -> Path:
        """Move a sweep's run out of the way of a new one with its identity."""
        target = self.path.parent.with_name("replaced") / f"{self.path.name}-{uuid4().hex[:6]}"
        target.parent.mkdir(exist_ok=True)
        return self.path.rename(target)

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[None]:
        """Wait until no other process works here. The system frees the lock of one that dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            require(wait, f"Another process is training {self.path}. Start this run again when that one has ended.")
            print(f"Waiting for another process that is training {self.path}.", flush=True)
            lock.acquire(poll_interval=0.5)
        try:
            yield
        finally:
            lock.release()

    def require_free_for(self, identity: str) -> None:
        """Refuse a folder that holds a different run, or other files that the run would replace."""
        if self.marker.exists():
            free = self.read_marker()["identity"] == identity
        else:
            free = not any(file.exists() for file in (*self.light_files, self.best, self.last))
        require(free, f"{self.path} holds a different run: its settings or data differ. Choose another --output.")

    def start(self, identity: str, settings: Settings) -> None:
        if not self.last.exists():
            marker = {"identity": identity, "code": code_fingerprint(), "wandb_id": uuid4().hex[:12]}
            write_json(self.marker, {"format": FORMAT, **marker, "split_version": settings.data.split_version})
        write_text(self.config, yaml.safe_dump(asdict(settings), sort_keys=False, allow_unicode=True))

    @staticmethod
    def _read(file: Path) -> dict[str, Any]:
        content = read_json(file)
        require_format(content, file)
        return content
