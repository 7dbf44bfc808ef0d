"""The text of each keypoint's prompt."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml


def load_templates() -> list[str]:
    by_position = yaml.safe_load(Path(__file__).with_name("templates.yaml").read_bytes())
    return [template for templates in by_position.values() for template in templates]


def draw_sentences(words: Sequence[str], seed: int) -> list[str]:
    """Each keypoint's words in a template drawn from the seed."""
    templates = np.random.default_rng(seed).choice(load_templates(), len(words))
    return [str(template).format(name) for template, name in zip(templates, words, strict=True)]
