"""Train, val and test: drawn where the data has none, and checked for leaks where it has.

Each image gets a coordinate in [0, 1) from its own name, content or frame number. Test is the start of that range, val
follows, and train is the rest. An image therefore keeps its split when others are added or removed.
"""

import hashlib
import re

import numpy as np

from datamodules.errors import UserError
from datamodules.grouping import ImageGroups, group_images, name_videos_by_directory
from datamodules.labels import Array, Labels
from datamodules.membership import UNKNOWN, SplitMembership
from datamodules.settings import DataSettings
from datamodules.stated_splits import UNSPLIT, separate_splits

GOLDEN_RATIO = (1 + 5**0.5) / 2
"""Its multiples spread consecutive integers evenly over [0, 1)."""
FIRST_PERIOD_START = 16
"""Earlier frames are in train: their time blocks would be single frames."""
HELD_OUT_END = 0.65
"""Val and test lie in the middle of a period, which keeps their fractions nearest to the settings' as it fills."""
PHASE_COUNT = 8


def complete_splits(
    stated_splits: dict[str, Labels], settings: DataSettings, membership: SplitMembership | None = None
) -> tuple[dict[str, Labels], str]:
    """Draw val, and for unsplit data test, where the given splits lack them. Also return a description.

    Args:
        membership: The images that it knows keep their splits.
    """
    if "val" in stated_splits or not {UNSPLIT, "train"} & stated_splits.keys():
        return stated_splits, "given splits"
    is_unsplit = UNSPLIT in stated_splits
    pool = stated_splits[UNSPLIT if is_unsplit else "train"]
    pool = name_videos_by_directory(pool) if settings.split_by == "video" else pool
    stored_names = membership.find_splits(pool.photos) if membership else None
    names, unit = assign_splits(pool, settings, settings.test_share if is_unsplit else 0, stored_names)
    splits = separate_splits(pool, names.tolist())
    method = f"by {unit} with seed {settings.split_seed}"
    return (splits, f"split {method}") if is_unsplit else (stated_splits | splits, f"val drawn from train {method}")


def assign_splits(
    pool: Labels, settings: DataSettings, test_fraction: float, stored_names: Array | None = None
) -> tuple[Array, str]:
    """Return (P,) the name of each image's split, and the unit that was split.

    Args:
        stored_names: (P,) the splits that images already have, or `UNKNOWN`.
    """
    groups = group_images(pool, settings.split_by)
    labeled_mask = np.zeros(len(pool.photos), bool)
    labeled_mask[pool.photo_index[pool.usable if len(pool.usable) else pool.boxed]] = True
    if (group_count := len(np.unique(groups.group_ids[labeled_mask]))) < 2:
        hint = "Add another, or pass --data.split_by image." if groups.unit == "video" else "Label more images."
        raise UserError(
            f"{pool.file}: train and val need a labeled {groups.unit} each, and it has {group_count}. {hint}"
        )
    fractions = {"train": 1 - settings.val_share - test_fraction, "val": settings.val_share, "test": test_fraction}
    coordinates = _compute_coordinates(groups, labeled_mask, fractions, settings)
    names = _convert_to_splits(coordinates, fractions)
    required_names = [name for name, fraction in fractions.items() if fraction]
    movable_mask = labeled_mask
    if stored_names is not None:
        restore_stored_splits(names, np.where(np.isin(stored_names, required_names), stored_names, UNKNOWN), groups)
        movable_mask = labeled_mask & (stored_names != "train")
    for name in required_names:
        _fill_empty_split(name, names, coordinates, labeled_mask, movable_mask)
    return names, groups.unit


def restore_stored_splits(names: Array, stored_names: Array, groups: ImageGroups) -> None:
    """Overwrite `names` with the known ones of `stored_names`. A new image follows the known images of its group."""
    for name in ("test", "val", "train"):
        names[np.isin(groups.group_ids, groups.group_ids[stored_names == name])] = name
    names[stored_names != UNKNOWN] = stored_names[stored_names != UNKNOWN]


