"""Scarce labels: training on some species and testing on others, and on a few animals of each."""

from collections.abc import Sequence

import numpy as np

from datamodules.errors import require, suggestion
from datamodules.labels import Array, Labels, turns
from datamodules.settings import DataSettings


def by_species(splits: dict[str, Labels], settings: DataSettings) -> tuple[dict[str, Labels], str]:
    """The splits with the chosen species alone, and a phrase that says which.

    Val has the training species, since it chooses the checkpoint. Neither it nor train has a photo of an unseen one.
    """
    if not (settings.train_species or settings.test_species):
        return splits, ""
    everything = {species.name for labels in splits.values() for species in labels.species}
    tested = _named(splits, "test_species", settings.test_species or ())
    trained = _named(splits, "train_species", settings.train_species or ()) or everything - tested
    chosen = {}
    for name, labels in splits.items():
        if name == "test":
            chosen[name] = labels.of_animals(_among(labels, tested or trained))
            continue
        barred = tested - trained
        if name == "val" and tested and "test" not in splits:
            chosen["test"], barred = labels.of_animals(_among(labels, tested)), tested
        seen = np.isin(labels.photo_index, labels.photo_index[_among(labels, barred)], invert=True)
        chosen[name] = labels.of_animals(_among(labels, trained) & seen)
    first = ", ".join(settings.train_species or ["the other species"])
    second = ", ".join(settings.test_species or ["the same"])
    for name, labels in chosen.items():
        require(
            len(labels.boxed),
            f"{labels.file}: the {name} split has no animal left for training on {first} and testing on {second}. "
            "Change data.train_species or data.test_species.",
        )
    return chosen, f"; trained on {first}, tested on {second}" + " of val" * bool(tested and "test" not in splits)


def few_of_each(train: Labels, count: int, seed: int) -> Labels:
    """At most `count` animals of each species, in as few photos as the draw allows. A larger count adds to them."""
    animals = train.usable if len(train.usable) else train.boxed
    places = np.random.default_rng(seed).permutation(len(train.photos))
    animals = animals[np.argsort(places[train.photo_index[animals]], kind="stable")]
    kept = animals[turns(train.species_index[animals]) < count]
    return train if len(kept) == len(animals) else train.of_animals(np.isin(np.arange(len(train.boxes)), kept))


def _among(labels: Labels, names: set[str]) -> Array:
    return labels.class_index(sorted(names)) >= 0


def _named(splits: dict[str, Labels], setting: str, words: Sequence[str]) -> set[str]:
    """The species that these words name, in any case. A word that is no species may be a family."""
    names: dict[str, set[str]] = {}
    families: dict[str, set[str]] = {}
    for species in (species for labels in splits.values() for species in labels.species):
        names.setdefault(species.name.strip().casefold(), set()).add(species.name)
        families.setdefault(species.family.strip().casefold(), set()).add(species.name)
    known = families | names
    present = {name for labels in splits.values() for name in labels.classes}
    for word in words:
        require(
            known.get(word.casefold(), set()) & present,
            f"data.{setting}: the data has no animal of the species {word}."
            f"{suggestion(word.casefold(), (key for key in known if known[key] & present))} "
            f"It has {', '.join(sorted(present))}.",
        )
    return {name for word in words for name in known[word.casefold()]}
