"""From a data set's label files to its splits, with their photos located."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from datamodules.discovery import Source, find_sources
from datamodules.errors import UserError, require
from datamodules.files import without_cycle_search
from datamodules.labels import BoxSource, Labels, Photo
from datamodules.paths import entries, on_disk
from datamodules.skeletons import Skeleton
from datamodules.stated_splits import SPLIT_WORD, UNSPLIT, separate_stated_splits

PROBED_PHOTOS = 50
BOX_NOTES = {
    "keypoints": "The boxes are made from the labelled keypoints, so the labels tell a top-down model where to look.",
    "whole frame": "The labels have no boxes and one animal a photo, so a top-down model is given whole frames.",
}


@dataclass(frozen=True)
class Reading:
    """The good records by split, and the problems of all the others. A lone file's split is `UNSPLIT`."""

    splits: dict[str, Labels]
    problems: list[str]


@without_cycle_search()
def read_splits(
    root: Path,
    skeleton: Skeleton | None,
    split_number: int,
    separate_file: Callable[[Labels], dict[str, Labels]] = separate_stated_splits,
) -> Reading:
    """Read the label files under `root`. `separate_file` finds the splits of a lone one."""
    sources = find_sources(root, split_number)
    names = _split_names(root, sources)
    splits: dict[str, Labels] = {}
    problems: list[str] = []
    for name, source in zip(names, sources, strict=True):
        try:
            labels = source.read(skeleton)
        except UserError as error:
            problems += error.problems
            continue
        problems += labels.problems
        labels = replace(labels, notes=source.notes + labels.notes)
        first = next(iter(splits.values()), labels)
        keypoints = labels.skeleton.keypoints
        if keypoints != first.skeleton.keypoints and not first.skeleton.has_keypoints(keypoints):
            problems.append(f"{labels.file} and {first.file} list different keypoints. Give all splits the same list.")
            continue
        labels = (_locate_photos(labels) if source.kind == "COCO" else labels).in_order_of(first.skeleton)
        splits |= separate_file(labels) if name == UNSPLIT else {name: labels}
    return Reading(_with_one_box_source(splits), problems)


def _split_names(root: Path, sources: list[Source]) -> list[str]:
    if len(sources) == 1:
        return [UNSPLIT]
    names = [_split_of(source.path) for source in sources]
    require(
        all(names) and len(set(names)) == len(names) and len({source.kind for source in sources}) == 1,
        f"{root} holds more than one data set: its several label files are not one each for train, val and test. They "
        f"are {', '.join(f'{source.path} ({source.kind})' for source in sources[:10])}. Name the one to use.",
    )
    return names


def _split_of(file: Path) -> str:
    """The one split that a file's name, or else its folder's, mentions."""
    words = set(SPLIT_WORD.findall(file.stem.lower()) or SPLIT_WORD.findall(file.parent.name.lower()))
    return words.pop() if len(words) == 1 else ""


def _with_one_box_source(splits: dict[str, Labels]) -> dict[str, Labels]:
    """Whole frames serve only where no split has a box, or two animals in a photo."""
    found = {labels.boxes_from for labels in splits.values() if len(labels.usable)}
    several = any(np.bincount(labels.photo_index[labels.usable]).max(initial=0) > 1 for labels in splits.values())
    source: BoxSource = "whole frame" if found == {"whole frame"} and not several else "keypoints"
    if found <= {"labels"}:
        return splits
    return {
        name: replace(labels, boxes_from=source, notes=(*labels.notes, BOX_NOTES[source]))
        for name, labels in splits.items()
    }


def _locate_photos(labels: Labels) -> Labels:
    """Take the folder, of the usual ones, that holds the most of the file's photos, by their paths or their names."""
    # CVAT names a folder after the end of the file's name.
    starts = tuple(filter(None, (_split_of(labels.file), labels.file.stem.lower().rpartition("_")[2])))
    folders = []
    for base in (labels.file.parent, labels.file.absolute().parent.parent):
        for folder in (on_disk(base / "images"), on_disk(base / "data"), base):
            # A split's own folder comes first: splits often reuse file names.
            folders += [path for path in entries(folder) if path.name.lower().startswith(starts) and path.is_dir()]
            folders.append(folder)
    probes = [photo.path for photo in labels.photos[:PROBED_PHOTOS]]

    @cache
    def hits(candidate: tuple[Path, bool]) -> tuple[int, bool]:
        folder, by_name = candidate
        paths = (folder / (path.name if by_name else path) for path in probes if folder.is_dir())
        return sum(on_disk(path).is_file() for path in paths), folder.is_dir()

    candidates = [(folder, False) for folder in folders]
    # Label Studio writes its server's paths. Names alone would mix up the frames of different videos.
    lost = not any(hits(candidate)[0] for candidate in candidates)
    if lost and len({photo.path.name for photo in labels.photos}) == len(labels.photos):
        candidates += [(folder, True) for folder in folders]
    best, by_name = max(candidates, key=hits)
    photos = [
        Photo(p.id, best / (p.path.name if by_name else p.path), p.size, p.video, p.split, frame=p.frame)
        for p in labels.photos
    ]
    return replace(labels, photos=tuple(photos))
