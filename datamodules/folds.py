"""Cross-validation: one fold is test, and the others are train and val."""

import warnings

import numpy as np

from datamodules.errors import UserError
from datamodules.grouping import ImageGroups, connect_images, group_images, pool_splits
from datamodules.labels import Array, Labels
from datamodules.membership import SplitMembership
from datamodules.settings import DataSettings
from datamodules.splits import assign_splits, restore_stored_splits
from datamodules.stated_splits import separate_splits


def fold_splits(
    stated_splits: dict[str, Labels], settings: DataSettings, membership: SplitMembership | None = None
) -> tuple[dict[str, Labels], str]:
    """Return the splits of fold `settings.fold`, drawn from all the given ones together, and a description.

    Args:
        membership: The images that it knows keep their splits.
    """
    pool = pool_splits(stated_splits)
    groups = group_images(pool, settings.split_by)
    unit_ids = _cut_sequences(groups, settings.folds)
    unit = groups.unit.replace("image", "frame")
    if (unit_count := len(np.unique(unit_ids[pool.photo_index[pool.boxed]]))) < settings.folds:
        hint = (
            "Add videos, lower data.folds, or pass --data.split_by image." if unit == "video" else "Label more frames."
        )
        raise UserError(
            f"{pool.file}: {settings.folds} folds need a labelled {unit} each, and it has {unit_count}. {hint}"
        )
    names = np.full(len(pool.photos), "test", dtype=object)
    training_indices = np.flatnonzero(~select_fold(pool, unit_ids, settings))
    names[training_indices], val_unit = assign_splits(pool.of_photos(training_indices), settings, test_fraction=0)
    if membership:
        restore_stored_splits(names, membership.find_splits(pool.photos), groups)
    clauses = [f"{settings.folds} folds by {unit} with seed {settings.split_seed}"]
    if settings.split_by == "video" and unit == "frame":
        clauses.append("the frames name no video")
    if unit == "video" and val_unit != "video":
        clauses.append("val is frames of the one training video, in time blocks")
    if len(stated_splits) > 1:
        clauses.append("the given splits are pooled")
    return separate_splits(pool, names.tolist()), "; ".join(clauses)


def _cut_sequences(groups: ImageGroups, fold_count: int) -> Array:
    """Return (P,) unit ids. A sequence that would fill over half a fold is cut into one contiguous block per fold."""
    block_ids = np.arange(len(groups.names))
    for indices in groups.list_sequences():
        block_count = fold_count if 2 * fold_count * len(indices) > len(block_ids) else 1
        for block in np.array_split(indices, min(block_count, len(indices))):
            block_ids[block] = block[0]
    return connect_images(groups.group_ids.tolist(), block_ids.tolist())


def select_fold(pool: Labels, groups: Array, settings: DataSettings) -> Array:
    """Which photos are in the fold. Each class is spread evenly, and so are the groups that have no animal."""
    # It takes a second to import, which data with splits of its own should not wait for.
    from sklearn.model_selection import StratifiedGroupKFold

    # Renumbering the groups lets the seed break ties. Some versions of sklearn's own shuffle lose the balance.
    groups = np.random.default_rng(settings.split_seed).permutation(groups.max() + 1)[groups]
    members, classes = groups[pool.photo_index[pool.boxed]], pool.species_index[pool.boxed]
    if np.bincount(classes).max() < settings.folds:
        classes = np.zeros_like(classes)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        _, rows = list(StratifiedGroupKFold(settings.folds).split(classes, classes, members))[settings.fold or 0]
    empty = np.setdiff1d(groups, members)[settings.fold :: settings.folds]
    return np.isin(groups, np.r_[members[rows], empty])
