"""Resolves configs, a scale and flags into a run's settings."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args

from jsonargparse import ArgumentError, ArgumentParser

from datamodules.errors import UserError, require, suggestion
from datamodules.files import read_yaml
from experiments.settings import Scale, Settings
from lightning_modules.backbones import published_optimizer

SHIPPED = Path(__file__).with_name("configs")
DEFAULT_CONFIG = "ablation.yaml"
PATH_KEYS = ("data.root", "data.skeleton", "model.weights", "model.start_from")
SECTION = re.compile(rf"scales\.({'|'.join(get_args(Scale))})\.(.+)")
TEXT_KEYS = tuple(
    name
    for key in (*PATH_KEYS, "data.train_species", "data.test_species", "wandb.name", "wandb.group", "wandb.project")
    for name in (key, key.partition(".")[2])
)
"""The keys, dotted and nested, whose values YAML must not read as numbers or booleans."""
UNSCALED = ("scale", "seed", "data.root", "data.folds")
"""They choose the scale, or a sweep's cells, before any section is read."""
Flat = dict[str, Any]
"""Settings by dotted key, such as `model.context_length`."""


def flatten(nested: Mapping[Any, Any]) -> Flat:
    return dict(_iterate_leaves(nested))


def flatten_settings(nested: Mapping[Any, Any], source: object) -> Flat:
    """Flatten a user's settings, and refuse one that has two values, as in `data.root` beside `data: {root: ...}`."""
    flat: Flat = {}
    for key, value in _iterate_leaves(nested):
        if flat.setdefault(key, value) is not value and flat[key] != value:
            raise UserError(f"{source}: {key} is set twice, to {flat[key]} and to {value}. Remove one.")
    return flat


def _iterate_leaves(nested: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, Mapping):
            yield from _iterate_leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def as_flat(settings: Settings) -> Flat:
    return flatten(asdict(settings))


DEFAULTS = as_flat(Settings())
KEYS = tuple(DEFAULTS)


def add_settings(parser: ArgumentParser) -> None:
    """A flag per setting. jsonargparse's own groups would add `--model FILE`, a way around the order of configs."""
    groups: dict[str, Any] = {field.name: field.type for field in fields(Settings) if is_dataclass(field.type)}
    parser.add_class_arguments(Settings, skip=set(groups), as_group=False, instantiate=False)
    for name, group in groups.items():
        parser.add_class_arguments(group, name, as_group=False, instantiate=False)


def require_known(key: str, source: object) -> None:
    if key not in KEYS:
        raise UserError(f"{source}: unknown setting {key}.{suggestion(key, KEYS)} `--help` lists them all.")


def find_file(name: str, shipped: Path, kind: str) -> Path:
    """The file or, where there is none, the one of that name in the folder of shipped ones."""
    for file in (Path(name), shipped / name, shipped / f"{name}.yaml", shipped.parent / name):
        if file.is_file():
            return file
    names = ", ".join(sorted(path.name for path in shipped.glob("*.yaml")))
    raise UserError(f"The {kind} {name} is neither a file nor one of the shipped ones: {names}.")


def read_config(name: str) -> Flat:
    file = find_file(name, SHIPPED, "config")
    return checked(flatten_settings(read_yaml(file, TEXT_KEYS), file), file)


def section_of(key: str) -> tuple[str, str]:
    """`scales.cpu.optim.lr` is `optim.lr` for the scale cpu alone. A key for every scale has the section ""."""
    found = SECTION.fullmatch(key)
    return (found[1], found[2]) if found else ("", key)


def layered(*layers: Flat) -> Flat:
    """Later wins, also over what an earlier layer holds for one scale."""
    merged: Flat = {}
    for layer in layers:
        merged = {key: value for key, value in merged.items() if section_of(key)[1] not in layer} | layer
    return merged


def at_scale(values: Flat, scale: str | None) -> Flat:
    """Plain settings, with the section of this scale laid over the others."""
    split = [(*section_of(key), value) for key, value in values.items()]
    return {key: value for wanted in ("", scale) for section, key, value in split if section == wanted}


def checked(values: Flat, source: object) -> Flat:
    """The values in their settings' types. An error names `source`."""
    sections: defaultdict[str, Flat] = defaultdict(dict)
    for whole, value in values.items():
        section, key = section_of(whole)
        require_known(key, source)
        require(not section or key not in UNSCALED, f"{source}: {key} cannot depend on the scale. Set it once.")
        require(value is not None or DEFAULTS[key] is None, f"{source}: {key} needs a value, such as {DEFAULTS[key]}.")
        sections[section][key] = value
    try:
        parsed = {section: _parser().parse_object(own, defaults=False) for section, own in sections.items()}
    except ArgumentError as error:
        raise UserError(f"{source}: {brief(error)}") from error
    return {whole: parsed[section][key] for whole in values for section, key in [section_of(whole)]}


def resolve(configs: Sequence[str], flags: Flat) -> Settings:
    """Later wins: the first config, the scale, further configs, flags.

    A first config that names its own scale, as a run's config.yaml does, wins over that scale. A baseline's published
    optimiser comes before them all.
    """
    (name, *further), flags = configs or [DEFAULT_CONFIG], checked(flags, "The command line")
    first, later = read_config(name), layered(*map(read_config, further), flags)
    if Path(name).name == "config.yaml" and Path(name).with_name("run.json").is_file():
        # A run's config repeats its splits on its own data. One without this key is of a run that has version 1.
        has_same_data = later.get("data.root", first.get("data.root")) == first.get("data.root")
        first["data.split_version"] = first.get("data.split_version", 1) if has_same_data else None
    scale = later.get("scale") or first.get("scale") or ("paper" if (first | later).get("data.root") else "demo")
    first, later = at_scale(first, scale), at_scale(later, scale)
    require(
        first.get("scale") in (None, scale),
        f"The first config is for the scale {first.get('scale')}. Start from a shipped config to run at {scale}.",
    )
    family = (DEFAULTS | first | later)["model.family"]
    # A shipped config is its published recipe.
    overlay = {} if scale == "paper" else read_config(str(SHIPPED / "scales" / family / f"{scale}.yaml"))
    values = (overlay | first if first.get("scale") else first | overlay) | later | {"scale": scale}
    if backbone := values.get("model.backbone"):
        values = published_optimizer(backbone) | values
    return _build(Settings, absolute_paths(values))


def absolute_paths(values: Flat) -> Flat:
    """Paths made absolute, so that the settings hold from any folder."""
    paths = {key: Path(own).expanduser() for key, own in values.items() if own and section_of(key)[1] in PATH_KEYS}
    folders = ("data.root", "model.start_from")
    found = {key: str(path.absolute()) for key, path in paths.items() if key.endswith(folders) or path.is_file()}
    return values | found


def brief(error: ArgumentError) -> str:
    """jsonargparse's message on one line."""
    return re.sub(r"\s+", " ", str(error)).replace("Parser key", "The setting")


@cache
def _parser() -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False)
    add_settings(parser)
    return parser


def _build(group: Any, values: Flat, prefix: str = "") -> Any:
    arguments = {}
    for field in fields(group):
        if is_dataclass(field.type):
            arguments[field.name] = _build(field.type, values, f"{prefix}{field.name}.")
        elif prefix + field.name in values:
            arguments[field.name] = values[prefix + field.name]
    return group(**arguments)
