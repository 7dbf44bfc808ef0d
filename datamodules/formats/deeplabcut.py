"""The reader of DeepLabCut's and Lightning Pose's CSV files, for one animal or several."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from datamodules.errors import UserError, refuse, require
from datamodules.files import read_text, read_yaml
from datamodules.formats.animals import ONE_SPECIES, Row, animal_row, build_labels
from datamodules.labels import Labels, Photo
from datamodules.paths import PHOTO_SUFFIXES, entries, moved
from datamodules.skeletons import Links, Skeleton, skeleton_for

COORDS_ROW = re.compile(r"""^[ \t,;"']*coords["' ]*([,;\t|])(.*)""", re.IGNORECASE | re.MULTILINE)
HEADER_BYTES = 2**20
EMPTY = {"", "nan", "na", "n/a", "#n/a", "none", "null"}
LANDMARKS = "single"
"""The individual under which a multi-animal project lists the points that belong to no animal."""


@dataclass(frozen=True)
class Sheet:
    """One file.

    Attributes:
        columns: For each individual and body part, the columns of x and y.
        path_cells: How many of a row's first cells name its photo.
        rows: Those under the header, by line.
    """

    file: Path
    columns: dict[str, dict[str, list[int]]]
    path_cells: int
    width: int
    rows: dict[int, list[str]]
    decimal_comma: bool


def is_deeplabcut(file: Path) -> bool:
    """Predictions have the same header, but for their likelihoods."""
    with file.open("rb") as stream:
        found = COORDS_ROW.search(stream.read(HEADER_BYTES).decode(errors="replace").replace("\r", "\n"))
    return file.name.lower().startswith("collecteddata") or bool(found and "likelihood" not in found[2])


def read_deeplabcut(root: Path, files: Sequence[Path], chosen: Skeleton | None) -> Labels:
    """The files as one set of labels. `root` is the project's folder, or the one file."""
    problems: list[str] = []
    sheets = []
    for file in files:
        try:
            sheets.append(_read_sheet(file))
        except UserError as error:
            problems.append(str(error))
    if not sheets:
        refuse(problems)
    names = list(next(iter(sheets[0].columns.values())))
    try:
        skeleton = skeleton_for(names, _limbs(root, names), chosen)
    except UserError as error:
        raise UserError(f"{sheets[0].file}: {error}") from error
    photos: dict[Path, Photo] = {}
    rows: list[tuple[str, Row[float]]] = []
    notes = []
    for sheet in sheets:
        animals = {who: parts for who, parts in sheet.columns.items() if who != LANDMARKS or len(sheet.columns) == 1}
        if len(animals) < len(sheet.columns):
            notes.append(f"{', '.join(sheet.columns[LANDMARKS])}: these points belong to no animal, and are left out.")
        if any(parts.keys() != set(names) for parts in animals.values()):
            problems.append(
                f"{sheet.file}: its animals have different keypoints from {', '.join(names)}. Make them the same."
            )
            continue
        for line, cells in sheet.rows.items():
            where = f"{sheet.file}: line {line}"
            try:
                path = _photo_path(sheet, cells)
                require(
                    path not in photos,
                    f"{path.name} has a row already, in {photos.get(path) and photos[path].record}. Keep one.",
                )
                directory = path.absolute().parent
                video = directory.name if directory.parent.name.lower() == "labeled-data" else None
                photos[path] = Photo(len(photos) + 1, path, video=video, record=where)
                for who, parts in animals.items():
                    triples = [value for name in names for value in _triple(sheet, cells, name, parts[name])]
                    if any(triples[2::3]):
                        rows.append((f"{where}, {who}" if who else where, animal_row(len(photos) - 1, 0, triples)))
            except UserError as error:
                problems.append(f"{where}: {error}")
    beside = (path for folder in {path.parent for path in photos} for path in entries(folder))
    unlisted = sum(path.suffix.lower() in PHOTO_SUFFIXES and path not in photos for path in beside)
    bare = len(photos) - len({row[0] for _, row in rows})
    counts = {"photos have no row, and are left out": unlisted, "rows are empty, so their photos have no animal": bare}
    notes += [f"{root.name}: {count} {what}." for what, count in counts.items() if count and not problems]
    return build_labels(root, "deeplabcut", skeleton, list(photos.values()), ONE_SPECIES, rows, notes, problems)


def _read_sheet(file: Path) -> Sheet:
    require(file.suffix.lower() != ".h5", f"{file} has no CSV beside it. Save those labels again in DeepLabCut.")
    text = read_text(file)
    header = COORDS_ROW.search(text[:HEADER_BYTES])
    require(header, f"{file}: not DeepLabCut's CSV, whose header has the rows bodyparts and coords. Export it again.")
    assert header
    reader = csv.reader(io.StringIO(text), delimiter=header[1], skipinitialspace=True)
    lines = {}
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                lines[reader.line_num] = cells
    except csv.Error as error:
        raise UserError(f"{file}: line {reader.line_num}: {error}. Export it again.") from error
    firsts = {line: next(filter(None, cells)).lower() for line, cells in lines.items()}
    end = next((line for line, first in firsts.items() if first == "coords"), 0)
    head = {firsts[line]: cells for line, cells in lines.items() if line <= end}
    require("bodyparts" in head, f"{file}: its header has no row bodyparts above the row coords. Export it again.")
    coords = [cell.lower() for cell in head["coords"]]
    require("likelihood" not in coords, f"{file}: it has likelihoods, so it holds predictions and not labels.")
    start = next((at for at, axis in enumerate(coords) if axis in ("x", "y")), len(coords))
    width = max(at for at, axis in enumerate(coords) if axis) + 1
    owners, parts = (_filled(head.get(key, []), start, width) for key in ("individuals", "bodyparts"))
    places: dict[tuple[str, str], list[tuple[str, int]]] = {}
    for at in range(start, width):
        if coords[at] in ("x", "y"):
            places.setdefault((owners[at], parts[at]), []).append((coords[at], at))
    columns: dict[str, dict[str, list[int]]] = {}
    for (who, part), found in places.items():
        require(
            part and Counter(axis for axis, _ in found) == {"x": 1, "y": 1},
            f"{file}: in the header, {who} {part} needs one x and one y.".replace("  ", " "),
        )
        columns.setdefault(who, {})[part] = [at for _, at in sorted(found)]
    require(columns, f"{file}: its header names no keypoint. Export it again.")
    rows = {line: cells for line, cells in lines.items() if line > end}
    comma = header[1] != "," and any("," in cell for cells in rows.values() for cell in cells[start:])
    return Sheet(file, columns, start, width, rows, comma)


def _filled(cells: list[str], start: int, width: int) -> list[str]:
    """A header row in which a spreadsheet's merged cells repeat their name."""
    filled = (cells + [""] * width)[:width]
    for at in range(start + 1, width):
        filled[at] = filled[at] or filled[at - 1]
    return filled


def _photo_path(sheet: Sheet, cells: list[str]) -> Path:
    require(
        len(cells) >= sheet.width and not any(cells[sheet.width :]),
        f"it has {len(cells)} cells where the header has {sheet.width}. If the file was cut short, export it again.",
    )
    stated = "/".join(filter(None, cells[: sheet.path_cells])).replace("\\", "/")
    require(stated, "it names no photo. Add one, or remove the row.")
    folder = sheet.file.parent
    # A video's own folder may have been renamed. A file for many videos must not mix up their equal frame names.
    of_a_video = folder.absolute().parent.name.lower() == "labeled-data"
    found = moved(stated, folder, 1 if of_a_video else 2) or moved(stated, folder.absolute().parent, 2)
    return found or moved(Path(stated).name, folder) or folder / (Path(stated).name if of_a_video else stated)


def _triple(sheet: Sheet, cells: list[str], name: str, columns: list[int]) -> tuple[float, ...]:
    texts = [cells[at] for at in columns]
    given = [text.lower() not in EMPTY for text in texts]
    if not any(given):
        return 0, 0, 0
    require(all(given), f"{name} has only one of x and y. Give both or neither.")
    require(
        not (sheet.decimal_comma and "." in "".join(texts)),
        f"{name} is {' and '.join(texts)}, with a point, while other numbers have decimal commas. Use one of the two.",
    )
    try:
        x, y = (float(text.replace(",", ".") if sheet.decimal_comma else text) for text in texts)
    except ValueError:
        x = y = math.nan
    require(math.isfinite(x + y), f"{name} is {' and '.join(texts)}. Give two plain numbers, or leave both empty.")
    return x, y, 2


def _limbs(root: Path, names: list[str]) -> Links:
    """Those of a project's config.yaml. They are only drawn, so what makes no sense there is passed over."""
    listed = None
    with suppress(UserError):
        listed = read_yaml(root / "config.yaml").get("skeleton")
    limbs = [limb for limb in listed if isinstance(limb, list) and len(limb) == 2] if isinstance(listed, list) else []
    return tuple((names.index(a), names.index(b)) for a, b in limbs if a in names and b in names)
