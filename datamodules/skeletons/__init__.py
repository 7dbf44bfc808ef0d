"""Skeletons: the keypoints' names, left-right pairs, limbs and OKS sigmas."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import yaml

from datamodules.errors import UserError, require, suggestion
from datamodules.files import read_yaml
from datamodules.skeletons.names import find_pairs, is_unnamed, spell_out

SHIPPED = {file.stem: file for file in sorted(Path(__file__).parent.glob("*.yaml"))}
DEFAULT_SIGMA = 0.072
"""For keypoints with no sigma of their own: the median of AP-10K's."""
MAX_KEYPOINTS = 1000
KEYS = ("keypoints", "words", "pairs", "limbs", "sigmas", "pck_reference", "k")
TEMPLATE_HEAD = """\
# Give each keypoint its words, such as "left front paw", and pass this file as --data.skeleton.
# `python -m experiments.dataset DATA --preview preview.png` shows which keypoint is which.
# Left-right pairs follow from the words. You can also list them, limbs, and an OKS sigma for each keypoint:
#   pairs: [[a, b]]
#   limbs: [[a, c], [b, c]]
#   sigmas: [0.025, 0.025, 0.089]
"""

Links = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Skeleton:
    """K keypoints. `pairs`, `limbs` and `pck_reference` index `keypoints`.

    Attributes:
        pck_reference: The two keypoints whose distance scales PCK.
        k: Named sets of the pig paper's OKS constants. Each gives a score `OKS_NAME`.
        own_words: What a skeleton file says for each keypoint in prompts, where not its name.
    """

    name: str
    keypoints: tuple[str, ...]
    pairs: Links = ()
    limbs: Links = ()
    sigmas: tuple[float, ...] | None = None
    pck_reference: tuple[int, ...] = ()
    k: dict[str, tuple[float, ...]] = field(default_factory=dict)
    own_words: tuple[str, ...] = field(default=(), repr=False)

    @property
    def words(self) -> list[str]:
        return [spell_out(name) for name in self.keypoints]

    @property
    def prompt_words(self) -> list[str]:
        return [own or spelt for own, spelt in zip_longest(self.own_words, self.words)]

    @property
    def unnamed(self) -> list[str]:
        """The keypoints whose words tell a text tower nothing."""
        return [name for name, words in zip(self.keypoints, self.prompt_words, strict=True) if is_unnamed(words)]

    @property
    def oks_sigmas(self) -> tuple[float, ...]:
        return self.sigmas or (DEFAULT_SIGMA,) * len(self.keypoints)

    @property
    def mirror(self) -> list[int] | None:
        """Each keypoint's index in a mirror image, or None where flipping is unsafe."""
        order = list(range(len(self.keypoints)))
        for left, right in self.pairs:
            order[left], order[right] = right, left
        return order if self.pairs else None

    def has_keypoints(self, names: Sequence[str]) -> bool:
        """Whether the names are this skeleton's, in any order and spelling."""
        words = sorted(spell_out(name) for name in names)
        return words == sorted(self.words) and len(set(words)) == len(words)

    def in_order_of(self, names: Sequence[str]) -> "Skeleton":
        """This skeleton with the order and spelling of `names`."""
        source = list(map(self.words.index, map(spell_out, names)))
        pairs, limbs = (tuple((source.index(a), source.index(b)) for a, b in old) for old in (self.pairs, self.limbs))
        sigmas = tuple(self.sigmas[index] for index in source) if self.sigmas else None
        k = {name: tuple(values[index] for index in source) for name, values in self.k.items()}
        reference = tuple(map(source.index, self.pck_reference))
        words = tuple(self.own_words[index] for index in source if self.own_words)
        return Skeleton(self.name, tuple(names), pairs, limbs, sigmas, reference, k, words)

    def as_content(self) -> dict[str, Any]:
        """What `skeleton_from` reads."""
        names = self.keypoints
        content = {
            "keypoints": list(names),
            "words": {name: words for name, words in zip(names, self.own_words, strict=False) if words},
            "pairs": [[names[a], names[b]] for a, b in self.pairs],
            "limbs": [[names[a], names[b]] for a, b in self.limbs],
            "sigmas": list(self.sigmas or ()),
            "pck_reference": [names[index] for index in self.pck_reference],
            "k": {name: list(values) for name, values in self.k.items()},
        }
        # Left out, the pairs would be those of the words.
        return {key: v for key, v in content.items() if v or (key == "pairs" and find_pairs(self.prompt_words))}

    def as_yaml(self, template: bool = False) -> str:
        """The text of a skeleton file. A `template` has a line for each keypoint's words."""
        dump: Any = partial(yaml.safe_dump, sort_keys=False, allow_unicode=True, width=120)
        content = self.as_content()
        if not template:
            return dump(content, default_flow_style=None)
        words = {
            name: "" if is_unnamed(own) else own for name, own in zip(self.keypoints, self.prompt_words, strict=True)
        }
        content.pop("words", None)
        return TEMPLATE_HEAD + dump({"words": words}) + dump(content, default_flow_style=None)


