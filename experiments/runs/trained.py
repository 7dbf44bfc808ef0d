"""A finished run with its model. Nothing in its folder is run as code."""

from dataclasses import dataclass
from pathlib import Path

from datamodules.errors import UserError, gist
from experiments.reports.text import data_title
from experiments.runs.checkpoints import read_checkpoint
from experiments.runs.folder import Result, RunFolder
from experiments.settings import Settings
from lightning_modules import families, hardware
from lightning_modules.scored import ScoredModule


@dataclass(frozen=True)
class TrainedRun:
    folder: RunFolder
    result: Result
    settings: Settings
    module: ScoredModule

    @property
    def saw_whole_frames(self) -> bool:
        return self.result["data"].get("boxes_from") == "whole frame"

    @property
    def title(self) -> str:
        return f"{self.result['weights']}, trained at scale {self.settings.scale} on {data_title(self.result)}"


def load_run(path: Path, device: str = "auto") -> TrainedRun:
    folder, place = RunFolder(path.expanduser()), hardware.present_device(device)
    result, settings = folder.read_result(), folder.read_settings()
    checkpoint = read_checkpoint(folder.best)
    try:
        module = families.restore(checkpoint)
    except (UserError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(f"{folder.best} does not hold a faunapose model ({gist(error)}). Copy it again.") from error
    return TrainedRun(folder, result, settings, module.requires_grad_(False).to(place))
