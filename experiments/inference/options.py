"""The options of a prediction. Free of heavy imports, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Literal

from datamodules.errors import require
from datamodules.settings import require_between, require_choices

Engine = Literal["auto", "torch", "openvino", "int8"]
LIMITS = {
    "stride": (1, 10**9),
    "fps": (1e-6, 10_000),
    "threshold": (0.01, 1),
    "cutoff": (0, 1),
    "smooth": (0, 60),
    "memory": (0, 3600),
    "animals": (1, 100_000),
}


@dataclass(frozen=True)
class Options:
    """How to predict.

    Args:
        stride: Take every so-manieth frame or image, from the first.
        fps: Take images or arrays as a sequence with this many frames a second, and track them.
        threshold: The score from which a box is an animal. Weaker ones only carry a track on.
        cutoff: Keypoints with less confidence are not drawn or smoothed, and are missing to an MLP that was trained
            with missing ones. The files keep them.
        smooth: Also give the median keypoints and the commonest posture over a window of so many seconds.
        memory: The seconds for which a lost track can be taken up again.
        animals: How many animals the pen holds, for its unseen time. By default it is estimated.
        engine: What runs the networks. "auto" takes OpenVINO on a CPU where that pays, in 8 bits if `export --int8`
            has made them.
        overlay: Draw the results on the input.
        overwrite: Replace earlier results in the output folder, once the new ones are complete.
        tolerant: Go on past the damaged places of a video.
    """

    stride: int = 1
    fps: float | None = None
    threshold: float = 0.25
    cutoff: float = 0.3
    smooth: float = 0.0
    memory: float = 5.0
    animals: int | None = None
    engine: Engine = "auto"
    overlay: bool = True
    overwrite: bool = False
    tolerant: bool = False

    def __post_init__(self) -> None:
        for name, (low, high) in LIMITS.items():
            require_between(self, "", low, high, name)
        require(self.stride % 1 == 0, f"stride is {self.stride}: it must be a whole number.")
        require_choices(self, "")
