"""Writing files so that a kill or a full disk leaves the old content or the new, never a part."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from datamodules.errors import UserError, require


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of `path` once it is wholly on disk. One writer per path at a time."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except (OSError, RuntimeError) as error:
        # torch.save wraps the OSError of a failed write in a RuntimeError.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError):
            raise
        raise UserError(
            f"{path} could not be written: {cause.strerror}. Free some space or mend the folder, then run the same "
            "command again to go on."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as stream:
        stream.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_new(path: Path, text: str) -> None:
    """For a name that the user chose: a file that is there with other content stays."""
    same = path.is_file() and path.stat().st_size == len(text.encode()) and path.read_bytes() == text.encode()
    require(same or not path.exists(), f"{path} exists with other content. Remove it, or choose another name.")
    if not same:
        write_text(path, text)


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    write_text(path, json.dumps(content, indent=indent, allow_nan=False) + "\n")