def _compute_coordinates(
    groups: ImageGroups, labeled_mask: Array, fractions: dict[str, float], settings: DataSettings
) -> Array:
    """Return (P,) coordinates, which are equal within a group."""
    seed = settings.split_seed
    coordinate_by_name = {name: _hash_name(name, seed, groups.unit == "video") for name in set(groups.names)}
    coordinates = np.array([coordinate_by_name[name] for name in groups.names])
    if settings.fold is not None:
        # A fold's images change with the dataset anyway, so its val gets an exact fraction instead of a stable one.
        ranks = np.unique(coordinates, return_inverse=True)[1]
        coordinates = (ranks + 0.5) / (ranks.max() + 1)
    sequences = groups.list_sequences()
    offsets = [_subtract_origin(groups.frame_numbers[indices]) for indices in sequences]
    # A sequence that ends before its first period does is assigned as one unit, like a video.
    long_sequences = [pair for pair in zip(sequences, offsets, strict=True) if pair[1][-1] >= 2 * FIRST_PERIOD_START]
    if not sequences or (not long_sequences and len(coordinate_by_name) >= len(fractions)):
        return _equalize_groups(coordinates, groups)
    # Frames that were labeled in a few bursts can miss a split's blocks, or all fall into them. Then, and within a
    # fold, the end of each sequence is held out.
    for phase_index in range(PHASE_COUNT if long_sequences and settings.fold is None else 0):
        phase = (PHASE_COUNT * seed + phase_index) * GOLDEN_RATIO % 1
        for indices, frame_offsets in long_sequences:
            coordinates[indices] = _compute_periodic_coordinates(frame_offsets, phase)
        candidate = _equalize_groups(coordinates, groups)
        if _is_balanced(_convert_to_splits(candidate, fractions)[labeled_mask], fractions):
            return candidate
    for indices in sequences:
        coordinates[indices] = 1 - (np.arange(len(indices)) + 0.5) / len(indices)
    return _equalize_groups(coordinates, groups)


def _hash_name(name: str, seed: int, is_video: bool) -> float:
    """Map `name` to [0, 1). Videos are few, so consecutively numbered ones are spread evenly instead of at random."""
    numbered = re.fullmatch(r"(.*?)([0-9]{1,6})(\D*)", name) if is_video else None
    text, number = (f"{numbered[1]}#{numbered[3]}", int(numbered[2])) if numbered else (name, 0)
    digest = hashlib.sha256(f"{seed}:{text}".encode(errors="backslashreplace")).digest()
    return (int.from_bytes(digest[:6]) / 2**48 + number * GOLDEN_RATIO) % 1


def _subtract_origin(frame_numbers: Array) -> Array:
    """Count sorted `frame_numbers` from 0 or, if they start many of their own steps later, from near the first.

    The origin is rounded, so that it rarely moves when the first frame is removed.
    """
    first = frame_numbers[0]
    mean_step = (frame_numbers[-1] - first) / max(1, len(frame_numbers) - 1)
    return (
        frame_numbers if first <= FIRST_PERIOD_START * mean_step else frame_numbers - first + first % FIRST_PERIOD_START
    )


def _compute_periodic_coordinates(frame_offsets: Array, phase: float) -> Array:
    """Divide time into periods that double in length, each with one block of val and one of test.

    A few long blocks suit a recording of any length, and none of them moves when the recording grows.
    """
    scaled_offsets = frame_offsets * 2**phase
    progress = 2 * np.frexp(scaled_offsets)[0] - 1
    return np.where(scaled_offsets < FIRST_PERIOD_START, np.nextafter(1, 0), (HELD_OUT_END - progress) % 1)


def _equalize_groups(coordinates: Array, groups: ImageGroups) -> Array:
    """Give each group the coordinate of its member with the smallest name and frame number."""
    order = np.lexsort((groups.frame_numbers, groups.names.astype(str)))
    first_indices = order[np.unique(groups.group_ids[order], return_index=True)[1]]
    return coordinates[first_indices][groups.group_ids]


def _convert_to_splits(coordinates: Array, fractions: dict[str, float]) -> Array:
    boundaries = [fractions["test"], fractions["test"] + fractions["val"]]
    return np.array(["test", "val", "train"], dtype=object)[np.digitize(coordinates, boundaries)]


def _is_balanced(names: Array, fractions: dict[str, float]) -> bool:
    """Test whether train has at least two thirds of its fraction, and val and test a quarter of theirs or one image."""
    for name, fraction in fractions.items():
        min_count = int(len(names) * fraction * (2 / 3 if name == "train" else 1 / 4))
        if fraction and (names == name).sum() < max(1, min_count):
            return False
    return True


def _fill_empty_split(name: str, names: Array, coordinates: Array, labeled_mask: Array, movable_mask: Array) -> None:
    """If the split `name` has no labeled image, move the unit with the highest coordinate from another split to it.

    As the dataset grows, only a new unit can take over from that one, so no training image becomes held out.
    """
    if (names[labeled_mask] == name).any():
        return
    for donor, min_unit_count in (("train", 2), ("val", 2), ("test", 1)):
        donor_mask = names == donor
        if len(np.unique(coordinates[donor_mask & labeled_mask])) >= min_unit_count and movable_mask[donor_mask].any():
            names[donor_mask & (coordinates == coordinates[donor_mask & movable_mask].max())] = name
            return


def shared_photos(splits: dict[str, Labels]) -> list[str]:
    """A problem for each checked photo that an earlier split has too."""
    seen: dict[str, tuple[str, str]] = {}
    problems = []
    for name, labels in splits.items():
        for photo in (photo for photo in labels.photos if photo.digest):
            where = f"{photo.place(labels.file)} ({photo.path.name})"
            first_split, first = seen.setdefault(photo.digest, (name, where))
            if first_split != name:
                problems.append(f"{where} in {name} is the same photo as {first} in {first_split}. Remove it from one.")
    return problems
