"""Finding the files that labels name, after the data has moved from another folder or system."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path, PurePosixPath

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".heic")


def entries(folder: Path) -> list[Path]:
    """A folder's content in order, without hidden files and macOS's companions."""
    found = folder.glob("*")
    return sorted((path for path in found if not path.name.startswith((".", "__MACOSX"))), key=lambda path: path.name)


def files_under(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    wanted, found = tuple(suffixes), []
    for path in entries(folder):
        if path.suffix.lower() in wanted:
            found.append(path)
        elif path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            found += files_under(path, wanted)
    return found


def on_disk(path: Path) -> Path:
    """The path or, where there is none, the one that Windows or macOS would take for it."""
    if path.exists() or path == path.parent:
        return path
    folder = on_disk(path.parent)
    spellings = _spellings(folder, folder.stat().st_mtime_ns) if folder.is_dir() else {}
    return folder / spellings.get(folded(path.name), path.name)


def moved(stated: str, folder: Path, least: int = 1) -> Path | None:
    """The longest end of a stated path that exists in `folder`, with `least` parts or more, or else the path itself."""
    path = PurePosixPath(stated.strip().replace("\\", "/"))
    parts = [part for part in path.parts if part not in ("/", "..")]
    ends = [folder.joinpath(*parts[start:]) for start in range(max(1, len(parts) - least + 1))]
    return next((found for found in map(on_disk, [*ends, folder / path]) if found.exists()), None)


@lru_cache(64)
def _spellings(folder: Path, _modified: int) -> dict[str, str]:
    """Of the names that only one entry has."""
    names: dict[str, list[str]] = {}
    for path in folder.glob("*"):
        names.setdefault(folded(path.name), []).append(path.name)
    return {key: found[0] for key, found in names.items() if len(found) == 1}


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
