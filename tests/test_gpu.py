"""Whole runs on a GPU. The tests that show each other family learning have a GPU case of their own."""

import pytest
import torch

from datamodules.crops import TrainBatch
from datamodules.dataset import training_data
from experiments import fit, sweep
from experiments.runs.folder import RunFolder
from experiments.runs.scoring import predict_split
from experiments.runs.trained import load_run
from lightning_modules import hardware
from lightning_modules.metrics.average_precision import coco_scores
from tests.commands import finish, json_of, needs_gpu, quick_flags, read, start, sweep_flags, wait_until
from tests.models import build, random_batch

pytestmark = needs_gpu


@pytest.mark.parametrize(
    "flags",
    [
        "--config=ablation.yaml",
        "--config=ablation.yaml --trainer.precision=16-mixed",
        "--config=ablation.yaml --config=tuned.yaml --trainer.compile=true --model.drop_path=0.2",
        "--config=clamp.yaml --trainer.compile=true --trainer.precision=16-mixed",
        "--config=baseline.yaml --model.backbone=resnet50 --trainer.compile=true",
    ],
)
def test_a_heatmap_model_learns_and_scores_as_on_a_cpu(flags, tmp_path, capsys):
    more = ["--data.rendered_photos=600", "--trainer.max_epochs=14", "--output", tmp_path]
    result = json_of(fit.main, [*flags.split(), *more], capsys)
    assert result["hardware"] == torch.cuda.get_device_name()
    assert result["metrics"]["val"]["AP"] > result["mean_pose"]["val"]["AP"] + 20
    run = load_run(tmp_path, "cpu")
    val = training_data(run.settings.data).split("val")
    on_cpu = coco_scores(val, predict_split(run.module, val, run.settings.data))
    assert on_cpu["AP"] == pytest.approx(result["metrics"]["val"]["AP"], abs=0.02)


def test_a_step_never_makes_the_host_wait():
    module = build(drop_path=0.3)[0].cuda().train()
    batch = TrainBatch(*(part.cuda() for part in random_batch()))
    torch.cuda.set_sync_debug_mode("error")
    try:
        with hardware.computing_in(hardware.native_precision(module.device), module.device):
            loss = module.training_step(batch)["loss"]
        loss.backward()
        with pytest.raises(RuntimeError, match="synchroniz"):
            loss.item()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_killed_run_resumes(rendered, tmp_path, capsys):
    flags = quick_flags(rendered, tmp_path, "--trainer.accelerator=cuda", "--trainer.max_epochs=8")
    process = start("fit", *flags)
    wait_until((tmp_path / "checkpoints/last.ckpt").exists, process)
    process.kill()
    finish(process)
    assert fit.main(flags) == 0
    assert "Resuming from step" in capsys.readouterr().out
    rows = RunFolder(tmp_path).read_metrics()
    assert [row["epoch"] for row in rows] == list(range(1, 9))
    assert rows[-1]["train/loss"] < rows[0]["train/loss"]


def test_a_sweep_gives_each_run_a_gpu(rendered, tmp_path):
    assert sweep.main(["demo", *sweep_flags(rendered, tmp_path, "--trainer.accelerator=auto")]) == 0
    used = [read(file)["hardware"] for file in tmp_path.glob("runs/*/result.json")]
    assert used == 2 * [torch.cuda.get_device_name()]
