"""`predict` loses neither earlier results nor the user's files."""

import resource
import shutil
from itertools import product

import numpy as np
import pytest

import experiments
from datamodules.errors import UserError
from experiments.inference.outputs import name_overlay
from experiments.inference.results import Incomplete
from tests.commands import read
from tests.test_predict import rows
from tests.test_video import write


@pytest.fixture(scope="module")
def model(finished_run):
    return experiments.load(finished_run, device="cpu")


@pytest.fixture
def images(rendered, tmp_path):
    directory = tmp_path / "images"
    directory.mkdir()
    for index, name in enumerate(("=a.jpg", "b.png", "b.png.jpg")):
        shutil.copy(rendered / f"images/{index:06}.jpg", directory / name)
    return directory


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


def test_overlay_names_never_collide():
    suffixes = ("", ".jpg", ".png", ".JPG")
    names = {"a" + "".join(parts) for parts in product(suffixes, repeat=3)} - {"a"}
    assert len({name_overlay(name) for name in names}) == len(names)


def test_overwrite_replaces_only_what_a_prediction_wrote(model, images, tmp_path):
    output = tmp_path / "out"
    model.predict(images, output)
    assert len(list(output.glob("overlay/*"))) == 3
    for name in ("overlay/notes.jpg", "overlay/000000.jpg", "timeline.csv"):
        (output / name).write_text("mine")
    summary = model.predict(np.zeros((40, 40), np.uint8), output, overwrite=True).summary
    assert (summary["output"], summary["frames"]) == (str(output), 1)
    assert read(output / "summary.json") == summary
    assert list(read_files(output).values()).count(b"mine") == 3
    assert len(list(output.glob("overlay/*"))) == 3
    assert (output / "overlay/notes.jpg").exists()
    assert not (output / "incomplete-results").exists()


@pytest.mark.parametrize("damage", ["image", "video", "array"])
def test_overwrite_keeps_earlier_results_if_the_input_is_damaged(damage, model, images, tmp_path):
    output = tmp_path / "out"
    model.predict(images, output)
    earlier_files = read_files(output)
    (tmp_path / "broken.jpg").write_text("no image")
    video = write(tmp_path / "a.mkv")
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    sources = {"image": tmp_path / "broken.jpg", "video": video, "array": [np.zeros((9, 9), np.uint8), np.zeros(3)]}
    with pytest.raises(UserError) as raised:
        model.predict(sources[damage], output, overwrite=True)
    assert earlier_files.items() <= read_files(output).items()
    if damage == "video":
        assert isinstance(raised.value, Incomplete)
        assert len(rows(output / "incomplete-results/frames.csv")) == len(raised.value.results) > 0
    model.predict(images, output, overwrite=True)
    assert read_files(output).keys() == earlier_files.keys()


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_second_prediction_into_a_busy_directory_is_refused(overwrite, model, finished_run, images, tmp_path):
    def generate_frames():
        yield from np.zeros((2, 40, 40, 3), np.uint8)
        with pytest.raises(UserError, match=r"Another prediction is writing|already has"):
            experiments.load(finished_run).predict(images, tmp_path / "out", overwrite=overwrite)
        yield np.zeros((40, 40, 3), np.uint8)

    model.predict(generate_frames(), tmp_path / "out")
    assert [row["file"] for row in rows(tmp_path / "out/frames.csv")] == [""] * 3


def test_a_full_disk_leaves_whole_rows_and_a_message(model, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (9000, limits[1]))
    try:
        with pytest.raises(UserError, match=r"Cannot write to .*out: File too large"):
            model.predict(np.zeros((60, 40, 40, 3), np.uint8), tmp_path / "out", overlay=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    poses = rows(tmp_path / "out/poses.csv")
    assert 0 < len(poses) == len(rows(tmp_path / "out/frames.csv")) == len(read(tmp_path / "out/predictions.json"))
    assert (tmp_path / "out/poses.csv").read_text().endswith("\n")
    assert None not in poses[-1].values()