NO_KEYPOINTS = Skeleton("none", ())


def numbered(count: int) -> list[str]:
    """Names for keypoints that have none."""
    _require_few(count)
    return [f"keypoint_{number}" for number in range(1, count + 1)]


def load_skeleton(name: str) -> Skeleton:
    """A shipped skeleton by its name, or the one in a file."""
    file = SHIPPED.get(name, Path(name))
    require(file.is_file(), f"The skeleton {name} is neither a file nor one of {', '.join(SHIPPED)}.")
    return skeleton_from(read_yaml(file), file.stem, file)


def skeleton_from(content: Any, name: str, source: object) -> Skeleton:
    """From a skeleton file's content. An error names `source`."""
    try:
        return _parse(content, name)
    except UserError as error:
        raise UserError(f"{source}: {error}") from error
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise UserError(
            f"{source}: not a skeleton ({error}). It needs a list of keypoints, and pairs and limbs that name two each."
        ) from error


def _parse(content: Any, name: str) -> Skeleton:
    unknown = sorted(map(str, set(content) - set(KEYS)))
    require(not unknown, f"unknown keys {unknown}. Use {', '.join(KEYS)}.")
    require(isinstance(content["keypoints"], list), "keypoints must be a list, as in [nose, tail].")
    require(all(type(own) in (str, int) for own in content["keypoints"]), "put the keypoints' names in quotes.")
    names = _checked_names(content["keypoints"])

    def place(keypoint: object) -> int:
        if str(keypoint) not in names:
            raise UserError(f"{keypoint} is not among its keypoints.{suggestion(str(keypoint), names)}")
        return names.index(str(keypoint))

    given = content.get("words") or {}
    require(isinstance(given, dict) or len(given) == len(names), "words must map keypoints to their words.")
    by_place = {place(key): text for key, text in given.items()} if isinstance(given, dict) else dict(enumerate(given))
    words = tuple(" ".join(str(by_place.get(at) or "").split()) for at in range(len(names)))
    pairs, limbs = (tuple((place(a), place(b)) for a, b in content.get(key) or []) for key in ("pairs", "limbs"))
    sigmas = content.get("sigmas") or []
    sigmas = tuple(map(float, sigmas if isinstance(sigmas, list) else [sigmas] * len(names))) or None
    reference = tuple(map(place, content.get("pck_reference") or []))
    k = {str(key): tuple(map(float, values)) for key, values in (content.get("k") or {}).items()}
    require(len({index for pair in pairs for index in pair}) == 2 * len(pairs), "two pairs share a keypoint.")
    require(not reference or len(set(reference)) == len(reference) == 2, "pck_reference names two keypoints.")
    for key, values in ({"sigmas": sigmas} | {f"k.{key}": values for key, values in k.items()}).items():
        require(
            values is None or (len(values) == len(names) and all(0 < value < 10 for value in values)),
            f"{key} needs one positive number for each of the {len(names)} keypoints.",
        )
    skeleton = Skeleton(name, names, pairs, limbs, sigmas, reference, k, words if any(words) else ())
    return (
        skeleton
        if content.get("pairs") is not None
        else replace(skeleton, pairs=tuple(find_pairs(skeleton.prompt_words)))
    )


def skeleton_for(names: Sequence[str], limbs: Links = (), chosen: Skeleton | None = None) -> Skeleton:
    """The skeleton of a label file: the chosen one, else the shipped one with these names, else one built from them.

    Keypoints that have no names take the chosen one's, in order.
    """
    names = _checked_names(names)
    if chosen and names == chosen.keypoints:
        return chosen
    for candidate in [chosen] if chosen else map(_shipped, SHIPPED):
        if candidate.has_keypoints(names):
            return candidate.in_order_of(names)
    if not chosen:
        return Skeleton("custom", names, tuple(find_pairs(names)), limbs)
    require(
        len(names) == len(chosen.keypoints) and all(map(is_unnamed, names)),
        f"its {len(names)} keypoints ({', '.join(names)}) are not those of the skeleton {chosen.name} "
        f"({', '.join(chosen.keypoints)}). Rename them, or use labels and a skeleton that match.",
    )
    return chosen


_shipped = cache(load_skeleton)


def _require_few(count: int) -> None:
    require(count <= MAX_KEYPOINTS, f"it has {count:,} keypoints, more than the limit of {MAX_KEYPOINTS:,}.")


def _checked_names(given: Sequence[object]) -> tuple[str, ...]:
    _require_few(len(given))
    names = tuple(map(str, given))
    repeated = [name for name, times in Counter(names).items() if times > 1]
    require(not repeated, f"two keypoints have the same name, {''.join(repeated[:1])}. Rename one.")
    return names
