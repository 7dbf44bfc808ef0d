"""From settings to a checked data set."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from datamodules.doubts import stray_keypoints
from datamodules.errors import UserError, refuse, require
from datamodules.folds import fold_splits
from datamodules.format_1_splits import draw_format_1_splits, separate_format_1_splits
from datamodules.labels import Labels
from datamodules.layout import Reading, read_splits
from datamodules.membership import SplitMembership
from datamodules.photo_checks import check_photos
from datamodules.scarcity import by_species, few_of_each
from datamodules.settings import SPLIT_VERSION, DataSettings
from datamodules.skeletons import Skeleton, load_skeleton
from datamodules.splits import complete_splits, shared_photos
from datamodules.stated_splits import separate_stated_splits
from datamodules.synthetic.cache import rendered_folder


@dataclass(frozen=True)
class Dataset:
    """Labels by split, with every photo known to decode and none in two splits.

    Attributes:
        source_fingerprint: The fingerprint from before any split was drawn.
        whole: The data set from before train was cut to a few animals a species. It sets the length of an epoch.
        excluded_counts: By split, the number of images that were left out because the model was trained on them.
        unfiltered_fingerprint: The fingerprint from before those images were left out, which a run's identity has.
        stated_split_names: The splits that the data states itself.
    """

    name: str
    splits: dict[str, Labels]
    split_method: str = "as given"
    source_fingerprint: str = ""
    whole: "Dataset | None" = None
    excluded_counts: dict[str, int] = field(default_factory=dict)
    unfiltered_fingerprint: str = ""
    stated_split_names: frozenset[str] = frozenset()

    @property
    def skeleton(self) -> Skeleton:
        return next(iter(self.splits.values())).skeleton

    @property
    def classes(self) -> list[str]:
        """The categories that have animals in any split."""
        used = {name for labels in self.splits.values() for name in labels.classes}
        listed = (species.name for _, labels in sorted(self.splits.items()) for species in labels.species)
        return [name for name in dict.fromkeys(listed) if name in used]

    @property
    def has_keypoints(self) -> bool:
        return any(len(labels.usable) for labels in self.splits.values())

    @property
    def synthetic(self) -> bool:
        return any(labels.synthetic for labels in self.splits.values())

    @property
    def title(self) -> str:
        return f"{self.name} (synthetic)" if self.synthetic else self.name

    @cached_property
    def notes(self) -> list[str]:
        notes = list(dict.fromkeys(note for labels in self.splits.values() for note in labels.notes))
        if strays := sum(len(stray_keypoints(labels)) for labels in self.splits.values()):
            notes.append(f"{strays} animals have keypoints far outside their box or image: see experiments.dataset.")
        return notes + [describe_exclusion(name, count) for name, count in self.excluded_counts.items()]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the photos, labels, splits and skeleton. It does not depend on where the files lie."""
        if self.unfiltered_fingerprint:
            return self.unfiltered_fingerprint
        parts = sorted((name, labels.fingerprint) for name, labels in self.splits.items())
        parts += [("whole", self.whole.fingerprint)] if self.whole else []
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def split(self, name: str, keypoints: bool = False) -> Labels:
        """A split that has something to train on or score: a box or, with `keypoints`, a labelled keypoint."""
        require(name in self.splits, f"{self.name} has no {name} split, only {' and '.join(self.splits)}.")
        labels = self.splits[name]
        require(
            len(labels.usable if keypoints else labels.boxed),
            f"{labels.file}: the {name} split is empty: it has no animal{' with a labelled keypoint' * keypoints}.",
        )
        return labels


def read_with_photos(
    root: Path, skeleton: Skeleton | None, split_number: int, split_version: int | None = SPLIT_VERSION
) -> Reading:
    """The labels with every photo checked, and all problems of both."""
    separate_file = separate_format_1_splits if split_version == 1 else separate_stated_splits
    reading = read_splits(root, skeleton, split_number, separate_file)
    splits, problems = {}, list(reading.problems)
    for name, labels in reading.splits.items():
        photos, failed = check_photos(labels.photos, labels.file)
        splits[name], problems = replace(labels, photos=photos), problems + failed
    return Reading(splits, problems)


def read_dataset(settings: DataSettings, skeleton: Skeleton | None = None) -> Dataset:
    """The data as its files give it: a lone label file stays unsplit.

    Args:
        skeleton: A trained model's. The keypoints must be its own, and are put in its order.
    """
    root = Path(settings.root) if settings.root else rendered_folder(settings.synthetic, settings.rendered_photos)
    chosen = skeleton or (load_skeleton(settings.skeleton) if settings.skeleton else None)
    reading = read_with_photos(root, chosen, settings.split_number, settings.split_version)
    refuse(reading.problems)
    splits = {name: labels.in_order_of(skeleton) if skeleton else labels for name, labels in reading.splits.items()}
    rendered = "rendered quadrupeds" if settings.synthetic == "quadrupeds" else "rendered pens"
    return Dataset(root.resolve().name if settings.root else rendered, splits)


def with_splits(dataset: Dataset, settings: DataSettings, membership: SplitMembership | None = None) -> Dataset:
    """Draw the missing splits and apply the scarcity settings. In a draw, known images keep their `membership`."""
    refuse(shared_photos(dataset.splits))
    if settings.split_version == 1:
        splits, method = draw_format_1_splits(dataset.splits, settings)
    else:
        divide = complete_splits if settings.fold is None else fold_splits
        splits, method = divide(dataset.splits, settings, membership)
    splits, species = by_species(splits, settings)
    stated_split_names = frozenset(dataset.splits if settings.fold is None else ())
    whole = Dataset(dataset.name, splits, method + species, dataset.fingerprint, stated_split_names=stated_split_names)
    if not settings.per_species:
        return whole
    train = few_of_each(whole.split("train"), settings.per_species, settings.split_seed)
    if train is splits["train"]:
        return whole
    method = f"{whole.split_method}; train cut to {settings.per_species} a species"
    return replace(whole, splits=splits | {"train": train}, split_method=method, whole=whole)


def training_data(settings: DataSettings, membership: SplitMembership | None = None) -> Dataset:
    """The data in train, val and perhaps test, none of them empty."""
    dataset = with_splits(read_dataset(settings), settings, membership)
    for name in ("train", "val", *dataset.splits):
        dataset.split(name)
    return dataset


def exclude_trained_images(dataset: Dataset, membership: SplitMembership, split_names: Iterable[str]) -> Dataset:
    """Remove the training images of `membership` from the splits `split_names`, where the dataset has them."""
    splits, counts = dict(dataset.splits), dict(dataset.excluded_counts)
    for name in filter(splits.__contains__, split_names):
        labels = splits[name]
        trained_mask = membership.find_splits(labels.photos) == "train"
        if not trained_mask.any():
            continue
        splits[name] = labels.of_photos(np.flatnonzero(~trained_mask))
        counts[name] = counts.get(name, 0) + int(trained_mask.sum())
        if not len(splits[name].boxed):
            raise UserError(
                f"{labels.file}: the model was trained on {counts[name]} images of the split {name}, and no other has "
                "an animal to score. Use images that it was not trained on."
            )
    return replace(dataset, splits=splits, excluded_counts=counts, unfiltered_fingerprint=dataset.fingerprint)


def describe_exclusion(split: str, image_count: int) -> str:
    return f"{image_count} images of the split {split} are left out, because the model was trained on them."
