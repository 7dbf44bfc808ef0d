"""A run's .npz files."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from datamodules.errors import UserError
from datamodules.labels import Array
from experiments.files import replacing


def write_arrays(file: Path, arrays: dict[str, Any]) -> None:
    with replacing(file) as stream:
        np.savez_compressed(stream, **arrays)


@contextmanager
def read_arrays(file: Path) -> Iterator[Mapping[str, Array]]:
    try:
        with np.load(file) as arrays:
            yield arrays
    except (OSError, EOFError, ValueError, KeyError, BadZipFile, zlib.error) as error:
        raise UserError(f"{file} is missing or damaged. Copy the run's folder again.") from error
