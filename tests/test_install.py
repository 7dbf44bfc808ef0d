"""The package as users install it: from a wheel or a git URL, in a new environment."""

import json
import subprocess
import sys

import pytest

from tests.commands import ROOT, read


@pytest.mark.slow
def test_a_wheel_and_a_git_url_run_in_an_empty_folder(tmp_path):
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([python, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
    for name, source in (("wheel", next(tmp_path.glob("*.whl"))), ("git", f"git+{ROOT.as_uri()}")):
        empty = tmp_path / name
        empty.mkdir()
        subprocess.run([python, "-m", "pip", "install", "-q", source], check=True)
        command = [python, "-m", "experiments.fit", "--config", "ablation.yaml", "--trainer.max_epochs", "1"]
        subprocess.run([*command, "--wandb.mode", "offline"], cwd=empty, check=True)
        (result,) = empty.glob("results/*/runs/*/result.json")
        assert read(result)["metrics"]["val"]["AP"] > 0
        shipped = [python, "-m", "experiments.sweep", "prompts", "--trainer.max_epochs", "1", "--dry-run", "--json"]
        assert json.loads(subprocess.check_output(shipped, cwd=empty)) == {"rows": 4, "runs": 4, "finished": 1}
        subprocess.run([python, "-m", "pip", "uninstall", "-qy", "faunapose"], check=True)
