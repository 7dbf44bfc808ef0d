"""What keypoint names say: their words, and which of them mirror each other."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

OPPOSITE = {"left": "right", "right": "left"}
SIDE_LETTERS = {"l": "left", "r": "right"}
END_LETTERS = {"f": "front", "b": "back", "h": "hind"}
PAIRED_PARTS = (
    "eye|ear|horn|antler|antenna|whisker|nostril|wing|fin|shoulder|arm|elbow|wrist|hand|hip|thigh|leg|limb|knee|hock"
    "|ankle|fetlock|paw|foot|hoof|toe"
)
# `LH` may be left hind or lower head, and `rear` right ear or the rump.
UNCLEAR_SIDE = re.compile(rf"[lr][fbh]|[fbh][lr]|[lr][fbh]?({PAIRED_PARTS})|({PAIRED_PARTS})[lr]")
PLACEHOLDER = re.compile(r"(new)?(key)?(point|pt|kpt?|p|k|node|joint|landmark|(body)?part|bp)?\d+|newpart|\W*")


def spell_out(name: str) -> str:
    """A name in plain words: `L_F_Paw` reads "left front paw"."""
    plain = unicodedata.normalize("NFKC", name)
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=\d)(?=\D)|(?<=\D)(?=\d)", " ", plain).lower()
    words = re.findall(r"[^\W_]+", re.sub("(left|right)", r" \1 ", spaced))
    words = [SIDE_LETTERS.get(word, word) for word in words]
    if OPPOSITE.keys() & words:
        words = [END_LETTERS.get(word, word) for word in words]
    return " ".join(words) or name


def is_unnamed(name: str) -> bool:
    """Whether it is a labelling tool's placeholder, such as `3`, `new-point-3` or `bodypart3`."""
    return bool(PLACEHOLDER.fullmatch(spell_out(name).replace(" ", "")))


def find_pairs(names: Sequence[str]) -> list[tuple[int, int]]:
    """The left-right pairs, or none at all if any keypoint's side or partner is in doubt."""
    spelt = [tuple(spell_out(name).split()) for name in names]
    pairs = []
    unsided: Counter[tuple[str, ...]] = Counter()
    for index, words in enumerate(spelt):
        mirrored = tuple(OPPOSITE.get(word, word) for word in words)
        if mirrored != words:
            if spelt.count(mirrored) != 1:
                return []
            if index < spelt.index(mirrored):
                pairs.append((index, spelt.index(mirrored)))
        elif any(UNCLEAR_SIDE.fullmatch(word) for word in words):
            return []
        elif any(re.search(f"({PAIRED_PARTS})$", word) for word in words):
            unsided[tuple(word for word in words if len(word) > 1 and not word.isdigit())] += 1
    # `paw1` and `paw2` have sides that their names do not tell.
    return [] if any(count > 1 for count in unsided.values()) else pairs
