"""What a prediction returns."""

import pickle
import weakref
from array import array
from collections.abc import Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, overload

from datamodules.errors import UserError
from datamodules.skeletons import Skeleton
from experiments.inference.poses import Poses
from experiments.reports.text import aligned, number

IN_MEMORY_BYTES = 4 * 2**20


class Results(Sequence[Poses]):
    """Each frame's `Poses`. Long ones wait in a nameless file, so memory does not grow with the input.

    Attributes:
        summary: What `--json` prints, and summary.json holds.
    """

    def __init__(self, skeleton: Skeleton, folder: Path | None) -> None:
        self.skeleton = skeleton
        self.summary: dict[str, Any] = {}
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES, dir=str(folder) if folder else None)  # noqa: SIM115
        self._starts = array("q")
        weakref.finalize(self, self._file.close)

    def append(self, poses: Poses) -> None:
        start = self._file.seek(0, 2)
        pickle.dump(poses, self._file)
        self._starts.append(start)

    def __len__(self) -> int:
        return len(self._starts)

    @overload
    def __getitem__(self, index: int) -> Poses: ...
    @overload
    def __getitem__(self, index: slice) -> list[Poses]: ...
    def __getitem__(self, index: int | slice) -> Poses | list[Poses]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        self._file.seek(self._starts[index])
        return pickle.load(self._file)

    def __str__(self) -> str:
        summary = self.summary
        counts = f"{summary['frames']} frames, {summary['detections']} detections"
        counts += "" if summary["tracks"] is None else f", {summary['tracks']} tracks"
        lines = [f"{counts}. Boxes from: {summary['boxes_from']}. Engine: {summary['engine']}.", *summary["notes"]]
        if pen := summary.get("time_budget"):
            rows = [[f"{name}, of the time seen", number(share)] for name, share in pen["postures"].items()]
            rows.append([f"not seen, of {pen['animals']} animals' time", number(pen["unseen"])])
            lines.append(aligned([["The pen", "%"], *rows]))
        if summary["output"]:
            lines.append(f"Wrote {', '.join(summary['files'])} to {summary['output']}")
        return "\n".join(lines)


class Incomplete(UserError):
    """The input is damaged. `results`, like the output folder, has all that could be read."""

    def __init__(self, message: str, results: Results) -> None:
        super().__init__(message)
        self.results = results
