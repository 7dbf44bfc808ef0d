"""Resolves the image and category of each record in a results file, whose ids need not be those of the labels."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from datamodules.errors import UserError, refuse
from datamodules.formats.records import Record, id_text
from datamodules.labels import Labels
from datamodules.paths import folded
from datamodules.stated_splits import get_stated_split, parse_split_name

PathParts = tuple[str, ...]


def resolve_image_ids(file: Path, records: list[Record], labels: Labels) -> list[Record]:
    """Return the records with the `image_id` that their `file_name` has in `labels`, without those of other images.

    The ids are kept only if every one of them agrees with its `file_name`.
    """
    references = {(str(r["file_name"]), id_text(r.get("image_id"))) for r in records if r.get("file_name")}
    parts_by_id = {id_text(image.id): _split_path(str(image.path)) for image in labels.photos}
    if all(_is_suffix(_split_path(name), parts_by_id.get(image_id, ())) for name, image_id in references):
        return records
    names = sorted({name for name, _ in references})
    index_by_name = _match_names(file, names, labels, keeps_extension=True)
    index_by_name = index_by_name or _match_names(file, names, labels, keeps_extension=False)
    if not index_by_name:
        raise UserError(
            f"{file}: {labels.file} lists none of its file names, such as {names[0]}. Use the labels of these images, "
            "or remove file_name from the predictions to match them by image_id."
        )
    resolved = []
    for record in records:
        if not record.get("file_name"):
            resolved.append(record)
        elif (index := index_by_name.get(str(record["file_name"]))) is not None:
            resolved.append(record | {"image_id": labels.photos[index].id})
    return resolved


def resolve_category_ids(file: Path, records: list[Record], labels: Labels, ids: dict[str, int]) -> list[Record]:
    """Return the records with the `category_id` of `labels`.

    Args:
        ids: The model's own id for each of its classes. A model without classes takes the labeled category.
    """
    if not ids or len(labels.classes) == 1:
        category_ids = [labels.species[index].id for index in labels.species_index[labels.boxed]]
        image_ids = [id_text(labels.photos[index].id) for index in labels.photo_index[labels.boxed]]
        id_by_image = dict(zip(image_ids, category_ids, strict=True))
        return [r | {"category_id": id_by_image.get(id_text(r.get("image_id")), category_ids[0])} for r in records]
    name_by_id = {id_text(id_): name for name, id_ in ids.items()}
    names = [name_by_id.get(id_text(record.get("category_id")), "") for record in records]
    unknown_names = sorted(set(names) - {category.name for category in labels.species})
    refuse(
        [
            f"{file}: the model's class {name} is no category of {labels.file}. Add or rename it."
            for name in unknown_names
        ]
    )
    indices = labels.species_of(names)
    return [record | {"category_id": labels.species[index].id} for record, index in zip(records, indices, strict=True)]


def _match_names(file: Path, names: Iterable[str], labels: Labels, keeps_extension: bool) -> dict[str, int]:
    """Return the index of the image that shares the most trailing path components with each name."""
    indices_by_suffix = defaultdict(list)
    label_parts = [_split_path(str(image.path), keeps_extension) for image in labels.photos]
    for index, parts in enumerate(label_parts):
        for start in range(len(parts)):
            indices_by_suffix[parts[start:]].append(index)
    split = get_stated_split(labels)
    claims_by_index = defaultdict(list)
    for name in names:
        parts = _split_path(name, keeps_extension)
        suffix = next((parts[start:] for start in range(len(parts)) if parts[start:] in indices_by_suffix), ())
        for index in indices_by_suffix.get(suffix, ()):
            is_in_split = split is not None and split in map(parse_split_name, parts[:-1])
            claims_by_index[index].append((_is_suffix(parts, label_parts[index]), len(suffix), is_in_split, name))
    # Where some directories agree, a name in a contradicting directory is that of another image.
    has_agreement = any(claim[0] for claims in claims_by_index.values() for claim in claims)
    index_by_name: dict[str, int] = {}
    for index, claims in claims_by_index.items():
        best, *others = sorted(claims, reverse=True)
        path, name = labels.photos[index].path, best[3]
        if has_agreement and not best[0]:
            continue
        if others and others[0][:3] == best[:3]:
            raise UserError(f"{file}: {name} and {others[0][3]} could both be {path}. Give the labels longer paths.")
        if index_by_name.setdefault(name, index) != index:
            other_path = labels.photos[index_by_name[name]].path
            raise UserError(f"{file}: {name} could be {other_path} or {path}. Predict on the directory above both.")
    return index_by_name


def _split_path(name: str, keeps_extension: bool = True) -> PathParts:
    path = PurePosixPath(folded(name.strip().replace("\\", "/")))
    parts = tuple(part for part in path.parts if part not in ("/", ".."))
    return parts if keeps_extension else (*parts[:-1], path.stem)


def _is_suffix(first: PathParts, second: PathParts) -> bool:
    """Test whether one of two paths ends with the other."""
    length = min(len(first), len(second))
    return length > 0 and first[-length:] == second[-length:]
