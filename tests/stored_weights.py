"""Deterministic weights for the stored checkpoints that are too large to commit."""

import json
import math

import numpy as np
import torch


def generate_tensor(name, shape, generator):
    """Return values on a scale that keeps the activations of a deep network finite and dependent on its input."""
    if name.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if name.endswith("dfl.conv.weight"):
        return torch.arange(math.prod(shape), dtype=torch.float32).view(shape)
    # NumPy freezes the stream of RandomState, so the values are the same in every release.
    noise = torch.from_numpy(generator.uniform(-1, 1, shape)).float()
    if len(shape) > 1:
        return noise * math.sqrt(6 / math.prod(shape[1:]))
    return 0.1 * noise + name.endswith(("weight", "running_var"))


def write_checkpoint(run_directory):
    """Write best.ckpt from the checkpoint without tensors and the list of state-dict keys and shapes."""
    directory = run_directory / "checkpoints"
    checkpoint = torch.load(directory / "without-weights.ckpt", weights_only=True)
    shapes = json.loads((directory / "shapes.json").read_text())
    generator = np.random.RandomState(0)
    checkpoint["state_dict"] = {name: generate_tensor(name, shape, generator) for name, shape in shapes.items()}
    torch.save(checkpoint, directory / "best.ckpt")
