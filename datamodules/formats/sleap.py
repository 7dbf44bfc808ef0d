"""The reader of SLEAP's .slp files, through sleap-io. Labelled frames of videos are kept as PNG files in the cache."""

import hashlib
from collections import Counter
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import cv2
import numpy as np
from filelock import FileLock
from tqdm import tqdm

from datamodules.cache import cache_folder
from datamodules.errors import UserError, gist, require
from datamodules.formats.animals import ONE_SPECIES, animal_row, build_labels
from datamodules.labels import Labels, Photo
from datamodules.paths import moved
from datamodules.skeletons import Skeleton, skeleton_for


def read_sleap(file: Path, chosen: Skeleton | None) -> Labels:
    """Only the instances that a user placed or corrected count."""
    project = _load(file)
    frames = [frame for frame in project.labeled_frames if frame.user_instances]
    require(frames, f"{file}: it has no instance that a user labelled. Predictions are not taken for labels.")
    first = frames[0].user_instances[0].skeleton
    try:
        skeleton = skeleton_for(first.node_names, tuple(map(tuple, first.edge_inds)), chosen)
    except UserError as error:
        raise UserError(f"{file}: {error}") from error
    videos = {id(video): number for number, video in enumerate(project.videos)}
    video_names = _name_videos(project.videos)
    photos: list[Photo] = []
    rows, problems = [], []
    for frame in tqdm(frames, "Reading frames", leave=False, delay=2):
        number = videos[id(frame.video)]
        where = f"{file}: video {number}, frame {frame.frame_idx}"
        try:
            image = Photo(len(photos) + 1, _frame_file(file, frame.video, number, frame.frame_idx), record=where)
        except UserError as error:
            problems.append(str(error))
            continue
        # A list of image files need not be a recording.
        is_recording = not isinstance(frame.video.filename, list)
        photos.append(replace(image, video=video_names[number], frame=int(frame.frame_idx)) if is_recording else image)
        for place, instance in enumerate(frame.user_instances, start=1):
            if instance.skeleton.node_names != first.node_names:
                problems.append(f"{where}: its animals have different keypoints. Give each skeleton its own file.")
                continue
            points = instance.numpy()
            triples = np.c_[points, 2 * ~np.isnan(points).all(axis=1)].ravel().tolist()
            rows.append((f"{where}, instance {place}", animal_row(len(photos) - 1, 0, triples)))
    predicted = sum(len(frame.predicted_instances) for frame in project.labeled_frames)
    notes = [f"{file.name}: {predicted} predicted instances are left out."] * bool(predicted)
    return build_labels(file, "sleap", skeleton, photos, ONE_SPECIES, rows, notes, list(dict.fromkeys(problems)))


def _name_videos(videos: list[Any]) -> list[str]:
    """Name each video by its file's stem, with a count after a repeated one, as in a file that embeds its frames."""
    counts: Counter[str] = Counter()
    names = []
    for video in videos:
        stem = PureWindowsPath(str((video.source_video or video).filename)).stem
        counts[stem] += 1
        names.append(stem if counts[stem] == 1 else f"{stem} ({counts[stem]})")
    return names


def _load(file: Path) -> Any:
    try:
        import sleap_io
    except ImportError as error:
        raise UserError(f"{file}: SLEAP's files need one more package. Run `pip install sleap-io`.") from error
    try:
        # Opening its videos would follow any URL that the file names.
        return sleap_io.load_slp(str(file.absolute()), open_videos=False)
    except Exception as error:  # The ways in which a file can be damaged share no base class.
        raise UserError(f"{file}: not a whole SLEAP file ({gist(error)}). Save or copy it again.") from error


def _frame_file(file: Path, video: Any, number: int, index: int) -> Path:
    if isinstance(video.filename, list):
        require(0 <= index < len(video.filename), f"{file}: video {number} has no frame {index}. Remove its labels.")
        return moved(video.filename[index], file.parent) or file.parent / video.filename[index]
    source = moved(video.filename, file.parent)
    require(source, f"{file}: video {number}: {video.filename} is missing. Put it beside this file.")
    assert source
    state = [(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in (file, source)]
    target = (
        cache_folder() / f"sleap-{hashlib.sha256(repr((state, number)).encode()).hexdigest()[:16]}" / f"{index}.png"
    )
    with FileLock(target.parent.with_suffix(".lock")):
        if not target.exists():
            try:
                if video.backend is None:
                    video.open(str(source.absolute()), grayscale=False)
                content = cv2.imencode(".png", video[int(index)][..., ::-1])[1].tobytes()
            except Exception as error:  # Nor do those of its video readers.
                raise UserError(f"{file}: frame {index} of {source} cannot be read ({gist(error)}).") from error
            target.parent.mkdir(exist_ok=True)
            target.with_suffix(".partial").write_bytes(content)
            target.with_suffix(".partial").replace(target)
    return target
