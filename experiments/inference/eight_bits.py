"""A run's convolutions in 8 bits, for `predict` on a CPU. They are kept only if val's scores hardly fall."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from tqdm import tqdm

from datamodules.errors import require
from datamodules.labels import Array
from datamodules.loading import scoring_loader
from experiments.files import write_bytes
from experiments.inference.engines import Engine, OpenVino, onnxruntime
from experiments.inference.network import CONVOLUTIONAL, Network, stamp
from experiments.runs.scoring import select_split
from experiments.runs.trained import TrainedRun
from lightning_modules.metrics.scores import all_scores
from lightning_modules.networks.yolo_reading import MIN_CANDIDATE_SCORE

MAX_COST = 0.5
"""In points of AP, and of mean recall."""
CALIBRATION_SAMPLES = 32


def write_eight_bits(run: TrainedRun) -> dict[str, Any]:
    """Calibrates on train, and returns val's scores in 32 and in 8 bits."""
    network, module, data = Network(run), run.module, run.settings.data
    require(network.family in CONVOLUTIONAL, "--int8 is for the convolutional models: YOLO, baselines and ResNet-18.")
    dataset, _ = select_split(run, root=None, split="val")
    train, val = (module.samples(dataset.split(name).listing(module.classes), data) for name in ("train", "val"))
    chosen = np.unique(np.linspace(0, len(train) - 1, CALIBRATION_SAMPLES).astype(int)).tolist()
    content = quantised(network.onnx(), (train[at].inputs.numpy()[None] for at in chosen), stamp(run))
    full, short = (_scores(run, val, engine) for engine in (network.engine("torch"), OpenVino(content)))
    figures = {name: (full[name], short[name]) for name in ("AP", "mean_recall") if full.get(name) is not None}
    for name, (before, after) in figures.items():
        require(
            before - after < MAX_COST,
            f"In 8 bits val {name} falls from {before:.1f} to {after:.1f}, so they are not kept. Predict without them.",
        )
    write_bytes(run.folder.eight_bits, content)
    return {name: {"fp32": before, "int8": after} for name, (before, after) in figures.items()}


def quantised(content: bytes, samples: Iterable[Array], metadata: dict[str, str]) -> bytes:
    quantization = onnxruntime().quantization
    model, feeds = onnx.load_from_string(content), iter(samples)
    onnx.helper.set_model_props(model, metadata)
    name = model.graph.input[0].name

    class Samples(quantization.CalibrationDataReader):  # type: ignore[misc, name-defined]
        def get_next(self) -> dict[str, Array] | None:
            return next(({name: sample} for sample in feeds), None)

    with TemporaryDirectory() as scratch, _quiet():
        quantization.quantize_static(
            model,
            file := Path(scratch, "model.onnx"),
            Samples(),
            op_types_to_quantize=["Conv"],
            per_channel=True,
            # With the eighth bit of a weight, sums overflow on CPUs without VNNI.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": ["Conv"], "QuantizeBias": False},
        )
        return file.read_bytes()


@torch.inference_mode()
def _scores(run: TrainedRun, samples: Any, engine: Engine) -> dict[str, Any]:
    module: Any = run.module

    def outputs(inputs: torch.Tensor) -> list[Array]:
        found = engine(inputs.numpy())
        rows = module.detections(found, MIN_CANDIDATE_SCORE) if module.settings.family == "yolo" else found[0]
        return [row.numpy() for row in rows]

    batches = tqdm(scoring_loader(samples, run.settings.data, module.device), "Scoring", leave=False, disable=None)
    predictions = module.assemble(samples, ((batch.positions.numpy(), outputs(batch.inputs)) for batch in batches))
    return all_scores(samples.labels, predictions, module.settings.task != "keypoints")


@contextmanager
def _quiet() -> Iterator[None]:
    """The quantiser gives advice on the root logger."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
