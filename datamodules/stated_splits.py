"""Splits that a dataset states itself: in a `split` field, or in the names of its directories and label files."""

import re
from itertools import takewhile

from datamodules.errors import UserError
from datamodules.labels import Labels, Photo

UNSPLIT = "all"
SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
SPLIT_NAME = re.compile(
    r"(?:(?:images?|imgs?|frames)[-_ ]?)?(train|val|test|dev)(?:ing|id|idation|(?<=train)val)?"
    r"(?:[-_ ]?(?:set|split|data|images?|imgs?|frames|20\d\d))?"
)


def parse_split_name(text: str) -> str | None:
    """Return "train", "val" or "test" for a spelling such as `Valid`, `train2017` or `test_images`, else None."""
    match = SPLIT_NAME.fullmatch(text.strip().lower())
    return match[1].replace("dev", "val") if match else None


def separate_stated_splits(labels: Labels) -> dict[str, Labels]:
    """Separate the images of one label file by their stated splits. An image that states none is in train.

    Returns the labels under `UNSPLIT` unless they state at least two splits.
    """
    names = [name or "train" for name in _read_split_fields(labels) or _read_split_directories(labels.photos)]
    return separate_splits(labels, names) if len(set(names)) > 1 else {UNSPLIT: labels}


def separate_splits(labels: Labels, split_names: list[str]) -> dict[str, Labels]:
    """Return the labels of each split, given one name per image."""
    return {
        split: labels.of_photos(index for index, name in enumerate(split_names) if name == split)
        for split in dict.fromkeys(split_names)
    }


def is_whole_split(labels: Labels, split: str) -> bool:
    """Test whether the unsplit `labels` state that they are the split `split`.

    Raises:
        UserError: They are another held-out split, from which no split may be drawn.
    """
    stated_split = get_stated_split(labels)
    if stated_split in ("val", "test") and split not in (stated_split, UNSPLIT):
        raise UserError(f"{labels.file} is the {stated_split} split, so it has no {split} split. Leave out --split.")
    return stated_split == split


def get_stated_split(labels: Labels) -> str | None:
    """Return the split that all of `labels` belong to, as stated by their images or by a name such as test.json."""
    field_names = set(_read_split_fields(labels))
    if len(field_names) == 1:
        return field_names.pop()
    file_words = set(SPLIT_WORD.findall(labels.file.stem.lower()))
    return file_words.pop() if len(file_words) == 1 else parse_split_name(labels.file.absolute().parent.name)


def _read_split_fields(labels: Labels) -> list[str | None]:
    """Return each image's split by its `split` field, or an empty list if the fields state no split."""
    name_by_value = {value: parse_split_name(value) for value in {image.split for image in labels.photos} if value}
    if len(name_by_value) < 2 and not any(name_by_value.values()):
        return []
    for image in labels.photos:
        if image.split and not name_by_value[image.split]:
            raise UserError(
                f"{image.place(labels.file)}: split is {image.split!r}. Use train, val or test, or remove the field."
            )
    return [name_by_value.get(image.split or "") for image in labels.photos]


def _read_split_directories(images: tuple[Photo, ...]) -> list[str | None]:
    """Return each image's split by its directories, or an empty list if they state no split."""
    directories = [image.path.parts[:-1] for image in images]
    # Directories above the dataset, such as /home/test, state nothing.
    levels = zip(*set(directories), strict=False)
    common_part_count = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    name_by_directory = {
        parts: next(filter(None, map(parse_split_name, parts[common_part_count:])), None) for parts in set(directories)
    }
    # Beside other directories and without a `train` one, `test` is the name of a video.
    if "train" not in name_by_directory.values() and None in name_by_directory.values():
        return []
    return [name_by_directory[parts] for parts in directories]
