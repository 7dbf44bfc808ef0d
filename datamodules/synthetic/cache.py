"""The rendered data sets in the user's cache."""

import hashlib
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock

from datamodules.cache import cache_folder
from datamodules.synthetic.pens import write_pens
from datamodules.synthetic.quadrupeds import write_quadrupeds

WRITERS: dict[str, Callable[[Path, int], None]] = {
    "quadrupeds": write_quadrupeds,
    "pig-keypoints": partial(write_pens, postures=False),
    "pig-postures": partial(write_pens, postures=True),
}


def rendered_folder(name: str, photos: int) -> Path:
    """A COCO folder, rendered on first use and when the renderers change."""
    code = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))))
    folder = cache_folder() / f"{name}-{photos}-{code.hexdigest()[:8]}"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            unfinished = folder.with_suffix(".partial")
            shutil.rmtree(unfinished, ignore_errors=True)
            WRITERS[name](unfinished, photos)
            unfinished.rename(folder)
    return folder
