"""Training on labels as users have them."""

import csv

import numpy as np
import pytest
import torch
import yaml

from datamodules.crops import ScoringCrops
from datamodules.dataset import training_data
from datamodules.geometry import to_photo
from datamodules.settings import DataSettings
from experiments import dataset, evaluate, fit, sweep
from tests import exports
from tests.commands import (
    FEW_STEPS,
    error_of,
    in_this_process,
    json_of,
    pig_flags,
    read,
    records,
    sweep_flags,
    write_sweep,
)

BASELINE = ("--config=baseline.yaml", "--model.backbone=shufflenet_v2")


@pytest.mark.parametrize(
    ("name", "counts", "boxes_from"),
    [
        ("horses-yolo", ("yolo", 36, 36, 425), "labels"),
        ("mouse-deeplabcut", ("deeplabcut", 90, 90, 1396), "whole frame"),
    ],
)
def test_real_exports_check_preview_and_train(name, counts, boxes_from, real_data, tmp_path, capsys):
    flags = [real_data / name, "--preview", tmp_path / "sheet.png", "--to-coco", tmp_path / "coco.json"]
    report = json_of(dataset.main, flags, capsys)
    assert tuple(report[key] for key in ("format", "images", "instances", "labelled_keypoints")) == counts
    result = json_of(fit.main, sweep_flags(real_data / name, tmp_path / "run", *BASELINE), capsys)
    assert (result["data"]["boxes_from"], report["pairs"]) == (boxes_from, [])
    if len(report["splits"]) > 1:
        flags = ["--annotations", tmp_path / "coco.json", "--predictions", tmp_path / "run/predictions.json"]
        assert json_of(evaluate.main, flags, capsys)["per_keypoint"] == result["metrics"]["val"]["per_keypoint"]


def test_a_lone_animal_without_a_box_is_seen_in_its_whole_frame_whatever_its_labels(tmp_path):
    crops = []
    for shrink in (1, 0.5):
        made = exports.frames()
        for frame in made:
            frame.points *= shrink
        exports.lightning_pose(tmp_path / str(shrink), made)
        settings = DataSettings(root=str(tmp_path / str(shrink)), image_size=64)
        crops.append(ScoringCrops(training_data(settings).split("train"), settings))
    plain, shrunk = crops
    assert torch.equal(plain[0].inputs, shrunk[0].inputs)
    assert shrunk.labels.areas == pytest.approx(plain.labels.areas / 4)
    corners, size = to_photo(np.array([[0, 0], [63, 63]]), plain.matrices[0]), plain.labels.photos[0].size
    assert corners[:, np.argmax(size)] == pytest.approx([0, max(size) - 1])


def test_a_table_says_that_the_labels_gave_the_boxes(tmp_path):
    exports.deeplabcut(tmp_path / "mice", exports.frames(most=3))
    with in_this_process():
        assert (
            sweep.main([str(write_sweep(tmp_path, {"seed": {"value": 0}})), *sweep_flags(tmp_path / "mice", tmp_path)])
            == 0
        )
    assert "boxes are made from the labelled keypoints" in (tmp_path / "tables/mine.md").read_text()


def test_prompts_for_unnamed_keypoints_come_from_a_filled_in_template(tmp_path, capsys):
    root, run = tmp_path / "mice", tmp_path / "run"
    exports.yolo(root, exports.frames())
    content = yaml.safe_load((root / "data.yaml").read_text()) | {"kpt_names": None, "flip_idx": [0, 1, 2, 3]}
    (root / "data.yaml").write_text(yaml.safe_dump(content))
    flags, template = sweep_flags(root, run, "--config=clamp.yaml"), run / "skeleton-4-keypoints.yaml"
    assert f"Fill in their words in {template}" in error_of(fit.main, flags, capsys)
    text = template.read_text()
    for words in ("snout", "left ear", "right ear", "tail {tip}"):
        assert "needs the keypoints' names" in error_of(fit.main, [*flags, "--data.skeleton", template], capsys)
        template.write_text(text := text.replace("''", f"'{words}'", 1))
    result = json_of(fit.main, [*flags, "--data.skeleton", template], capsys)
    assert (result["prompts"], result["skeleton"]["pairs"]) == (
        ["snout", "left ear", "right ear", "tail {tip}"],
        [[1, 2]],
    )
    assert json_of(evaluate.main, ["--run", run], capsys)["AP"] == result["metrics"]["val"]["AP"]


def test_names_from_the_labels_stay_text(edit_pens, tmp_path, capsys):
    names = ["=1+1", "<script>$\\x$ & 5%", "../../up"]

    def rename(content):
        for category, name in zip(content["categories"], names, strict=True):
            category.update(name=name, keypoints=[*names, "@a", "b_{c}", "#d"])

    root, output = edit_pens(rename), tmp_path / "deep/out"
    with in_this_process():
        assert sweep.main(["pig-posture", "pig-keypoints", *pig_flags(output, "--data.root", root, *FEW_STEPS)]) == 0
    json_of(dataset.main, [root, "--preview", output / "preview.png"], capsys)
    page = (output / "report.html").read_text()
    assert ("<script>" in page, "&lt;script&gt;" in page) == (False, True)
    for table in ("pig-keypoints", "pig-posture", "pig-posture-data"):
        assert (
            r"\textless{}script\textgreater{}\$\textbackslash{}x\$ \& 5\%"
            in (output / f"tables/{table}.tex").read_text()
        )
        cells = [cell for row in csv.reader((output / f"tables/{table}.csv").read_text().splitlines()) for cell in row]
        assert not [cell for cell in cells if cell.startswith(tuple("=+@"))]
    assert "'=1+1" in records(output, "pig-posture-data")[0]
    assert not [path for path in tmp_path.rglob("*") if "up" in path.name or "script" in path.name]
    assert read(next(output.glob("runs/*/result.json")))["data"]["classes"]["train"].keys() == set(names)
