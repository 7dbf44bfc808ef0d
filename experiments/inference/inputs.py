"""Finds what kind of input the user gave."""

import os
from pathlib import Path
from typing import Any

from datamodules.errors import require
from datamodules.labels import Photo
from datamodules.paths import PHOTO_SUFFIXES
from experiments.inference.box_file import BoxFile
from experiments.inference.images import Arrays, Photos, photo_files
from experiments.inference.options import Options
from experiments.inference.outputs import OVERLAYS, is_output
from experiments.inference.source import Source
from experiments.inference.video import Video


def open_input(given: Any, boxes: BoxFile | None, options: Options) -> Source:
    source: Source
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        require(given != "" and (path.is_file() or path.is_dir()), f"{given}: no such file or folder.")
        if path.is_dir() or path.suffix.lower() in PHOTO_SUFFIXES:
            return _open_photos(path, boxes, options)
        require(not options.fps, f"{path} has its own times. Leave out fps, which is for images and arrays.")
        source = Video(path, int(options.stride), options.tolerant)
    else:
        source = Arrays(given, options)
    source.notes += boxes.match_frames() if boxes else []
    return source


def _open_photos(path: Path, boxes: BoxFile | None, options: Options) -> Photos:
    files, videos = photo_files(path) if path.is_dir() else ([path], [])
    if path.is_dir():
        files = _without_own_pictures(files, path)
    cure = (
        f"Give one video at a time, such as {videos[0]}." if videos else "Give an image, a folder of them or a video."
    )
    require(files, f"{path} holds no images. {cure}")
    named = boxes and boxes.names_files
    photos = boxes.photos_among(files) if boxes and named else [Photo(at, file) for at, file in enumerate(files)]
    source = Photos(photos, path if path.is_dir() else path.parent, options)
    if videos:
        source.note(f"{len(videos)} videos in the folder are passed over. {cure}")
    if len(photos) < len(files):
        source.note(f"{len(files) - len(photos)} images are passed over, as the box file does not list them.")
    if boxes and not named:
        source.note("The box file names no files, so its image ids are taken as places in the folder, from 0.")
    return source


def _without_own_pictures(files: list[Path], folder: Path) -> list[Path]:
    """Those that an earlier prediction drew into a folder within this one."""
    outputs = {parent for file in files for parent in file.relative_to(folder).parents}
    drawn = [folder / output / name for output in outputs if is_output(folder / output) for name in OVERLAYS]
    return [file for file in files if not any(map(file.is_relative_to, drawn))]
