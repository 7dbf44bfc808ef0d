"""A run's true and false positives by image. With them a report can resample a split without the dataset."""

from dataclasses import fields
from pathlib import Path

from datamodules.labels import Array
from experiments.runs.arrays import read_arrays, write_arrays
from lightning_modules.metrics.average_precision import Matches

COLUMNS = [field.name for field in fields(Matches)]
UNITS_KEY = "image_units"


def write_matches(file: Path, species: dict[int, Matches], image_units: Array) -> None:
    """Write each category's matches, and `image_units` (P,), the resampling unit of each image."""
    arrays = {f"{index}/{name}": getattr(matches, name) for index, matches in species.items() for name in COLUMNS}
    write_arrays(file, arrays | {UNITS_KEY: image_units})


def read_matches(file: Path) -> tuple[list[Matches], Array | None]:
    """Return each category's matches, and the images' resampling units if the file has them."""
    with read_arrays(file) as arrays:
        species = dict.fromkeys(key.partition("/")[0] for key in arrays if key != UNITS_KEY)
        return [Matches(*(arrays[f"{index}/{name}"] for name in COLUMNS)) for index in species], arrays.get(UNITS_KEY)
