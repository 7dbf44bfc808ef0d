"""The splits of `data.split_version` 1. Runs that have them store no membership, so they are drawn again.

These functions must keep their results: tests/test_stored_runs.py pins them.
"""

from dataclasses import replace

import numpy as np

from datamodules.errors import UserError
from datamodules.folds import select_fold
from datamodules.grouping import connect_images
from datamodules.labels import Array, Labels, concatenate
from datamodules.settings import DataSettings
from datamodules.stated_splits import UNSPLIT, separate_splits


def separate_format_1_splits(labels: Labels) -> dict[str, Labels]:
    """Follow the `split` fields of one label file only if each is exactly train, val or test."""
    names = [image.split or "" for image in labels.photos]
    is_stated = len(set(names)) > 1 and set(names) <= {"train", "val", "test"}
    return separate_splits(labels, names) if is_stated else {UNSPLIT: labels}


def draw_format_1_splits(stated_splits: dict[str, Labels], settings: DataSettings) -> tuple[dict[str, Labels], str]:
    """Return the splits and their description. A draw shuffles all groups, so it depends on their number."""
    if settings.fold is not None:
        return _draw_fold({name: _name_videos(labels, settings) for name, labels in stated_splits.items()}, settings)
    if "val" in stated_splits or not {UNSPLIT, "train"} & stated_splits.keys():
        return stated_splits, "given splits"
    is_unsplit = UNSPLIT in stated_splits
    pool = _name_videos(stated_splits[UNSPLIT if is_unsplit else "train"], settings)
    by_video = any(image.video is not None for image in pool.photos)
    splits = _shuffle_groups(pool, by_video, settings.test_share if is_unsplit else 0, settings)
    method = f"by {'video' if by_video else 'image'} with seed {settings.split_seed}"
    return (splits, f"split {method}") if is_unsplit else (stated_splits | splits, f"val drawn from train {method}")


def _draw_fold(stated_splits: dict[str, Labels], settings: DataSettings) -> tuple[dict[str, Labels], str]:
    pool = concatenate(stated_splits)
    by_video = any(image.video is not None for image in pool.photos)
    group_ids = _compute_group_ids(pool, by_video)
    _check_group_count(pool, np.unique(group_ids[pool.photo_index[pool.boxed]]), settings.folds)
    test_mask = select_fold(pool, group_ids, settings)
    training_pool = pool.of_photos(np.flatnonzero(~test_mask))
    training_group_ids = group_ids[~test_mask][training_pool.photo_index[training_pool.boxed]]
    val_by_video = by_video and len(np.unique(training_group_ids)) > 1
    splits = _shuffle_groups(training_pool, val_by_video, 0, settings)
    clauses = {
        f"{settings.folds} folds by {'video' if by_video else 'frame'} with seed {settings.split_seed}": True,
        "the frames name no video": settings.split_by == "video" and not by_video,
        "val is frames of the one training video": by_video and not val_by_video,
        "the given splits are pooled": len(stated_splits) > 1,
    }
    method = "; ".join(clause for clause, applies in clauses.items() if applies)
    return splits | {"test": pool.of_photos(np.flatnonzero(test_mask))}, method


def _name_videos(labels: Labels, settings: DataSettings) -> Labels:
    """Take videos from COCO's fields, else from the images' directories if there are several."""
    videos: list[str | None] = [None] * len(labels.photos)
    directories = [str(image.path.parent) for image in labels.photos]
    if settings.split_by == "video":
        if labels.format == "coco" and any(image.video is not None for image in labels.photos):
            videos = [image.digest if image.video is None else image.video for image in labels.photos]
        elif len(set(directories)) > 1:
            videos = list(directories)
    images = (replace(image, video=video) for image, video in zip(labels.photos, videos, strict=True))
    return replace(labels, photos=tuple(images))


def _compute_group_ids(labels: Labels, by_video: bool) -> Array:
    digests = [image.digest for image in labels.photos]
    videos = [image.digest if image.video is None else image.video for image in labels.photos]
    return connect_images(digests, videos if by_video else digests)


def _shuffle_groups(pool: Labels, by_video: bool, test_fraction: float, settings: DataSettings) -> dict[str, Labels]:
    # Importing scikit-learn takes a second.
    from sklearn.model_selection import train_test_split

    group_ids = _compute_group_ids(pool, by_video)
    remaining_ids = np.unique(group_ids[pool.photo_index[pool.usable if len(pool.usable) else pool.boxed]])
    _check_group_count(pool, remaining_ids, 2)
    group_count = len(remaining_ids)
    ids_by_split = {}
    for name, fraction in (("val", settings.val_share), ("test", test_fraction)):
        if fraction and len(remaining_ids) > 1:
            count = min(max(1, round(fraction * group_count)), len(remaining_ids) - 1)
            remaining_ids, ids_by_split[name] = train_test_split(
                remaining_ids, test_size=count, random_state=settings.split_seed
            )
    ids_by_split["train"] = np.setdiff1d(group_ids, np.concatenate(list(ids_by_split.values())))
    return {name: pool.of_photos(np.flatnonzero(np.isin(group_ids, ids))) for name, ids in ids_by_split.items()}


def _check_group_count(pool: Labels, group_ids: Array, min_count: int) -> None:
    if len(group_ids) < min_count:
        raise UserError(
            f"{pool.file}: data.split_version 1 needs {min_count} labeled videos or images, and it has "
            f"{len(group_ids)}. Pass --data.split_version 2."
        )
