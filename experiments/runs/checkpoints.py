"""Checkpoint files: written whole or not at all, and read without running any of their content."""

import pickle
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from datamodules.errors import UserError, require
from experiments.files import replacing
from experiments.runs.folder import FORMAT, require_format


def read_checkpoint(file: Path) -> dict[str, Any]:
    require(file.is_file(), f"{file} is missing. Restore it, or train the run again in a new folder.")
    try:
        checkpoint = torch.load(file, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
        raise UserError(f"{file} is damaged, or holds more than weights and plain values. Copy it again.") from error
    require_format(checkpoint, file)
    return checkpoint


class AtomicCheckpoints(TorchCheckpointIO):
    """Lightning's own writer copies across file systems, and swallows a PermissionError.

    Attributes:
        extra_fields: Added to every checkpoint. Callbacks cannot add to one that holds only weights.
    """

    def __init__(self) -> None:
        super().__init__()
        self.extra_fields: dict[str, Any] = {}

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(Path(path)) as stream:
            torch.save({"format": FORMAT, **self.extra_fields, **checkpoint}, stream)

    def load_checkpoint(self, path: Any, *_args: Any, **_kwargs: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))
