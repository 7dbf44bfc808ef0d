"""Where rendered data, decoded photos and downloads are kept."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    folder = Path(os.environ.get("FAUNAPOSE_CACHE") or user_cache_path("faunapose"))
    # With a read-only home, only what must write here fails.
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder
