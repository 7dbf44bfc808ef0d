"""A run's network, on each of the engines."""

import onnx
from google.protobuf.message import DecodeError
from torch import nn

from datamodules.errors import UserError, gist, require
from experiments.inference.engines import Engine, OpenVino, require_agreement, to_onnx, torch_engine
from experiments.inference.onnx_file import example_input, input_axes
from experiments.runs.folder import FORMAT
from experiments.runs.identity import file_digest
from experiments.runs.trained import TrainedRun

CONVOLUTIONAL = ("yolo", "baseline", "resnet18")
"""The families that OpenVINO speeds up."""


def stamp(run: TrainedRun) -> dict[str, str]:
    """What ties a file to the run's checkpoint."""
    return {"format": str(FORMAT), "checkpoint": file_digest(run.folder.best)}


class Network:
    """Its OpenVINO forms are made when first needed, and kept."""

    def __init__(self, run: TrainedRun) -> None:
        self.run, self.family = run, run.module.settings.family
        self.graph: nn.Module = run.module
        if self.family == "yolo":
            from lightning_modules.networks.yolo_reading import Trunk

            self.graph = Trunk(run.module.get_submodule("average")).eval()
        self.engines: dict[str, Engine] = {"torch": torch_engine(self.graph, run.module.device)}

    def onnx(self) -> bytes:
        return to_onnx(self.graph, example_input(self.run), input_axes(self.run))

    def engine(self, name: str) -> Engine:
        if name not in self.engines:
            engine = OpenVino(self._eight_bits() if name == "int8" else self.onnx())
            if name == "openvino" and self.family != "yolo":
                require_agreement(engine, self.graph, example_input(self.run, 1))
            self.engines[name] = engine
        return self.engines[name]

    def converts(self) -> bool:
        """Not every one of timm's networks does."""
        try:
            return bool(self.engine("openvino"))
        except UserError:
            return False

    def _eight_bits(self) -> bytes:
        file, cure = self.run.folder.eight_bits, "Make it with experiments.export --int8, or take another --engine."
        require(file.is_file(), f"{file} is missing. {cure}")
        try:
            model = onnx.load_from_string(content := file.read_bytes())
        except DecodeError as error:
            raise UserError(f"{file} is damaged ({gist(error)}). {cure}") from error
        found = {entry.key: entry.value for entry in model.metadata_props}
        require(stamp(self.run).items() <= found.items(), f"{file} is not of this run's checkpoint. {cure}")
        return content
