"""The `data.*` settings. Free of heavy imports, so that `--help` is quick."""

from dataclasses import dataclass, fields
from typing import Any, Literal, get_args, get_origin

from datamodules.errors import require

SPLIT_VERSION = 2


def require_between(settings: object, group: str, low: float, high: float, *names: str) -> None:
    """`group` is what the names' flags start with, if anything."""
    for name in names:
        value, flag = getattr(settings, name), f"{group}.{name}".lstrip(".")
        require(value is None or low <= value <= high, f"{flag} is {value}: it must be from {low} to {high}.")


def require_choices(settings: Any, group: str) -> None:
    """Of a dataclass's `Literal` fields, for values that pass no parser."""
    for own in fields(settings):
        if get_origin(own.type) is Literal:
            value, choices, flag = getattr(settings, own.name), get_args(own.type), f"{group}.{own.name}".lstrip(".")
            require(value in choices, f"{flag} is {value!r}. It takes {', '.join(choices)}.")


def _listed(names: list[str] | str | None) -> list[str] | None:
    words = names.split(",") if isinstance(names, str) else names or []
    return [word.strip() for word in words if word.strip()] or None


@dataclass
class DataSettings:
    """Data, splits and augmentation.

    Args:
        root: A data set's folder or label file, in any format. Without one, synthetic data is rendered.
        skeleton: A shipped skeleton's name or a skeleton file. By default the keypoint names choose it.
        synthetic: What to render when there is no root.
        rendered_photos: How many photos of it.
        split_number: Which of the files named split1, split2, ... to read, as in AP-10K.
        split_by: How splits and folds are drawn. "video" keeps each video together, and cuts a lone video or an
            unnamed sequence of frames into time blocks. "image" draws images independently.
        split_version: 2 draws splits that are stable as the data grows. 1 repeats the splits of runs without a
            splits.json. By default 2, except for such a run in the output directory.
        split_seed: Seed of that split. It is apart from the run's seed, so that all runs share their test photos.
        val_share: Share of the photos or videos that goes to val in that split.
        test_share: Share that goes to test.
        fold: Cross-validate: this fold, from 0, is test, and val is drawn from the others. Given splits are pooled.
        folds: How many folds there are.
        train_species: Train and validate on these species or families, as in dog,cat. By default all but the tested.
        test_species: Test on these. By default those of training.
        per_species: Train on at most this many animals of each species, for as many steps as on all.
        batch_size: Animals, or whole frames, per step, over all devices together.
        workers: Loading processes per device. By default none on a CPU and up to 8 beside a GPU.
        image_size: Side of the square crop, or a whole frame's longer side, in pixels.
        padding: The crop's side over the box's longer side.
        flip: Chance of a mirror image, where the left-right pairs are known.
        half_body: Chance of cropping to one half of the animal.
        rotation: Standard deviation of the rotation, in degrees. 60% of crops are rotated, by twice this at most.
        zoom: Standard deviation of the crop's relative size, and the most that it changes. A whole
            frame's size is drawn evenly within it.
        shift: The most that a whole frame is moved, as a share of its size.
        mosaic: Chance that a whole frame is joined with three others.
        mosaic_off_epochs: The last epochs, at most half of them, have no mosaics.
        quarter_turns: Turn a posture classifier's crops by right angles, as suits a view from above.
        color: Chance of colour jitter.
        occlusion: Chance of blanking a part of the crop.
    """

    root: str | None = None
    skeleton: str | None = None
    synthetic: Literal["quadrupeds", "pig-keypoints", "pig-postures"] = "quadrupeds"
    rendered_photos: int = 3000
    split_number: int = 1
    split_by: Literal["video", "image"] = "video"
    split_version: int | None = None
    split_seed: int = 0
    val_share: float = 0.15
    test_share: float = 0.15
    fold: int | None = None
    folds: int = 2
    train_species: list[str] | str | None = None
    test_species: list[str] | str | None = None
    per_species: int | None = None
    batch_size: int = 32
    workers: int | None = None
    image_size: int = 256
    padding: float = 1.25
    flip: float = 0.5
    half_body: float = 0.3
    rotation: float = 40.0
    zoom: float = 0.5
    shift: float = 0.1
    mosaic: float = 1.0
    mosaic_off_epochs: int = 10
    quarter_turns: bool = False
    color: float = 0.0
    occlusion: float = 0.0

    @property
    def reported_split(self) -> str:
        """The split that answers a run's question: test for a fold or for chosen test species, else val."""
        return "test" if self.fold is not None or self.test_species else "val"

    def __post_init__(self) -> None:
        require(self.root != "", "data.root is empty: give a folder or a label file, or leave it out.")
        self.train_species, self.test_species = _listed(self.train_species), _listed(self.test_species)
        require_between(self, "data", 1, 10**9, "per_species")
        require_between(self, "data", 0, 1, "flip", "half_body", "mosaic", "color", "occlusion")
        require_between(self, "data", 1, 2, "split_version")
        require_between(self, "data", 2, 100, "folds")
        require_between(self, "data", 0, self.folds - 1, "fold")
        require_between(self, "data", 0, 1_000_000, "mosaic_off_epochs")
        require_between(self, "data", 0, 0.9, "zoom")
        require_between(self, "data", 0, 180, "rotation")
        require_between(self, "data", 0.01, 0.45, "val_share")
        require_between(self, "data", 0, 0.45, "test_share", "shift")
        require_between(self, "data", 0, 2**32 - 1, "split_seed")
        require_between(self, "data", 10, 1_000_000, "rendered_photos")
        require_between(self, "data", 1, 65536, "batch_size")
        require_between(self, "data", 0, 256, "workers")
        require_between(self, "data", 32, 2048, "image_size")
        require_between(self, "data", 1, 4, "padding")
