"""What COCO label files and COCO results files share: lists of records that are checked one by one."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from datamodules.errors import UserError, require
from datamodules.labels import Array

Record = dict[str, Any]
T = TypeVar("T")


def parse_named(
    file: Path, kind: str, records: list[Any], parse: Callable[[Record], T], problems: list[str]
) -> Iterator[tuple[str, T]]:
    """Each good record's place in words, and its content. Each bad one adds a line to `problems`."""
    start = f"{file}: {kind}"
    for position, record in enumerate(records, start=1):
        named = isinstance(record, dict)
        where = f"{start} id {record['id']}" if named and "id" in record else f"{start} number {position}"
        try:
            require(named, "it is not an object with named fields.")
            yield where, parse(record)
        except KeyError as error:
            problems.append(f"{where}: it has no {error} field. Add one.")
        except (UserError, TypeError, ValueError, OverflowError) as error:
            problems.append(f"{where}: {error}")


def parse_each(file: Path, kind: str, records: list[Any], parse: Callable[[Record], T], problems: list[str]) -> list[T]:
    return [parsed for _, parsed in parse_named(file, kind, records, parse, problems)]


def numbers(record: Record, field: str, count: int) -> Array:
    """A field's numbers as a flat array, with NaN for null."""
    try:
        values = np.array(record[field], dtype=float).ravel()
    except (TypeError, ValueError, OverflowError) as error:
        raise UserError(f"{field} must hold numbers only.") from error
    require(values.size == count, f"{field} has {values.size} values where {count} are needed.")
    return values


def keypoint_triples(record: Record, count: int) -> Array:
    """(K, 3) x, y and a flag or confidence."""
    try:
        return numbers(record, "keypoints", 3 * count).reshape(count, 3)
    except UserError as error:
        raise UserError(f"{error} Give x, y and a third value for each of the {count} keypoints.") from error


def id_text(id_: object) -> str:
    """Ids compare as text, since tools mix 7, 7.0 and "7"."""
    return str(int(id_) if isinstance(id_, float) and id_.is_integer() else id_)


def look_up(record: Record, field: str, known: dict[str, T]) -> T:
    """What an id refers to, among those `known` by their `id_text`."""
    if (key := id_text(record[field])) not in known:
        raise UserError(f"{field} {record[field]!r} is not listed in the labels. Correct the id.")
    return known[key]
