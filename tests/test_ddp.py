import itertools
import socket

import pytest
import torch
from torch import distributed, multiprocessing
from torch.nn.parallel import DistributedDataParallel

from datamodules.crops import TrainBatch
from experiments import evaluate, fit
from experiments.runs.folder import RunFolder
from experiments.runs.launch import cluster_environment, is_first_process
from experiments.settings import TrainerSettings
from tests.commands import error_of, finish, json_of, quick_flags, read, start, wait_until
from tests.models import SWITCHES, build, random_batch, wake


class Step(torch.nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, batch):
        return self.module.training_step(batch)["loss"]


def gradients(setting, rank=0, world=1):
    """After two steps: DDP complains of unused weights in the second. A CPU cannot share batch statistics."""
    module = wake(build(drop_path=0.0, **dict(zip(SWITCHES, setting, strict=True)))[0]).double().eval()
    step = DistributedDataParallel(Step(module)) if world > 1 else Step(module)
    for _ in range(2):
        module.zero_grad()
        step(TrainBatch(*(part[rank::world] for part in random_batch(dtype=torch.float64)))).backward()
    return {name: parameter.grad for name, parameter in module.named_parameters() if parameter.requires_grad}


def compare_every_setting(rank, store):
    torch.set_num_threads(1)
    settings = list(itertools.product([False, True], repeat=len(SWITCHES)))
    alone = {setting: gradients(setting) for setting in settings[rank::2]}
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    for setting in settings:
        shared = gradients(setting, rank, 2)
        if setting in alone:
            torch.testing.assert_close(shared, alone[setting], rtol=1e-5, atol=1e-6)
    distributed.destroy_process_group()


def test_two_processes_get_the_global_batchs_gradient_in_every_switch_setting(tmp_path):
    multiprocessing.spawn(compare_every_setting, (tmp_path / "store",), nprocs=2)


def test_a_two_process_run(finished_run, rendered, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    longer = [
        "--trainer.devices=2",
        "--trainer.precision=32-true",
        "--trainer.min_epoch_steps=60",
        "--data.half_body=0",
    ]
    code, out, err = finish(start("fit", *quick_flags(rendered, tmp_path, *longer, "--json")))
    assert (code, out.count("\n"), err.count("Epoch 1:"), "Warning" in err) == (0, 1, 1, False), err
    result = read(tmp_path / "result.json")
    assert (result["processes"], result["steps"], result["data"]["animals"]["val"] % 2) == (2, 240, 1)
    assert len(list(tmp_path.rglob("run-*.wandb"))) == 1
    assert {file.name for file in tmp_path.iterdir()} == {file.name for file in finished_run.iterdir()} | {"wandb"}

    gathered = RunFolder(tmp_path).read_metrics()[result["best_epoch"] - 1]
    alone = json_of(evaluate.main, ["--run", tmp_path], capsys)
    assert alone["AP"] > 5
    assert all(gathered.get(f"val/{name}") == alone[name] for name in ("AP", "AP50", "AP75", "APM", "APL", "AR"))


@pytest.mark.slow
def test_two_torchrun_nodes(finished_run, rendered, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = (
        f"-m torch.distributed.run --nnodes=2 --master-addr=127.0.0.1 --local-addr=127.0.0.1 --master-port={port}"
    )
    flags = quick_flags(rendered, tmp_path, "--trainer.num_nodes=2")
    nodes = [start("fit", *flags, launcher=[*torchrun.split(), f"--node-rank={rank}"]) for rank in range(2)]
    (first_code, first_out, err), (second_code, second_out, _) = map(finish, nodes)
    assert (first_code, second_code, "Picture:" in first_out, second_out) == (0, 0, True, ""), err
    two, one = read(tmp_path / "result.json"), read(finished_run / "result.json")
    assert (two["processes"], two["steps"], two["identity"]) == (2, one["steps"], one["identity"])


@pytest.mark.slow
def test_a_stopped_two_process_run_resumes_exactly(rendered, tmp_path):
    flags = {name: quick_flags(rendered, tmp_path / name, "--trainer.devices=2") for name in "ab"}
    process = start("fit", *flags["a"])
    wait_until((tmp_path / "a/checkpoints/last.ckpt").exists, process)
    process.terminate()
    assert finish(process)[0] == 143
    assert [finish(start("fit", *flags[name]))[0] for name in "ab"] == [0, 0]
    assert read(tmp_path / "a/predictions.json") == read(tmp_path / "b/predictions.json")


def test_the_settings_must_match_the_launcher(rendered, tmp_path, capsys, monkeypatch):
    assert "torchrun or srun" in error_of(fit.main, quick_flags(rendered, tmp_path, "--trainer.num_nodes=2"), capsys)
    monkeypatch.setenv("SLURM_NTASKS", "8")
    assert not cluster_environment(TrainerSettings(devices=2)).creates_processes_externally
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "8")
    monkeypatch.setenv("SLURM_STEP_NUM_NODES", "2")
    monkeypatch.setenv("SLURM_NTASKS_PER_NODE", "4")
    assert cluster_environment(TrainerSettings(devices=4, num_nodes=2)).creates_processes_externally
    assert "--trainer.devices 4 --trainer.num_nodes 2" in error_of(fit.main, quick_flags(rendered, tmp_path), capsys)


def test_a_rank_that_the_run_does_not_have_is_refused(rendered, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("NODE_RANK", "1")
    assert not is_first_process()
    assert "NODE_RANK is 1, but trainer.num_nodes is 1" in error_of(fit.main, quick_flags(rendered, tmp_path), capsys)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_two_nodes_that_are_started_by_hand(rendered, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        monkeypatch.setenv("MASTER_PORT", str(probe.getsockname()[1]))
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    nodes = []
    for rank in "10":
        monkeypatch.setenv("NODE_RANK", rank)
        nodes.append(start("fit", *quick_flags(rendered, tmp_path, "--trainer.num_nodes=2")))
    (second_code, second_out, _), (first_code, first_out, err) = map(finish, nodes)
    assert (first_code, second_code, "Picture:" in first_out, second_out) == (0, 0, True, ""), err
    assert read(tmp_path / "result.json")["processes"] == 2
