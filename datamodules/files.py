"""Reading text, JSON and YAML, within limits. Nothing in a file is run."""

import gc
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import from_json

from datamodules.errors import UserError, gist, require

MAX_FILE_MIB = 1024
MAX_YAML_MIB = 1
MAX_YAML_VALUES = 10**6


def require_file(file: Path, limit_mib: int = MAX_FILE_MIB) -> None:
    require(file.is_file(), f"{file}: no such file.")
    require(file.stat().st_size <= limit_mib << 20, f"{file}: larger than the limit of {limit_mib:,} MiB.")


def read_text(file: Path) -> str:
    require_file(file)
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise UserError(f"{file}: not UTF-8 text. Save it as UTF-8.") from error


def read_json(file: Path) -> Any:
    require_file(file)
    content = file.read_bytes()
    try:
        # Twice as fast as the standard parser, and like it, it keeps NaN and huge ids for the readers to judge.
        return from_json(content.decode(json.detect_encoding(content)), cache_strings="keys")
    except ValueError as error:
        raise UserError(f"{file}: not valid JSON ({error}). If it was cut short, export or copy it again.") from error


def read_yaml(file: Path, text_keys: Collection[str] = ()) -> dict[Any, Any]:
    """Read a mapping. Scalars under `text_keys`, at any depth, stay as typed: `off` and `1.10` are not converted."""
    require_file(file, MAX_YAML_MIB)
    try:
        loader = yaml.SafeLoader(file.read_bytes())
        document = loader.get_single_node()
        # Aliases let a small file stand for billions of values.
        count = _values(document)
        require(count <= MAX_YAML_VALUES, f"{file}: it stands for more values than the limit of {MAX_YAML_VALUES:,}.")
        _prepare_nodes(document, file, text_keys, is_text=False)
        content = (loader.construct_document(document) if document else None) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{file}: not valid YAML: {gist(error)}") from error
    require(isinstance(content, dict), f"{file}: it must map names to values, as in `name: value`.")
    return content


def _prepare_nodes(node: yaml.Node | None, file: Path, text_keys: Collection[str], is_text: bool) -> None:
    """Refuse a key that is repeated with another value, which PyYAML would overwrite, and tag text scalars."""
    if isinstance(node, yaml.ScalarNode) and is_text and not node.tag.endswith(":null"):
        node.tag = yaml.resolver.BaseResolver.DEFAULT_SCALAR_TAG
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _prepare_nodes(item, file, text_keys, is_text)
    elif isinstance(node, yaml.MappingNode):
        first_pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            name = str(key.value)
            first_key, first_value = first_pairs.setdefault(name, (key, value))
            if name != "<<" and first_value is not value and repr(first_value) != repr(value):
                raise UserError(
                    f"{file}: the key {name} is on line {first_key.start_mark.line + 1} and again on line "
                    f"{key.start_mark.line + 1}. Merge the two."
                )
            _prepare_nodes(value, file, text_keys, is_text or name in text_keys)


def _values(document: yaml.Node | None) -> int:
    @cache
    def count(node: Any) -> int:
        parts = node if isinstance(node, tuple) else node.value if isinstance(node, yaml.CollectionNode) else ()
        return 1 + sum(map(count, parts))

    return count(document)


@contextmanager
def without_cycle_search() -> Iterator[None]:
    """Labels are many small containers with no cycles. Searching them for some takes a third of the reading time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
