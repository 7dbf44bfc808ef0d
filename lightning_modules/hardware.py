"""What suits the hardware at hand."""

import os
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import torch

from datamodules.errors import UserError, gist

Precision = Literal["32-true", "bf16-mixed", "16-mixed"]
GPU_HINT = (
    "install a build of torch and torchvision for a CUDA version that supports this GPU and driver, from "
    "https://pytorch.org/get-started. To use the CPU, pass --trainer.accelerator cpu to fit and sweep, or --device cpu "
    "to predict and evaluate."
)
MIN_COMPILED_STEPS = 2000
"""Compiling takes a minute or two, and cuDNN's search for kernels some seconds. A shorter run wins neither back."""


def find_device(accelerator: str = "auto") -> torch.device:
    """Return the named device. "auto" is the CPU only on a machine that has no visible NVIDIA GPU."""
    device = torch.device("cuda" if accelerator == "auto" else accelerator)
    if device.type != "cuda":
        return device
    if torch.cuda.is_available():
        _check_compute_capability(device)
    elif description := _describe_nvidia_gpu():
        build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "built without CUDA"
        raise UserError(
            f"torch {torch.__version__}, {build}, cannot use this machine's GPU ({description}). "
            f"Update the NVIDIA driver, or {GPU_HINT}"
        )
    elif accelerator == "auto":
        return torch.device("cpu")
    return device


def _check_compute_capability(device: torch.device) -> None:
    """A binary kernel runs on later GPUs of its major version, and PTX code on all later ones."""
    architectures = re.findall(r"\b(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not architectures or (device.index or 0) >= torch.cuda.device_count():
        return
    capability = torch.cuda.get_device_capability(device)
    for kind, major, minor in architectures:
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return
    raise UserError(
        f"torch {torch.__version__} has no kernels for {torch.cuda.get_device_name(device)}, which has compute "
        f"capability {capability[0]}.{capability[1]}. To use it, {GPU_HINT}"
    )


def _describe_nvidia_gpu() -> str:
    """Return the name and driver version of a GPU that the driver reports and the user has not hidden, else ""."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1", "NoDevFiles"):
        with suppress(OSError, subprocess.SubprocessError):
            command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
            output = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout
            return output.strip().partition("\n")[0].replace(", ", ", driver ")
    return ""


def present_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=find_device(name)).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise UserError(f"This machine has no device {name} ({gist(error)}). Take cpu, or auto.") from error


def native_precision(device: torch.device) -> Precision:
    """The lowest precision that the device computes natively. Emulated bf16 is many times slower than fp32."""
    if device.type == "cuda":
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    capabilities = torch.cpu.get_capabilities()
    native = device.type == "cpu" and (capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return "bf16-mixed" if native else "32-true"


def computing_in(precision: str, device: torch.device) -> torch.autocast:
    half = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}.get(precision)
    return torch.autocast(device.type, half, enabled=half is not None)


@contextmanager
def unfused_attention() -> Iterator[None]:
    """Neither the FLOP counter nor the ONNX exporter sees into the fused layer."""
    fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fused)


def compiling_pays(device: torch.device, steps: int) -> bool:
    """Only on GPUs that Triton supports. A CPU would need a C++ compiler, and gains little."""
    supported = device.type == "cuda" and platform.system() == "Linux" and torch.cuda.get_device_capability()[0] >= 8
    return supported and steps >= MIN_COMPILED_STEPS


def compile_mode(device: torch.device, processes: int = 1) -> str:
    """A fast GPU waits for its host to launch kernels, unless they are replayed as a CUDA graph.

    DDP cuts the step into pieces, between which the devices exchange gradients, so it goes without.
    """
    return "reduce-overhead" if device.type == "cuda" and processes == 1 else "default"


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name}, {torch.get_num_threads()} threads" if device.type == "cpu" else f"{name} ({device.type})"
