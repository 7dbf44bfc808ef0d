"""Groups of images that are not independent: frames of one video or time block, and copies of one image."""

import os
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from datamodules.labels import Array, Labels, concatenate
from datamodules.sequences import FrameKey, find_sequences, get_source_name, number_video_frames
from datamodules.stated_splits import SPLIT_WORD, parse_split_name

CONTAINER_DIRECTORIES = ("..", "images", "data", "labeled-data")


@dataclass(frozen=True)
class ImageGroups:
    """The dependencies between P images.

    Attributes:
        unit: What stays in one split, as the description of the splits calls it.
        names: (P,) the name of each image's video or sequence, else of its source image, else its digest. It does not
            depend on the other images.
        frame_numbers: (P,) each image's number in a sequence that may be cut into time blocks, else -1.
        group_ids: (P,) equal for images that are never separated.
    """

    unit: Literal["video", "time block", "image"]
    names: Array
    frame_numbers: Array
    group_ids: Array

    def list_sequences(self) -> list[Array]:
        """Return the image indices of each sequence, in time order."""
        indices_by_name = defaultdict(list)
        for index in np.argsort(self.frame_numbers, kind="stable").tolist():
            if self.frame_numbers[index] >= 0:
                indices_by_name[self.names[index]].append(index)
        return list(map(np.array, indices_by_name.values()))


def name_videos_by_directory(labels: Labels) -> Labels:
    """Set each image's video to its directory, if no image names a video and there are several directories."""
    if any(image.video is not None for image in labels.photos):
        return labels
    name_by_directory = _name_directories(labels)
    category_names = {category.name.casefold() for category in labels.species}
    names = set(name_by_directory.values())
    if len(names) < 2 or {name.casefold().rpartition("/")[2] for name in names} <= category_names:
        return labels
    images = (replace(image, video=name_by_directory[image.path.parent]) for image in labels.photos)
    return replace(labels, photos=tuple(images))


def pool_splits(splits: dict[str, Labels]) -> Labels:
    """Concatenate the splits. Directories are named first, or each split's own directory would become a video."""
    return concatenate({name: name_videos_by_directory(labels) for name, labels in splits.items()})


def group_images(labels: Labels, split_by: str) -> ImageGroups:
    """Find the groups of checked images. With `split_by` "image", only copies of one image form a group."""
    images = labels.photos
    source_names = [get_source_name(image.path) for image in images]
    copy_names = [
        image.digest if name == image.path.stem else name for image, name in zip(images, source_names, strict=True)
    ]
    labeled_videos = {images[index].video for index in np.unique(labels.photo_index)} - {None}
    keeps_videos = split_by == "video" and len(labeled_videos) > 1
    keys: list[FrameKey | None] = [None] * len(images)
    if split_by == "video":
        keys = _find_frame_keys(labels, source_names, keeps_videos)
    frame_keys = [key or FrameKey(name, -1) for key, name in zip(keys, copy_names, strict=True)]
    frame_numbers = np.array([key.number for key in frame_keys], dtype=int)
    return ImageGroups(
        unit="video" if keeps_videos else "time block" if (frame_numbers >= 0).any() else "image",
        names=np.array([key.sequence for key in frame_keys], dtype=object),
        frame_numbers=frame_numbers,
        group_ids=connect_images([image.digest for image in images], copy_names, frame_keys),
    )


def connect_images(*key_lists: Sequence[Hashable]) -> Array:
    """Return (P,) ids from 0 that are equal for images with an equal key in any of the lists, also transitively."""
    image_count = len(key_lists[0])
    first_indices = []
    for keys in key_lists:
        first_index_by_key: dict[Hashable, int] = {}
        first_indices += [first_index_by_key.setdefault(key, index) for index, key in enumerate(keys)]
    edges = (np.tile(np.arange(image_count), len(key_lists)), first_indices)
    graph = coo_array((np.ones(len(first_indices)), edges), (image_count, image_count))
    return connected_components(graph, directed=False)[1]


def find_resampling_units(
    splits: dict[str, Labels], split_by: str, stated_split_names: Collection[str]
) -> dict[str, Array]:
    """Return the unit of each split's images, numbered from 0, for the bootstrap of its scores.

    A unit is a video, the frames of a sequence that no frame of another split interrupts, or an image with its copies.

    Args:
        stated_split_names: The splits that the dataset states itself.
    """
    pool = pool_splits(splits)
    groups = group_images(pool, split_by)
    split_indices = np.repeat(np.arange(len(splits)), [len(labels.photos) for labels in splits.values()])
    block_keys: list[Hashable] = list(range(len(split_indices)))
    for sequence_index, indices in enumerate(groups.list_sequences()):
        block_indices = np.cumsum(np.diff(split_indices[indices], prepend=-1) != 0)
        for index, block_index in zip(indices.tolist(), block_indices.tolist(), strict=True):
            block_keys[index] = (sequence_index, block_index)
    group_keys = list(zip(groups.group_ids.tolist(), split_indices.tolist(), strict=True))
    unit_ids = connect_images(group_keys, block_keys)
    states_frames = any(image.video is not None or image.frame is not None for image in pool.photos)
    units_by_split = {}
    for index, name in enumerate(splits):
        split_unit_ids = unit_ids[split_indices == index]
        # Numbering the images of one scene from 0 in each split does not make a split one recording.
        if name in stated_split_names and not states_frames and len(set(split_unit_ids)) == 1:
            split_unit_ids = groups.group_ids[split_indices == index]
        units_by_split[name] = np.unique(split_unit_ids, return_inverse=True)[1]
    return units_by_split


def _find_frame_keys(labels: Labels, source_names: list[str], keeps_videos: bool) -> list[FrameKey | None]:
    """With `keeps_videos`, all frames of a named video get the number -1, so that they form one group."""
    indices_by_video = defaultdict(list)
    for index, image in enumerate(labels.photos):
        indices_by_video[image.video].append(index)
    name_by_directory = _name_directories(labels)
    key_by_index: dict[int, FrameKey | None] = {}
    for video, indices in indices_by_video.items():
        images = [labels.photos[index] for index in indices]
        if video is None:
            names = [f"{name_by_directory[labels.photos[i].path.parent]}/{source_names[i]}" for i in indices]
            # One sequence may continue in the directories or file names of another split.
            keys = find_sequences(images, [SPLIT_WORD.sub("", name.lower()) for name in names])
        else:
            numbers = [-1] * len(images) if keeps_videos else number_video_frames(images)
            keys = [FrameKey(video, number) for number in numbers]
        key_by_index.update(zip(indices, keys, strict=True))
    return [key_by_index[index] for index in range(len(labels.photos))]


def _name_directories(labels: Labels) -> dict[Path, str]:
    """Name the images' directories independently of the dataset's location and of generic levels such as `images`."""
    base_directory = labels.file if labels.file.is_dir() else labels.file.parent
    name_by_directory = {}
    for directory in {image.path.parent for image in labels.photos}:
        parts = Path(os.path.relpath(directory, base_directory)).parts
        specific_parts = [p for p in parts if p.lower() not in CONTAINER_DIRECTORIES and not parse_split_name(p)]
        name_by_directory[directory] = "/".join(specific_parts)
    return name_by_directory
