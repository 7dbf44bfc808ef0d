"""A prediction's output directory: one writer at a time, and earlier results kept until new ones can replace them."""

import csv
import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from datamodules.errors import UserError, require
from datamodules.files import read_json
from experiments.files import write_json
from experiments.inference.outputs import FRAMES, NAMES, OVERLAY_IMAGES, SUMMARY, is_output, name_overlay, present
from experiments.runs.folder import RunFolder

STAGING = "incomplete-results"
"""The subdirectory that receives new results while the output directory still has earlier ones."""
WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
Summary = dict[str, Any]


class OutputDirectory:
    """`input_paths` are the files and directories that the prediction reads."""

    def __init__(self, path: Path, overwrite: bool, input_paths: list[Path]) -> None:
        self.path = path
        self._overwrite = overwrite
        self._input_paths = input_paths

    def check_usable(self) -> None:
        path = self.path
        require(path.is_dir() or not path.exists(), f"{path} is a file. Give a folder as the output.")
        require(not RunFolder(path).marker.exists(), f"{path} is a run's folder. Choose another output.")
        for directory in (path, path / STAGING) if present(path) else ():
            if not (names := present(directory)):
                continue
            if not self._overwrite:
                raise UserError(f"{path} already has {', '.join(names)}. Pass --overwrite, or choose another output.")
            if not is_output(directory):
                raise UserError(
                    f"{directory} has {', '.join(names)}, but no earlier prediction. Remove them yourself, or choose "
                    "another output."
                )
            for input_path in self._input_paths:
                if any(input_path.resolve().is_relative_to((directory / name).resolve()) for name in names):
                    raise UserError(f"{input_path} is an input, and would be replaced. Choose another output.")

    @contextmanager
    def lock(self) -> Iterator[Path]:
        """Lock the directory, and yield the one to write to: itself or, if it has results, its `STAGING`."""
        lock = FileLock(self.path / ".lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with lock.acquire(blocking=False):
                self.check_usable()
                working_directory = self.path / STAGING if present(self.path) else self.path
                working_directory.mkdir(exist_ok=True)
                _remove_results(working_directory)
                yield working_directory
        except Timeout as error:
            raise UserError(f"Another prediction is writing to {self.path}. Choose another output.") from error
        except OSError as error:
            if error.errno not in WRITE_ERRORS:
                raise
            raise UserError(
                f"Cannot write to {self.path}: {error.strerror}. Free some space or choose another output, then run "
                "the command again with --overwrite."
            ) from error

    def publish(self, summary: Summary, is_tolerant: bool) -> None:
        """Move staged results in place of the earlier ones, unless they are incomplete and those are better."""
        staging = self.path / STAGING
        if summary["output"] != str(staging):
            return
        earlier = _read_summary(self.path)
        is_no_worse = is_tolerant or (not earlier.get("complete") and summary["frames"] >= earlier.get("frames", 0))
        if not summary["complete"] and not (summary["frames"] and is_no_worse):
            summary["notes"].append(f"The earlier results in {self.path} are kept, because these are incomplete.")
            return
        paths = _list_results(staging)
        _remove_results(self.path)
        for path in paths[1:]:
            _move_file(path, self.path / path.relative_to(staging), summary["notes"])
        summary["output"] = str(self.path)
        write_json(self.path / SUMMARY, summary)
        paths[0].unlink()
        _remove_empty_directories(paths, self.path)


def _read_summary(directory: Path) -> Summary:
    with suppress(UserError):
        if isinstance(summary := read_json(directory / SUMMARY), dict):
            return summary
    return {}


def _list_results(directory: Path) -> list[Path]:
    """Return the files that a prediction wrote, with its summary first. One that was killed has no summary."""
    if not is_output(directory):
        return []
    names = [name for name in reversed(NAMES) if name in _read_summary(directory).get("files", NAMES)]
    paths = [directory / name for name in names]
    if OVERLAY_IMAGES in names:
        overlay_directory = directory / OVERLAY_IMAGES
        overlay_names = _read_overlay_names(directory / FRAMES)
        paths += [
            p for p in overlay_directory.rglob("*") if p.relative_to(overlay_directory).as_posix() in overlay_names
        ]
    return [path for path in paths if path.is_file()]


def _read_overlay_names(frames_path: Path) -> set[str]:
    names = set()
    with frames_path.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
        for row in csv.DictReader(stream):
            name = row.get("file") or (row.get("frame") or "").zfill(6)
            # A name that a spreadsheet would run has a leading quote in the CSV file.
            names |= {name_overlay(name), name_overlay(name.removeprefix("'"))}
    return names


def _remove_results(directory: Path) -> None:
    paths = _list_results(directory)
    for path in paths:
        path.unlink()
    _remove_empty_directories(paths, directory)


def _remove_empty_directories(file_paths: list[Path], base_directory: Path) -> None:
    """Remove the parents of `file_paths` below `base_directory` that are empty."""
    directories = {parent for path in file_paths for parent in path.relative_to(base_directory).parents[:-1]}
    for directory in sorted(directories, reverse=True):
        with suppress(OSError):
            (base_directory / directory).rmdir()


def _move_file(source: Path, target: Path, notes: list[str]) -> None:
    if target.exists() or target.is_symlink():
        backup = target.rename(target.with_stem(f"{target.stem}-kept-{uuid4().hex[:6]}"))
        notes.append(f"No prediction wrote {target}, so it is kept as {backup.name}.")
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)
