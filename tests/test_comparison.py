import shutil

import numpy as np
import pytest
from PIL import Image

from experiments import evaluate, report, sweep
from experiments.files import write_json
from experiments.runs.examples_file import read_examples
from experiments.runs.folder import RunFolder
from lightning_modules.backbones import SHIPPED
from tests.commands import error_of, in_this_process, json_of, read, records, sweep_flags, write_sweep

ROWS = [*(backbone.title for backbone in SHIPPED.values()), "CLAMP", "Dynamic prompts"]


@pytest.fixture(scope="module")
def compared(rendered, tmp_path_factory):
    output = tmp_path_factory.mktemp("compared")
    with in_this_process():
        assert sweep.main(["baselines", *sweep_flags(rendered, output)]) == 0
    return output


@pytest.fixture
def copied(compared, tmp_path):
    return shutil.copytree(compared, tmp_path / "out", ignore=shutil.ignore_patterns("*.ckpt"))


def folders(output):
    rows = read(output / "sweeps/baselines.json")["rows"]
    return {row["name"]: RunFolder.within(output, row["runs"][0]) for row in rows}


def grid_height(output):
    with Image.open(output / "tables/baselines-grid.png") as image:
        return image.height


def test_every_cell_runs_and_the_table_says_what_it_used(compared):
    rows = records(compared, "baselines")
    assert [(row["row"], row["status"], row["pretraining"]) for row in rows] == [(n, "finished", "none") for n in ROWS]
    assert len({row["parameters"] for row in rows}) == 15
    table = (compared / "tables/baselines.md").read_text()
    assert "| Row | Pretraining | Params (M) | GFLOPs | Crops/s | Training | AP |" in table
    assert "| Lite-HRNet-18 | none | 1.13 |" in table
    assert "Published" not in table
    assert "on the same photos, above the labels" in (compared / "report.html").read_text()


@pytest.mark.parametrize("name", ["HRNet-w32", "CPM", "ViTPose-S"])
def test_a_baselines_checkpoint_gives_its_scores(name, compared, capsys):
    folder = folders(compared)[name]
    scores = json_of(evaluate.main, ["--run", folder.path], capsys)
    assert folder.read_result()["metrics"]["val"].items() <= scores.items()


def test_all_runs_keep_the_same_crops_with_their_own_predictions(compared, rendered):
    first, last = (read_examples(folders(compared)[name].examples("val")) for name in (ROWS[0], ROWS[-1]))
    assert np.array_equal(first.strip, last.strip)
    assert not np.array_equal(first.predicted, last.predicted)
    photo = int(last.captions[0].split()[-1])
    predictions = read(folders(compared)[ROWS[-1]].predictions("val"))
    labels = read(rendered / "annotations/val.json")["annotations"]

    def in_crop(record, box):
        points, box = np.reshape(record["keypoints"], (-1, 3))[:, :2], np.array(box)
        return (points - box[:2] - box[2:] / 2) / (1.2 * box[2:].max()) * 299 + 149.5

    boxes = [animal["bbox"] for animal in labels if animal["image_id"] == photo]
    for stored, source in ((last.predicted[0], predictions), (last.keypoints[0], labels)):
        candidates = [in_crop(record, box) for record in source for box in boxes if record["image_id"] == photo]
        assert any(np.allclose(points[last.labelled[0]], stored[last.labelled[0]]) for points in candidates)


def test_the_grid_has_the_chosen_rows_that_finished(copied, capsys):
    five_rows = grid_height(copied)
    folders(copied)["HRNet-w32"].result.unlink()
    assert report.main([str(copied)]) == 0
    assert "The grid lacks HRNet-w32" in (copied / "tables/baselines.md").read_text()
    assert grid_height(copied) / five_rows == pytest.approx(4 / 5, abs=0.03)
    assert report.main([str(copied), "--grid", "CPM"]) == 0
    assert grid_height(copied) / five_rows == pytest.approx(2 / 5, abs=0.05)
    assert "Did you mean CLAMP" in error_of(report.main, [copied, "--grid", "CLAMPS"], capsys)
    assert "the grid's row a is none" in error_of(sweep.main, [write_sweep(copied, {"grid": {"value": "a"}})], capsys)


@pytest.mark.parametrize(
    ("skeleton", "photos", "figures"),
    [("ap10k", 8012, ["70.5", "60.2", "74.2"]), ("animal_pose", 3608, ["69.6", "", "74.5"])],
)
def test_each_benchmark_gets_its_published_figures(skeleton, photos, figures, copied):
    for file in copied.glob("runs/*/result.json"):
        result = read(file)
        result["skeleton"]["name"], result["scale"], result["data"]["synthetic"] = skeleton, "paper", False
        result["data"]["photos"]["train"] = photos - result["data"]["photos"]["val"]
        write_json(file, result)
    assert report.main([str(copied)]) == 0
    found = {row["row"]: row["published_AP"] for row in records(copied, "baselines")}
    assert [found[name] for name in (ROWS[0], "CPM", ROWS[-1])] == figures
    assert sum(map(bool, found.values())) == {"ap10k": 15, "animal_pose": 11}[skeleton]
    assert f"| {figures[0]} (pretraining: ImageNet) |" in (copied / "tables/baselines.md").read_text()
