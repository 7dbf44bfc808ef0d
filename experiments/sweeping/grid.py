"""Sweep files: W&B grids over the settings, each the definition of one table."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datamodules.errors import UserError, require, suggestion
from datamodules.files import read_yaml
from datamodules.settings import DataSettings
from experiments.config import TEXT_KEYS, Flat, checked, find_file, flatten_settings, section_of
from experiments.settings import SCARCITY, SYMBOLS

SHIPPED = Path(__file__).parent.parent / "sweeps"
MAX_RUNS = 2000
FILE_KEYS = ("name", "description", "method", "metric", "program", "command", "parameters", "project", "entity")
TABLE_KEYS = ("reference", "published", "table", "grid")
"""Parameters that lay out the table. With `config` and `row`, they are the ones that are no settings."""


@dataclass(frozen=True)
class Cell:
    """One choice of a value for each parameter."""

    name: str | None
    configs: list[str]
    values: Flat

    @classmethod
    def of(cls, parameters: Flat, source: object) -> "Cell":
        values = {key: value for key, value in parameters.items() if key not in TABLE_KEYS}
        row = values.pop("row", {})
        require(isinstance(row, dict), f"{source}: each value of row must map settings to values, and may have a name.")
        values, row = flatten_settings(values, source), flatten_settings(row, source)
        name, configs = row.pop("name", None), values.pop("config", [])
        configs = row.pop("config", configs)
        configs = configs if isinstance(configs, list) else [configs]
        require(
            not values.keys() & row.keys(), f"{source}: {min(values.keys() & row.keys(), default='')} is set twice."
        )
        return cls(None if name is None else str(name), list(map(str, configs)), checked(values | row, source))


@dataclass(frozen=True)
class Grid:
    """A sweep file's content.

    Attributes:
        choices: Each parameter's values, by dotted key.
        rows: The table's rows by name. The seed is no part of them.
        swept: The settings that differ between rows.
    """

    file: Path
    content: dict[str, Any]
    choices: dict[str, list[Any]]
    rows: dict[str, Cell]
    swept: list[str]
    seeds: list[int]

    @property
    def name(self) -> str:
        return self.file.stem

    @property
    def reference(self) -> str:
        return str(self.choices.get("reference", list(self.rows))[0])

    @property
    def drawn(self) -> list[str]:
        """The rows of the qualitative grid."""
        (names,) = self.choices.get("grid", [[]])
        return list(map(str, names if isinstance(names, list) else [names]))


def read_grid(name: str, folds: int | None = None) -> Grid:
    """A sweep file or, where there is no such file, the shipped one of that name.

    Args:
        folds: A file that sweeps `data.fold` goes over this many.
    """
    file = find_file(name, SHIPPED, "sweep")
    content = read_yaml(file, (*TEXT_KEYS, "name", "description", "config", "reference", "grid"))
    for key in content:
        require(key in FILE_KEYS, f"{file}: unknown key {key}.{suggestion(str(key), FILE_KEYS)}")
    require(content.get("method", "grid") == "grid", f"{file}: a table needs `method: grid`.")
    choices = parse_choices(content.get("parameters"), file)
    choices |= {
        key: [value] for key in ("project", "entity") if (value := content.get(key)) for key in [f"wandb.{key}"]
    }
    if folds and choices.get("data.fold", [])[1:]:
        choices["data.fold"] = list(range(DataSettings(folds=folds).folds))
    count = math.prod(map(len, choices.values()))
    require(count <= MAX_RUNS, f"{file}: its grid has {count} cells, over the limit of {MAX_RUNS}.")
    for key in TABLE_KEYS:
        require(len(choices.get(key, [0])) == 1, f"{file}: {key} takes one `value`.")
    seeds = [checked({"seed": seed}, file)["seed"] for seed in choices.pop("seed", [0])]
    require(len(set(seeds)) == len(seeds), f"{file}: a seed is listed twice.")
    cells = [Cell.of(parameters, file) for parameters in expand_grid(choices)]
    require(all("seed" not in cell.values for cell in cells), f"{file}: seed is a parameter of its own, not a row's.")

    keys = dict.fromkeys(key for cell in cells for key in cell.values)
    require(not any(section_of(key)[0] for key in keys), f"{file}: a `scales` section belongs in a config file.")
    swept = [key for key in keys if len({repr(cell.values.get(key, ...)) for cell in cells}) > 1]
    axes = [key for key in swept if key in choices]
    several_configs = len({tuple(cell.configs) for cell in cells}) > 1
    names = [row_name(cell, axes if cell.name else swept, several_configs) or file.stem for cell in cells]
    repeated, times = Counter(names).most_common(1)[0]
    require(times == 1, f"{file}: the row {repeated} occurs {times} times. Remove or rename the others.")
    grid = Grid(file, content, choices, dict(zip(names, cells, strict=True)), swept, seeds)
    for role, row in [("reference", grid.reference), *(("grid's row", row) for row in grid.drawn)]:
        require(row in names, f"{file}: the {role} {row} is none of its rows: {'; '.join(names)}.")
    return grid


def expand_grid(choices: dict[str, list[Any]]) -> list[Flat]:
    """Return every combination of one value for each parameter."""
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def row_name(cell: Cell, keys: list[str], with_config: bool = False) -> str:
    """The cell's own name, and its values for `keys`."""
    parts = [cell.name] if cell.name else [Path(config).stem for config in cell.configs if with_config]
    for key in (key for key in keys if key in cell.values):
        symbol, value = SYMBOLS.get(key, key), cell.values[key]
        value = "all" if key == SCARCITY and value is None else value
        parts.append(f"{symbol}={value}" if not isinstance(value, bool) else symbol if value else f"no {symbol}")
    return ", ".join(parts)


def parse_choices(parameters: Any, file: object, prefix: str = "") -> dict[str, list[Any]]:
    """Return the values of each of a sweep's `parameters`, by dotted key. An error names `file`."""
    require(isinstance(parameters, dict) and parameters, f"{file}: it needs `parameters`, each with its `values`.")
    choices: dict[str, list[Any]] = {}
    for name, given in parameters.items():
        key = f"{prefix}{name}"
        match (
            {field: value for field, value in given.items() if field != "distribution"}
            if isinstance(given, dict)
            else None
        ):
            case {"parameters": nested, **rest} if not rest:
                new_choices = parse_choices(nested, file, f"{key}.")
            case {"value": value, **rest} if not rest:
                new_choices = {key: [value]}
            case {"values": [_, *_] as values, **rest} if not rest:
                new_choices = {key: list(values)}
            case _:
                raise UserError(f"{file}: the parameter {key} needs either `values: [a, b]` or `value: a`.")
        if repeated_keys := choices.keys() & new_choices.keys():
            raise UserError(f"{file}: the parameter {min(repeated_keys)} is set twice. Remove one.")
        choices |= new_choices
    return choices
