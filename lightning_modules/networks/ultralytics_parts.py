"""The parts of ultralytics that build a YOLO, with what its import does to the process undone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import cv2
import numpy as np
import torch
from PIL import Image

from datamodules.cache import cache_folder


@contextmanager
def contained() -> Iterator[None]:
    """Left alone it looks up hosts, installs packages, rewrites the user's settings and takes threads away."""
    quiet = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
    threads = cv2.getNumThreads()
    # Each of these puts back what it found.
    with (
        mock.patch.dict(os.environ, quiet | {"YOLO_CONFIG_DIR": str(cache_folder())}),
        mock.patch.object(torch, "save", torch.save),
        mock.patch.object(Image, "open", Image.open),
        mock.patch.object(torch, "set_printoptions"),
        np.printoptions(),
    ):
        yield
    cv2.setNumThreads(threads)


with contained():
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel, PoseModel
    from ultralytics.utils import ROOT

LAYOUTS = ROOT / "cfg" / "models" / "v8"

__all__ = ["LAYOUTS", "DetectionModel", "PoseModel", "contained", "get_cfg"]
