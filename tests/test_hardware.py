"""Unusable GPUs, CPU shares and batch normalization over several GPUs, with the machine's answers replaced."""

import os

import cv2
import pytest
import torch

from datamodules.errors import UserError
from datamodules.loading import count_process_cpus
from lightning_modules import hardware
from lightning_modules.backbones import SHIPPED
from lightning_modules.networks.yolo import build_yolo
from lightning_modules.sync_batchnorm import SyncBatchNormConverter
from tests.test_baselines import PIXELS, build


def assert_conversion_keeps_outputs(network):
    generator = torch.Generator().manual_seed(0)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.data.uniform_(0.5, 1, generator=generator)
    expected, state_keys = network.eval()(PIXELS), list(network.state_dict())
    converter = SyncBatchNormConverter()
    converted = converter.revert(converter.apply(network))
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in converted.modules())
    assert list(converted.state_dict()) == state_keys
    torch.testing.assert_close(converted(PIXELS), expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", [*SHIPPED, "efficientnet_b0", "regnetx_002"])
@torch.no_grad()
def test_sync_batchnorm_conversion_keeps_each_backbones_outputs(name):
    assert_conversion_keeps_outputs(build(name, narrow=True, head_channels=8).network.body)


@torch.no_grad()
def test_sync_batchnorm_conversion_keeps_yolos_outputs():
    assert_conversion_keeps_outputs(build_yolo("n", 2, 6))


@pytest.mark.parametrize(
    ("capability", "architectures", "is_usable"),
    [
        ((7, 0), "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120", False),
        ((8, 9), "sm_75 sm_80 sm_86 sm_90", True),
        ((12, 0), "sm_75 sm_90a", False),
        ((12, 0), "sm_75 sm_90 compute_90", True),
    ],
)
def test_a_gpu_without_kernels_is_refused(capability, architectures, is_usable, monkeypatch):
    answers = {"is_available": True, "device_count": 1, "get_device_name": "Tesla V100"}
    answers |= {"get_arch_list": architectures.split(), "get_device_capability": capability}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    if is_usable:
        assert hardware.find_device().type == "cuda"
    else:
        with pytest.raises(UserError, match=r"no kernels for Tesla V100.*--trainer.accelerator cpu"):
            hardware.find_device()
    assert hardware.find_device("cpu").type == "cpu"


def test_a_gpu_that_only_the_driver_sees_is_refused_unless_it_is_hidden(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'NVIDIA A100-SXM4-40GB, 535.104.05'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match=r"A100-SXM4-40GB, driver 535\.104\.05.*Update the NVIDIA driver"):
        hardware.find_device()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert hardware.find_device().type == "cpu"


@pytest.mark.parametrize(
    ("available_count", "environment"),
    [
        (32, {}),
        (32, {"SLURM_CPUS_PER_TASK": "32", "SLURM_CPUS_ON_NODE": "32"}),
        (8, {"SLURM_STEP_NUM_TASKS": "4", "SLURM_CPUS_PER_TASK": "8"}),
        (32, {"SLURM_STEP_NUM_TASKS": "4", "SLURM_CPUS_PER_TASK": "8"}),
        (8, {"SLURM_STEP_NUM_TASKS": "4", "SLURM_CPUS_ON_NODE": "32"}),
        (32, {"SLURM_STEP_NUM_TASKS": "2", "SLURM_CPUS_PER_TASK": "32", "TORCHELASTIC_RUN_ID": "a"}),
    ],
    ids=["no Slurm", "sbatch", "bound tasks", "unbound tasks", "no cpus-per-task", "srun torchrun"],
)
def test_each_of_four_processes_on_32_cpus_has_eight(available_count, environment, monkeypatch):
    monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: available_count)
    monkeypatch.setattr(os, "environ", environment)
    assert count_process_cpus(4) == 8
