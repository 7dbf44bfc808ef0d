"""Weights that are published as a URL."""

from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path

import torch
from filelock import FileLock

from datamodules.cache import cache_folder
from datamodules.errors import UserError
from lightning_modules.settings import WEIGHTS_CURE


def downloaded(url: str, check: Callable[[Path], object]) -> Path:
    """The file in the cache. A new one that fails the check, such as a proxy's error page, is not kept."""
    file = cache_folder() / Path(url).name
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            try:
                torch.hub.download_url_to_file(url, str(file))
                check(file)
            except (OSError, HTTPException, UserError) as error:
                file.unlink(missing_ok=True)
                raise UserError(f"{url} could not be downloaded ({error}). {WEIGHTS_CURE}") from error
    return file
