"""The images that a stored run was trained on, and the data of a run that starts from it."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from datamodules.dataset import Dataset, exclude_trained_images, read_dataset, training_data, with_splits
from datamodules.errors import UserError, gist
from datamodules.files import read_json, read_text
from datamodules.formats.records import id_text
from datamodules.labels import Labels, concatenate
from datamodules.membership import SplitMembership
from datamodules.skeletons import Skeleton
from experiments.runs.folder import SCORED_SPLITS, RunFolder
from experiments.runs.identity import earlier_checkpoint, file_digest
from experiments.settings import Settings

CHECKPOINT_KEY = "splits"


def load_training_data(settings: Settings) -> Dataset:
    """Return the run's splits. With `model.start_from`, val and test have no image that the source run trained on."""
    inherited = read_inherited_membership(settings)
    dataset = training_data(settings.data, inherited if settings.data.fold is None else None)
    return exclude_trained_images(dataset, inherited, SCORED_SPLITS) if inherited else dataset


def read_inherited_membership(settings: Settings) -> SplitMembership | None:
    checkpoint_path = earlier_checkpoint(settings)
    return read_membership(checkpoint_path, settings.data.root) if checkpoint_path else None


def read_membership(checkpoint_path: Path, root: str | None) -> SplitMembership | None:
    """Return the membership of the run that wrote a checkpoint, or None if it is neither stored nor recoverable.

    Args:
        root: The dataset in use. It may be a moved or edited copy of the one that the run was trained on.
    """
    directory = RunFolder(checkpoint_path.parent.parent)
    if checkpoint_path == directory.best and directory.splits.is_file():
        return _parse_membership(read_text(directory.splits), directory.splits)
    return _read_checkpoint_membership(checkpoint_path, root, file_digest(checkpoint_path))


@lru_cache(4)
def _read_checkpoint_membership(path: Path, root: str | None, _digest: str) -> SplitMembership | None:
    # Planning a sweep imports torch only if it has to.
    from experiments.runs.checkpoints import read_checkpoint
    from lightning_modules.scored import stored_plan

    checkpoint, directory = read_checkpoint(path), RunFolder(path.parent.parent)
    if CHECKPOINT_KEY in checkpoint:
        return _parse_membership(checkpoint[CHECKPOINT_KEY], path)
    membership = None
    if path == directory.best and directory.finished:
        membership = _recover_membership(directory, stored_plan(checkpoint)["skeleton"], root)
    if membership is None:
        print(f"{path} has no record of its training images, and its dataset is gone, so none can be left out.")
    return membership


def _parse_membership(text: str, source: Path) -> SplitMembership:
    try:
        return SplitMembership.from_json(text)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{source} is damaged ({gist(error)}). Copy it again.") from error


def _recover_membership(directory: RunFolder, skeleton: Skeleton | None, root: str | None) -> SplitMembership | None:
    """Reconstruct the splits of a run that stored none from its dataset, and verify them against its result."""
    settings, record = directory.read_settings(), directory.read_result()["data"]
    for candidate_root in dict.fromkeys([settings.data.root, root or settings.data.root]):
        data_settings = replace(settings.data, root=candidate_root)
        with suppress(UserError):
            source_dataset = read_dataset(data_settings, skeleton)
            splits = _verify_splits(with_splits(source_dataset, data_settings), directory, record)
            if splits := splits or _select_evaluated_images(source_dataset, directory, record):
                return SplitMembership.from_splits(splits).merge(_recover_inherited_membership(settings))
    if root and Path(root).resolve().name == record["name"]:
        raise UserError(
            f"{directory.path} has no record of its training images, and {root} has changed too much to identify "
            "them. Put the new images in a dataset with another name, restore the old labels, or train again."
        )
    return None


def _recover_inherited_membership(settings: Settings) -> SplitMembership | None:
    """A stored run stays usable without the run that it was fine-tuned from."""
    try:
        return read_inherited_membership(settings)
    except UserError:
        print(f"The training images of the source run {settings.model.start_from} are unknown, so none is left out.")
        return None


def _verify_splits(dataset: Dataset, directory: RunFolder, record: dict[str, Any]) -> dict[str, Labels] | None:
    """Return the splits if they have the stored ones' images. Their labels may have been edited."""
    splits = dataset.splits
    has_equal_split = any(labels.fingerprint == record["split_fingerprints"].get(n) for n, labels in splits.items())
    has_equal_ids = dataset.name == record["name"] and all(
        _read_evaluated_ids(directory, name) <= {id_text(image.id) for image in splits[name].photos}
        for name in SCORED_SPLITS
        if name in splits
    )
    has_equal_counts = {name: len(labels.photos) for name, labels in splits.items()} == record["photos"]
    # A draw depends on the number of images, whereas given splits can grow.
    is_comparable = has_equal_counts or dataset.split_method == record["splits"] == "given splits"
    return splits if is_comparable and (has_equal_split or has_equal_ids) else None


def _select_evaluated_images(
    source_dataset: Dataset, directory: RunFolder, record: dict[str, Any]
) -> dict[str, Labels] | None:
    """Identify val and test by the ids in their stored predictions. Any other image may have been trained on."""
    pool, splits = concatenate(source_dataset.splits), {}
    for name in SCORED_SPLITS:
        image_ids = _read_evaluated_ids(directory, name)
        labels = pool.of_photos(index for index, image in enumerate(pool.photos) if id_text(image.id) in image_ids)
        if labels.fingerprint == record["split_fingerprints"].get(name):
            splits[name] = labels
    held_out_ids = {image.id for labels in splits.values() for image in labels.photos}
    train = pool.of_photos(index for index, image in enumerate(pool.photos) if image.id not in held_out_ids)
    return splits | {"train": train} if splits else None


def _read_evaluated_ids(directory: RunFolder, split: str) -> set[str]:
    path = directory.predictions(split)
    return {id_text(prediction["image_id"]) for prediction in read_json(path)} if path.is_file() else set()
