"""The names of a prediction's files."""

import re
from pathlib import Path

from datamodules.paths import PHOTO_SUFFIXES

POSES = "poses.csv"
FRAMES = "frames.csv"
COCO = "predictions.json"
DEEPLABCUT = "deeplabcut.csv"
BUDGET = "time-budget.csv"
TIMELINE = "timeline.csv"
PLOT = "time-budget.png"
OVERLAY_VIDEO = "overlay.mp4"
OVERLAY_IMAGES = "overlay"
SUMMARY = "summary.json"
NAMES = (POSES, FRAMES, COCO, DEEPLABCUT, BUDGET, TIMELINE, PLOT, OVERLAY_VIDEO, OVERLAY_IMAGES, SUMMARY)
OVERLAYS = (OVERLAY_IMAGES, PLOT)
"""The pictures, which are no input for a later prediction."""


def is_output(folder: Path) -> bool:
    return (folder / POSES).is_file() and (folder / FRAMES).is_file()


def present(folder: Path) -> list[str]:
    return [name for name in NAMES if (folder / name).exists() or (folder / name).is_symlink()]


def name_overlay(image_name: str) -> str:
    """Return a name that no other image's overlay has: a.jpg stays, b.png is b.png.jpg, and b.png.jpg gets another."""
    stem = re.sub(r"(\.jpg)+$", "", image_name)
    has_other_suffix = stem.lower().endswith(PHOTO_SUFFIXES)
    return image_name if stem != image_name and not has_other_suffix else f"{image_name}.jpg"
