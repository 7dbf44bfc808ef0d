"""The files that grow frame by frame: poses.csv, frames.csv and the COCO results."""

import csv
import io
import json
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from datamodules.labels import Array
from experiments.files import replacing
from experiments.inference import outputs
from experiments.inference.chain import Chain
from experiments.inference.poses import Poses
from experiments.reports.text import no_formula

TEXT_OPTIONS: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace"}
"""A file name whose bytes are no text is written with escapes."""


def open_text(file: Path, stack: ExitStack) -> TextIO:
    """Return a stream whose content becomes `file` once all of it is on disk."""
    stream = io.TextIOWrapper(stack.enter_context(replacing(file)), newline="", write_through=True, **TEXT_OPTIONS)
    stack.callback(stream.detach)
    return stream


def csv_writer(stream: TextIO, *headers: Iterable[Any]) -> Any:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerows(map(no_formula, header) for header in headers)
    return writer


def cells(values: Array) -> list[Any]:
    """Nested lists with an empty cell for NaN."""
    return np.where(np.isnan(values), "", values.astype(object)).tolist()


class AppendedFile:
    """A new file that grows by the text in `buffer`, and always ends in `trailer`."""

    def __init__(self, path: Path, stack: ExitStack, trailer: bytes = b"") -> None:
        self.buffer = io.StringIO()
        self.size = 0
        self._stream = stack.enter_context(path.open("xb", buffering=0))
        self._trailer = trailer

    def flush(self) -> None:
        content = self.buffer.getvalue().encode(**TEXT_OPTIONS)
        self.buffer.seek(0)
        self.buffer.truncate()
        self._write_at(self.size, content + self._trailer)
        self.size += len(content)

    def truncate(self, size: int) -> None:
        self._stream.truncate(size + len(self._trailer) if size else 0)
        self._write_at(size, self._trailer if size else b"")

    def _write_at(self, offset: int, content: bytes) -> None:
        self._stream.seek(offset)
        while content:
            content = content[self._stream.write(content) :]


class RowFiles:
    """A frame is in all three files or in none, so that a full disk or a killed process leaves them readable."""

    def __init__(self, folder: Path, chain: Chain, smooth: bool, stack: ExitStack) -> None:
        self.chain, names = chain, chain.skeleton.keypoints
        self.files = [AppendedFile(folder / name, stack) for name in (outputs.POSES, outputs.FRAMES)]
        self.files.append(AppendedFile(folder / outputs.COCO, stack, trailer=b"\n]\n"))
        poses, frames, self.coco = (file.buffer for file in self.files)
        header = ["frame", "time", "file", "track", "box_left", "box_top", "box_width", "box_height", "box_score"]
        header += ["boxes_from", "score", "species", "posture"]
        header += [f"{name}_{part}" for name in names for part in ("x", "y", "confidence")]
        header += ["posture_smooth", *(f"{name}_{axis}_smooth" for name in names for axis in "xy")] * smooth
        self.poses = csv_writer(poses, header)
        self.frames = csv_writer(frames, ["frame", "time", "file", "image_id", "width", "height", "animals"])
        self.coco.write("[")
        self.separator = "\n"
        self._flush()

    def write(self, poses: Poses) -> None:
        chain = self.chain
        where = [poses.frame, None if poses.time is None else round(poses.time, 6), no_formula(poses.file)]
        self.frames.writerow([*where, no_formula(poses.image_id), *poses.size, poses.count])
        for at in range(poses.count):
            name, track, box = str(poses.classes[at]), int(poses.tracks[at]), poses.boxes[at].tolist()
            points, score = poses.keypoints[at].ravel().tolist(), round(float(poses.scores[at]), 6)
            kinds = ["", no_formula(name)] if chain.postures else [no_formula(name), ""]
            row = [*where, track or "", *box, poses.box_scores[at], chain.boxes_from, score, *kinds, *points]
            if poses.smooth_keypoints is not None and poses.smooth_classes is not None:
                posture = no_formula(str(poses.smooth_classes[at])) * chain.postures
                row += [posture, *cells(poses.smooth_keypoints[at].ravel())]
            self.poses.writerow(row)
            record = {"image_id": poses.image_id, "category_id": chain.categories.get(name, 1), "score": score}
            # A bbox changes pycocotools' APM and APL, so a given one is left out where there are keypoints to score.
            boxed = chain.boxes_from in ("model", "detector") or chain.postures
            optional = {"bbox": boxed and box, "keypoints": points, "track_id": track, "file_name": poses.file}
            self.coco.write(self.separator + json.dumps(record | {key: own for key, own in optional.items() if own}))
            self.separator = ",\n"
        self._flush()

    def _flush(self) -> None:
        sizes = [file.size for file in self.files]
        try:
            for file in self.files:
                file.flush()
        except OSError:
            for file, size in zip(self.files, sizes, strict=True):
                file.truncate(size)
            raise
