import os
import shutil
from pathlib import Path

import pytest

from datamodules.synthetic.pens import write_pens
from datamodules.synthetic.quadrupeds import write_quadrupeds
from experiments import fit, sweep
from tests.commands import (
    ABLATIONS,
    FEW_STEPS,
    FORMAT_1,
    ROOT,
    change_json,
    in_this_process,
    pig_flags,
    quick_flags,
    sweep_flags,
)
from tests.stored_weights import write_checkpoint


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Keeps the tests away from the user's cache and W&B account."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            patch.delenv(name)
        for name in ("FAUNAPOSE_CACHE", "NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home / name.lower()))
        patch.setenv("WANDB_MODE", "disabled")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
        patch.setenv("GLOO_SOCKET_IFNAME", "lo0" if os.uname().sysname == "Darwin" else "lo")
        yield


@pytest.fixture(scope="session")
def rendered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "quadrupeds"
    write_quadrupeds(folder, 60)
    return folder


@pytest.fixture
def data(rendered, tmp_path):
    """A copy of the rendered animals that a test may damage."""
    return shutil.copytree(rendered, tmp_path / "data")


@pytest.fixture
def edit(data):
    """Changes a split's label file in place, with a function of its content."""

    def apply(split, change):
        return change_json(data / "annotations" / f"{split}.json", change)

    return apply


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("FAUNAPOSE_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real photos in {folder}; set FAUNAPOSE_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def swept(rendered, tmp_path_factory, _own_environment):
    """A folder in which every cell of every ablation sweep has run, in this process. Tests must not change it."""
    output = tmp_path_factory.mktemp("swept")
    with in_this_process():
        assert sweep.main([*ABLATIONS, *sweep_flags(rendered, output)]) == 0
    return output


@pytest.fixture(scope="session")
def pig_swept(tmp_path_factory, _own_environment):
    """The same for the pig paper's sweeps, on the pens that they render themselves."""
    output = tmp_path_factory.mktemp("pig-swept")
    with in_this_process():
        assert (
            sweep.main([*(file.stem for file in ROOT.glob("sweeps/pig-*.yaml")), *pig_flags(output, *FEW_STEPS)]) == 0
        )
    return output


@pytest.fixture(scope="session")
def pens(tmp_path_factory):
    """48 frames in 8 clips, with postures as their categories."""
    folder = tmp_path_factory.mktemp("data") / "pens"
    write_pens(folder, 48, postures=True)
    return folder


@pytest.fixture
def edit_pens(pens, tmp_path):
    """A copy of the pens, with their labels changed by a function of the content."""

    def apply(change, name="pens"):
        folder = shutil.copytree(pens, tmp_path / name)
        change_json(folder / "annotations/postures.json", change)
        return folder

    return apply


@pytest.fixture(scope="session")
def finished_run(rendered, tmp_path_factory, _own_environment):
    """An unbroken run with the quick flags. Tests must not change it."""
    output = tmp_path_factory.mktemp("finished") / "run"
    assert fit.main(quick_flags(rendered, output)) == 0
    return output


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A copy of the runs of format 1 as the working directory, with the configs' paths pointing into it."""
    directory = shutil.copytree(FORMAT_1, tmp_path / "stored")
    for config in directory.rglob("config.yaml"):
        config.write_text(config.read_text().replace("/tmp/format-1", str(directory)))
    for family in ("yolo", "resnet18"):
        write_checkpoint(directory / family)
    monkeypatch.chdir(directory)
    return directory
