"""What runs a network: PyTorch, or OpenVINO on the network's ONNX form."""

import io
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from datamodules.errors import UserError, gist, require
from datamodules.labels import Array
from lightning_modules import hardware

Engine = Callable[[Array], list[Tensor]]
"""A batch of inputs to the network's outputs. Several threads may call it at once."""
OPSET = 18
MAX_STREAMS = 8
MAX_DIFFERENCE = 0.01


def torch_engine(network: nn.Module, device: torch.device) -> Engine:
    def run(inputs: Array) -> list[Tensor]:
        outputs = network(torch.from_numpy(inputs).to(device))
        return list(outputs) if isinstance(outputs, tuple) else [outputs]

    return run


def to_onnx(network: nn.Module, example: Array, axes: Mapping[str, Mapping[int, str]]) -> bytes:
    """`axes` has the input's name and then any outputs', each with the axes that may have any length."""
    stream, (first, *others) = io.BytesIO(), axes
    try:
        with torch.no_grad(), hardware.unfused_attention(), warnings.catch_warnings(action="ignore"):
            # The tracing exporter takes a second or two, and the newer one six times as long.
            torch.onnx.export(
                network.eval(),
                (torch.from_numpy(example),),
                stream,  # type: ignore[arg-type]
                input_names=[first],
                output_names=others,
                dynamic_axes=axes,
                opset_version=OPSET,
                dynamo=False,
            )
    except RuntimeError as error:
        raise UserError(f"This network has no ONNX form ({gist(error)}). Predict with --engine torch.") from error
    return stream.getvalue()


def require_agreement(engine: Engine, network: nn.Module, inputs: Array) -> None:
    """Tracing keeps one way through a network's code, and an engine's own rewriting of a graph may be inexact."""
    with torch.no_grad():
        difference = (engine(inputs)[0] - network(torch.from_numpy(inputs))).abs()
    # On noise, a flat heatmap's peak may fall either way.
    require(
        difference.quantile(0.75) < MAX_DIFFERENCE,
        "This network's ONNX form gives other results than PyTorch. Predict with --engine torch.",
    )


def streams() -> int:
    """Frames side by side on a core each are faster than one frame on all."""
    return min(MAX_STREAMS, torch.get_num_threads())


class OpenVino:
    """An `Engine` that feeds the samples of a batch one by one."""

    _lock = threading.Lock()

    def __init__(self, onnx: bytes) -> None:
        self._core = _openvino().Core()
        try:
            self._model = self._core.read_model(onnx)
        except Exception as error:  # Its front ends' errors share no base class.
            raise UserError(
                f"OpenVINO cannot read this network ({gist(error)}). Predict with --engine torch."
            ) from error
        self._settings = {
            # Left alone it takes 16 bits where the CPU has them, and coordinates would be off by pixels.
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "NUM_STREAMS": streams(),
            "ENABLE_CPU_PINNING": False,
        }
        self._compiled: dict[tuple[int, ...] | None, Any] = {}
        self._own = threading.local()

    def __call__(self, inputs: Array) -> list[Tensor]:
        request = self._request(inputs[:1])
        outputs = [request.infer(sample[None], share_inputs=True).to_tuple() for sample in inputs]
        return [torch.from_numpy(np.concatenate(parts)) for parts in zip(*outputs, strict=True)]

    def _request(self, sample: Array) -> Any:
        """The first shape gets code of its own, which is faster. All others share one for any shape."""
        with self._lock:
            key = sample.shape if sample.shape in self._compiled or not self._compiled else None
            if key not in self._compiled:
                model = self._model.clone()
                if key:
                    model.reshape(list(key))
                self._compiled[key] = self._core.compile_model(model, "CPU", self._settings)
                # Two threads that make a process's first inference at once can deadlock in OpenVINO's bindings.
                self._compiled[key].create_infer_request().infer(sample, share_inputs=True)
        requests = vars(self._own).setdefault("requests", {})
        if key not in requests:
            requests[key] = self._compiled[key].create_infer_request()
        return requests[key]


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Beside OpenVINO's streams, PyTorch's idle threads would spin on the same cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def onnxruntime() -> Any:
    """Left alone it reports to its makers."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime.quantization

    return onnxruntime


@cache
def _openvino() -> ModuleType:
    """Without its converter, whose import reports to its makers."""
    converter = "openvino.tools.ovc"
    blocked = sys.modules.setdefault(converter, None) is None  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if blocked:
            del sys.modules[converter]
    return openvino
