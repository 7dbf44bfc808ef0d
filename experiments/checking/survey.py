"""A data set's counts and problems."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datamodules.dataset import read_with_photos
from datamodules.doubts import stray_keypoints
from datamodules.errors import UserError
from datamodules.labels import Labels
from datamodules.skeletons import NO_KEYPOINTS, Skeleton, load_skeleton
from datamodules.splits import shared_photos
from experiments.reports.text import aligned


@dataclass(frozen=True)
class Survey:
    """The good records by split, and what is wrong.

    Attributes:
        broken: The files and records that cannot be used.
        leaks: The photos that are in two splits.
        doubts: The records that can be used and are probably wrong.
    """

    root: Path
    splits: dict[str, Labels]
    broken: list[str]
    leaks: list[str]
    doubts: list[str]

    @property
    def skeleton(self) -> Skeleton:
        return next((labels.skeleton for labels in self.splits.values()), NO_KEYPOINTS)

    def record(self) -> dict[str, Any]:
        splits = {name: _counts(labels) for name, labels in self.splits.items()}
        first, skeleton = next(iter(self.splits.values()), None), self.skeleton
        totals: dict[str, Any] = {
            key: sum(counts[key] for counts in splits.values()) for key in ("images", "instances", "labelled_keypoints")
        }
        for key in ("classes", "per_keypoint"):
            totals[key] = Counter()
            for counts in splits.values():
                totals[key].update(counts[key])
        return {
            "format": first and first.format,
            **totals,
            "keypoints": list(skeleton.keypoints),
            "skeleton": skeleton.name,
            "pairs": [[skeleton.keypoints[end] for end in pair] for pair in skeleton.pairs],
            "boxes_from": first and first.boxes_from,
            "synthetic": any(labels.synthetic for labels in self.splits.values()),
            "splits": splits,
            "notes": list(dict.fromkeys(note for labels in self.splits.values() for note in labels.notes)),
            "problems": self.broken + self.leaks + self.doubts,
        }


def survey(root: Path, skeleton: str | None, split_number: int) -> Survey:
    chosen = load_skeleton(skeleton) if skeleton else None
    try:
        reading = read_with_photos(root, chosen, split_number)
    except UserError as error:
        return Survey(root, {}, error.problems, [], [])
    order = sorted(reading.splits, key=["all", "train", "val", "test"].index)
    splits = {name: reading.splits[name] for name in order}
    doubts = [line for labels in splits.values() for line in stray_keypoints(labels)]
    return Survey(root, splits, reading.problems, shared_photos(splits), doubts)


def describe(found: Survey, record: dict[str, Any]) -> str:
    """Counts for the terminal, and what they mean for training."""
    if not found.splits:
        return f"{found.root}: nothing could be read."
    columns = record["splits"] | ({"total": record} if len(found.splits) > 1 else {})
    lines = [["", *columns]]
    for title, key in (("Photos", "images"), ("Animals", "instances"), ("Labelled keypoints", "labelled_keypoints")):
        lines.append([title, *(f"{counts[key]:,}" for counts in columns.values())])
    for title, key in (("Class", "classes"), ("Keypoint", "per_keypoint")):
        lines += [[""] * len(lines[0]), [title, *columns]] * bool(record[key])
        lines += [[name, *(f"{counts[key].get(name, 0):,}" for counts in columns.values())] for name in record[key]]
    skeleton, notes = found.skeleton, list(record["notes"])
    if skeleton.keypoints and not skeleton.pairs:
        notes.append("No left-right pairs are known, so training will not flip. A skeleton file can list them.")
    if skeleton.unnamed:
        notes.append("Prompt models need names for the keypoints. --to-skeleton FILE writes a file to give them in.")
    head = f"{found.root}{' (synthetic)' * record['synthetic']}: format {record['format']}, skeleton {skeleton.name}"
    problems = len(found.broken + found.leaks)
    verdict = f"{problems} problem(s) must be mended before training." if problems else "No record is broken."
    return "\n".join([head, "", aligned(lines), "", *notes, verdict])


def _counts(labels: Labels) -> dict[str, Any]:
    animals = ~labels.crowd
    per_keypoint = labels.labelled[animals].sum(axis=0).tolist()
    return {
        "images": len(labels.photos),
        "instances": int(animals.sum()),
        "labelled_keypoints": sum(per_keypoint),
        "classes": Counter(labels.species[index].name for index in labels.species_index[animals].tolist()),
        "per_keypoint": dict(zip(labels.skeleton.keypoints, per_keypoint, strict=True)),
    }
