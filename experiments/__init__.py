"""What a user runs: `python -m experiments.VERB`, and `experiments.load`."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from experiments.inference.predictor import Predictor


def load(run: str | Path, detector: str | Path | None = None, device: str = "auto") -> "Predictor":
    """A finished run, ready to predict with no data set and no download.

    Args:
        detector: A YOLO run that finds the boxes for a model that needs them.
        device: "cpu", "cuda", "cuda:1" and so on. By default a CUDA GPU where there is one.
    """
    # Torch takes seconds to import, which a verb's `--help` should not wait for.
    from experiments.inference.predictor import Predictor
    from experiments.runs.trained import load_run

    return Predictor(load_run(Path(run), device), load_run(Path(detector), device) if detector else None)
