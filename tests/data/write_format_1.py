"""Write `format-1/` with the code of commit 425421c. README.md has the command."""

import json
import shutil
import sys
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from unittest import mock

import torch
from PIL import Image

from datamodules.skeletons import load_skeleton
from datamodules.synthetic.pens import write_pens
from datamodules.synthetic.quadrupeds import write_quadrupeds
from experiments import evaluate, fit, predict, sweep
from experiments.runs.recorder import Recorder
from tests.stored_weights import write_checkpoint

COMMON = "--scale=demo --trainer.accelerator=cpu --trainer.precision=32-true --data.batch_size=8"
SHORT = "--trainer.max_epochs=2 --trainer.min_epoch_steps=30 --trainer.check_val_every_n_epoch=1"
PROMPTS = "--model.image_blocks=1 --model.reader_width=8 --model.head_channels=8"
DRAWN = "--data.root=quadrupeds/annotations/train.json --data.skeleton=wide.yaml --data.val_share=0.3"
PENS = "--data.root=pens --data.image_size=64"
FLAGS = {
    "prompts": f"--config=ablation.yaml {PROMPTS} {DRAWN}",
    "baseline": "--config=baseline.yaml --model.backbone=lcnet_035 --model.head_channels=4 --data.root=quadrupeds",
    "yolo": f"--config=posture-yolo.yaml {PENS}",
    "resnet18": f"--config=posture-resnet18.yaml {PENS}",
    "mlp": f"--config=posture-mlp.yaml {PENS}",
    "interrupted": f"--config=posture-mlp.yaml {PENS} --data.fold=1",
    "sweep": f"demo {PROMPTS} {DRAWN}",
}
INPUTS = {
    "prompts": "--input=quadrupeds/images/000000.jpg --boxes=quadrupeds/annotations/val.json",
    "baseline": "--input=quadrupeds/images/000000.jpg --boxes=quadrupeds/annotations/val.json",
    "yolo": "--input=pens/images/0000-000.jpg",
    "resnet18": "--input=pens/images/0000-000.jpg --boxes=pens/annotations/postures.json",
    "mlp": "--input=pens/images/0000-000.jpg --boxes=pens/annotations/postures.json",
}


def run_json_command(main, flags):
    with redirect_stdout(StringIO()) as output:
        assert main([*flags.split(), "--json"]) == 0
    return json.loads(output.getvalue())


def replace_weights(run_directory):
    checkpoint = torch.load(run_directory / "checkpoints/best.ckpt")
    shapes = {name: list(tensor.shape) for name, tensor in checkpoint.pop("state_dict").items()}
    (run_directory / "checkpoints/shapes.json").write_text(json.dumps(shapes))
    torch.save(checkpoint, run_directory / "checkpoints/without-weights.ckpt")
    write_checkpoint(run_directory)


def write_runs():
    write_quadrupeds(Path("quadrupeds"), 24)
    write_pens(Path("pens"), 16, postures=True)
    Path("wide.yaml").write_text(json.dumps({"keypoints": load_skeleton("ap10k").keypoints, "sigmas": 0.3}))
    expected = {name: {"flags": f"{flags} {COMMON} {SHORT}"} for name, flags in FLAGS.items()}
    for name, input_flags in INPUTS.items():
        run_json_command(fit.main, f"{expected[name]['flags']} --output={name}")
        if name in ("yolo", "resnet18"):
            replace_weights(Path(name))
        run_json_command(predict.main, f"--run={name} {input_flags} --output=scratch/{name}")
        expected[name]["input_flags"] = input_flags
        expected[name]["predictions"] = json.loads(Path(f"scratch/{name}/predictions.json").read_text())
        expected[name]["evaluation"] = run_json_command(evaluate.main, f"--run={name}")

    flags = expected["interrupted"]["flags"]
    expected["interrupted"]["result"] = run_json_command(fit.main, f"{flags} --output=scratch/unbroken")
    expected["interrupted"]["metrics"] = Path("scratch/unbroken/metrics.csv").read_text()
    save = Recorder._save

    def save_and_exit(*arguments):
        save(*arguments)
        sys.exit(143)

    with mock.patch.object(Recorder, "_save", save_and_exit), suppress(SystemExit):
        fit.main(f"{flags} --output=interrupted".split())
    run_json_command(sweep.main, f"{expected['sweep']['flags']} --output=sweep")
    Path("expected.json").write_text(json.dumps(expected))


def reduce_size():
    for directory in ("scratch", "sweep/logs"):
        shutil.rmtree(directory)
    patterns = ("yolo/*/best.ckpt", "resnet18/*/best.ckpt", "sweep/runs/*/*/best.ckpt", "sweep/*.html", "**/.lock")
    for pattern in (*patterns, "sweep/tables/*.png"):
        for path in Path().glob(pattern):
            path.unlink()
    for path in Path().rglob("predictions.png"):
        with Image.open(path) as image:
            image.convert("RGB").reduce(10).save(path)


if __name__ == "__main__":
    write_runs()
    reduce_size()
