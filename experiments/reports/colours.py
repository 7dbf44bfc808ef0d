"""The colours that pictures, plots and overlays share."""

from datamodules.skeletons import Skeleton

SIDE_COLOURS = {"left": "#ff9f1c", "right": "#2ec4f6"}
MIDDLE_COLOUR = "#ffffff"
CLASS_COLOURS = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#d55e00", "#0072b2")
"""Okabe and Ito's, which colour-blind readers tell apart."""


def keypoint_colours(skeleton: Skeleton) -> list[str]:
    sides = (SIDE_COLOURS.keys() & words.lower().split() for words in skeleton.prompt_words)
    return [SIDE_COLOURS[min(side)] if side else MIDDLE_COLOUR for side in sides]


def class_colour(index: int) -> str:
    return CLASS_COLOURS[index % len(CLASS_COLOURS)]
