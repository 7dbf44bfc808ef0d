"""Predicting and exporting, with a run of every family."""

import csv
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import av
import cv2
import numpy as np
import pandas
import pytest
import torch

import experiments
from benchmarks.footage import enliven, network_input, write_video
from benchmarks.time_budget import identity_switches
from datamodules.errors import UserError
from datamodules.skeletons import load_skeleton
from datamodules.synthetic.pens import render_clip
from experiments import evaluate, export, fit, predict
from experiments.inference import eight_bits, engines, stages
from experiments.inference.results import Incomplete
from experiments.runs.scoring import evaluate_run
from experiments.runs.trained import load_run
from tests.commands import ROOT, error_of, finish, json_of, needs_gpu, pig_flags, quick_flags, read, start, wait_until
from tests.test_video import write

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def rows(file):
    return list(csv.DictReader(file.read_text(encoding="utf-8").splitlines()))


def change_checkpoint(run, change):
    checkpoint = torch.load(run / "checkpoints/best.ckpt")
    change(checkpoint)
    torch.save(checkpoint, run / "checkpoints/best.ckpt")


def photos(folder):
    return sorted(folder.rglob("*.jpg"))


@pytest.fixture(scope="module")
def runs(finished_run, rendered, pens, tmp_path_factory):
    """`finder` is the YOLO run, changed so that it finds things. Tests must not change them."""
    home = tmp_path_factory.mktemp("runs")
    runs = {name: home / name for name in ("baseline", "yolo", "resnet18", "mlp")}
    short = ("--trainer.max_epochs=1", "--trainer.min_epoch_steps=12", "--model.backbone=resnet50")
    assert fit.main(quick_flags(rendered, runs["baseline"], "--config=baseline.yaml", *short)) == 0
    for name in ("yolo", "resnet18", "mlp"):
        flags = pig_flags(runs[name], f"--config=posture-{name}.yaml", f"--data.root={pens}")
        assert fit.main(flags) == 0
    module, finder = load_run(runs["yolo"], "cpu").module, shutil.copytree(runs["yolo"], home / "finder")
    examples = [network_input(cv2.imread(file, cv2.IMREAD_COLOR_RGB), 96) for file in photos(pens) + photos(rendered)]
    enliven(module.average, np.concatenate([own[:, :64, :64] for own in examples]), 1500)
    change_checkpoint(finder, lambda checkpoint: checkpoint.update(state_dict=module.state_dict()))
    return runs | {"prompts": finished_run, "finder": finder}


@pytest.fixture(scope="module")
def pen_video(tmp_path_factory):
    """20 seconds that no training saw, their labels as a COCO file, and each frame's pigs."""
    folder = tmp_path_factory.mktemp("猪舍")
    frames, truth = zip(*render_clip(100, np.random.default_rng(101), 1 / 5), strict=True)
    labels = {
        "images": [{"id": at + 1, "file_name": f"frame_{at:06}.PNG"} for at in range(100)],
        "categories": [{"id": 1, "name": "pig", "keypoints": load_skeleton("pig").keypoints}],
        "annotations": [pig | {"image_id": at + 1, "category_id": 1} for at, pigs in enumerate(truth) for pig in pigs],
    }
    (folder / "labels.json").write_text(json.dumps(labels))
    return write_video(folder / "圈.mp4", frames, (384, 256), 5), folder / "labels.json", truth


def assert_same_records(ours, theirs, tolerance=2e-3):
    def key(record):
        return record["image_id"], record.get("bbox") or record["keypoints"]

    assert len(ours) == len(theirs) > 0
    for own, other in zip(sorted(ours, key=key), sorted(theirs, key=key), strict=True):
        assert own.keys() - {"file_name"} == other.keys()
        assert {name: pytest.approx(own[name], abs=tolerance) for name in other} == other


@pytest.mark.parametrize("family", ["prompts", "baseline"])
def test_labelled_boxes_give_the_keypoints_that_fit_scored(family, runs, rendered, tmp_path, capsys):
    flags = ["--run", runs[family], "--input", rendered, "--boxes", rendered / "annotations/val.json", "--device=cpu"]
    summary = json_of(predict.main, [*flags, "--output", tmp_path], capsys)
    scored = read(runs[family] / "predictions.json")
    assert_same_records(read(tmp_path / "predictions.json"), scored)
    assert (summary["detections"], summary["boxes_from"], summary["tracks"]) == (len(scored), "file", None)
    assert (
        summary["frames"] == len(photos(tmp_path / "overlay")) == len(read(rendered / "annotations/val.json")["images"])
    )
    first, name = rows(tmp_path / "poses.csv")[0], summary["keypoints"][1]
    expected = read(tmp_path / "predictions.json")[0]["keypoints"][3:6]
    assert [float(first[f"{name}_{part}"]) for part in ("x", "y", "confidence")] == expected


@pytest.mark.parametrize("family", ["mlp", "resnet18"])
def test_classifiers_give_the_postures_that_fit_scored(family, runs, pens, tmp_path):
    experiments.load(runs[family]).predict(pens, tmp_path, pens / "annotations/postures.json", overlay=False)
    ours = {(own["image_id"], *own["bbox"]): own["category_id"] for own in read(tmp_path / "predictions.json")}
    scored = read(runs[family] / "predictions-test.json")
    assert [ours[own["image_id"], *own["bbox"]] for own in scored] == [own["category_id"] for own in scored]


def test_yolo_gives_what_it_is_scored_on_from_files_and_arrays_on_either_engine(runs, pens):

    scored, model = (
        evaluate_run(runs["finder"], None, "val", None, None),
        experiments.load(runs["finder"], device="cpu"),
    )
    file = scored.labels.photos[0].path
    expected = scored.predictions.select((scored.predictions.photo_index == 0) & (scored.predictions.scores >= 0.05))
    pixels = cv2.imread(file, cv2.IMREAD_COLOR_RGB)
    assert len(expected.scores)
    for source, engine in ((file, "auto"), (pixels, "auto"), (iter([pixels, pixels[:99], pixels]), "openvino")):
        found = model.predict(source, threshold=0.05, engine=engine)[-1]
        np.testing.assert_allclose(found.keypoints, expected.keypoints, atol=0.05)
        np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.05)


def test_a_box_file_that_may_not_count_frames_from_zero_is_never_taken_silently(runs, tmp_path):
    model, frames = experiments.load(runs["baseline"]), np.zeros((4, 32, 32, 3), np.uint8)

    def found(*numbers):
        records = [{"image_id": 7 + at, "file_name": f"{at:04}.png", "bbox": [1, 1, 20, 20]} for at in numbers]
        (tmp_path / "boxes.json").write_text(json.dumps(records))
        results = model.predict(frames, boxes=tmp_path / "boxes.json")
        return [poses.count for poses in results], any("no frame 0" in note for note in results.summary["notes"])

    assert found(0, 2) == ([1, 0, 1, 0], False)
    assert found(2, 3) == ([0, 0, 1, 1], True)
    with pytest.raises(UserError, match="count from 1"):
        found(1, 2, 3, 4)


def test_frame_indices_of_a_box_file_win_over_its_file_names(runs, tmp_path):
    labels = {
        "categories": [{"id": 1, "name": "pig"}],
        "images": [{"id": index, "file_name": f"img{8742 + 20 * index}.jpg", "frame_index": index} for index in (0, 2)],
        "annotations": [{"image_id": index, "category_id": 1, "bbox": [1, 1, 20, 20]} for index in (0, 2)],
    }
    (tmp_path / "boxes.json").write_text(json.dumps(labels))
    results = experiments.load(runs["baseline"]).predict(
        np.zeros((4, 32, 32, 3), np.uint8), boxes=tmp_path / "boxes.json"
    )
    assert [poses.count for poses in results] == [1, 0, 1, 0]


def test_a_detector_gives_its_boxes_and_postures_to_a_top_down_model(runs, pens, tmp_path):
    file = photos(pens)[0]
    (boxes,) = experiments.load(runs["finder"]).predict(file, tmp_path / "boxes")
    (chained,) = experiments.load(runs["baseline"], runs["finder"]).predict(file, tmp_path / "chained")
    (from_file,) = experiments.load(runs["baseline"]).predict(file, boxes=tmp_path / "boxes/predictions.json")
    assert chained.count
    assert set(map(tuple, chained.boxes)) <= set(map(tuple, boxes.boxes))
    np.testing.assert_allclose(chained.keypoints, from_file.keypoints, atol=1e-3)
    first = rows(tmp_path / "chained/poses.csv")[0]
    assert (first["boxes_from"], first["posture"]) == ("detector", boxes.classes[0])


def test_scores_from_detected_boxes_follow_the_detector(runs, capsys, monkeypatch):

    labelled = json_of(evaluate.main, ["--run", runs["prompts"]], capsys)
    assert json_of(evaluate.main, ["--run", runs["mlp"], "--detector", runs["finder"]], capsys)["missed"] > 0
    labels = evaluate_run(runs["prompts"], None, None, None, None).labels

    def perfect(_run, _engine, _score, frames):
        own = [(poses, labels.photo_index == poses.frame) for _, poses in frames]
        names = np.array([species.name for species in labels.species])[labels.species_index]
        return [p.holding(labels.boxes[at], np.ones(at.sum()), names[at], np.empty((at.sum(), 0, 3))) for p, at in own]

    monkeypatch.setattr(stages, "detect", perfect)
    monkeypatch.setattr("experiments.runs.scoring._with_classes", lambda given, _: given)
    detected = json_of(evaluate.main, ["--run", runs["prompts"], "--detector", runs["finder"]], capsys)
    assert (detected["boxes_from"], detected["spurious"]) == ("detector", 0)
    assert detected["AR"] == pytest.approx(labelled["AR"])
    assert detected["AP"] == pytest.approx(labelled["AP"])


def test_the_time_budget_of_an_unseen_pen_is_near_the_truth(pen_video, tmp_path):
    video, labels, truth = pen_video
    longer = ("--data.rendered_photos=400", "--trainer.min_epoch_steps=500", "--optim.lr=2e-3", "--data.batch_size=64")
    assert fit.main(pig_flags(tmp_path / "run", "--config=posture-mlp.yaml", *longer)) == 0
    results = experiments.load(tmp_path / "run").predict(video, tmp_path, labels, smooth=0.5)
    pen, *tracks = rows(tmp_path / "time-budget.csv")
    counts = Counter(pig["posture"] for pigs in truth for pig in pigs)
    for name in ("lying", "sitting", "standing"):
        assert float(pen[f"{name}_percent"]) == pytest.approx(100 * counts[name] / counts.total(), abs=5)
    assert (len(tracks), float(pen["unseen_percent"]), identity_switches(results, truth)) == (len(truth[0]), 0, 0)
    assert {"posture", "posture_smooth", "nose_x", "nose_x_smooth"} <= rows(tmp_path / "poses.csv")[0].keys()
    assert cv2.imread(tmp_path / "time-budget.png").size

    table = pandas.read_csv(tmp_path / "deeplabcut.csv", header=[0, 1, 2, 3], index_col=0)
    assert (table.columns.names, len(table)) == (["scorer", "individuals", "bodyparts", "coords"], 100)
    last = results[-1]
    assert (last.image_id, last.boxes[0].tolist()) == (100, truth[-1][0]["bbox"])
    assert table["faunapose", f"track_{last.tracks[2]}", "nose", "y"][99] == last.keypoints[2, 3, 1]


def test_the_overlay_has_the_inputs_times_and_only_keypoints_over_the_cutoff(runs, tmp_path):
    stamps = [0, 40, 50, 400, 420, 900]
    video, model = write(tmp_path / "odd.mp4", times=stamps, size=(97, 63)), experiments.load(runs["prompts"])
    model.predict(video, tmp_path / "out")
    with av.open(tmp_path / "out/overlay.mp4") as container:
        assert [(round(1000 * own.time), own.width) for own in container.decode()] == [(at, 98) for at in stamps]
    assert [float(row["time"]) for row in rows(tmp_path / "out/poses.csv")] == [at / 1000 for at in stamps]
    for cutoff, drawn in ((0, True), (1, False)):
        model.predict(np.zeros((80, 80), np.uint8), tmp_path / "out", cutoff=cutoff, overwrite=True)
        assert cv2.imread(tmp_path / "out/overlay/000000.jpg").any() == drawn
    assert not (tmp_path / "out/overlay.mp4").exists()


def test_no_animals_is_an_empty_result(runs, pen_video, tmp_path, capsys):
    flags = ["--run", runs["baseline"], "--detector", runs["yolo"], "--input", pen_video[0], "--output", tmp_path]
    summary = json_of(predict.main, [*flags, "--stride=7", "--smooth=1", "--threshold=0.9"], capsys)
    assert (summary["frames"], summary["detections"], summary["time_budget"]["unseen"]) == (15, 0, 100)
    assert (summary["time_budget"]["seconds"], summary["complete"]) == (20, True)
    assert rows(tmp_path / "poses.csv") == read(tmp_path / "predictions.json") == []
    assert [int(row["frame"]) for row in rows(tmp_path / "frames.csv")] == list(range(0, 100, 7))


def assert_whole_to(folder, count):
    assert [int(row["frame"]) for row in rows(folder / "poses.csv")] == list(range(count))
    assert [record["image_id"] for record in read(folder / "predictions.json")] == list(range(count))
    assert len((folder / "deeplabcut.csv").read_text().splitlines()) == 3 + count
    with av.open(folder / "overlay.mp4") as container:
        assert sum(1 for _ in container.decode()) == count
    assert not read(folder / "summary.json")["complete"]


def test_a_broken_video_leaves_readable_results(runs, tmp_path, capsys):
    video = write(tmp_path / "a.mkv")
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    error = error_of(predict.main, ["--run", runs["prompts"], "--input", video, "--output", tmp_path / "out"], capsys)
    count = read(tmp_path / "out/summary.json")["frames"]
    assert f"breaks at frame {count}," in error
    assert_whole_to(tmp_path / "out", count)


def test_ctrl_c_leaves_readable_results(runs, tmp_path):
    video, output = write(tmp_path / "a.mp4", 2000, codec="mjpeg"), tmp_path / "out"
    process = start("predict", "--run", runs["prompts"], "--input", video, "--output", output)
    wait_until(lambda: (output / "poses.csv").exists() and len(rows(output / "poses.csv")) > 5, process)
    process.send_signal(signal.SIGINT)
    code, _, error = finish(process)
    count = read(output / "summary.json")["frames"]
    assert (code, count < 2000, "Traceback" in error) == (130, True, False)
    assert f"Stopped after frame {count - 1}, {(count - 1) / 10:.2f} s" in error
    assert_whole_to(output, count)


def test_a_folder_goes_in_order_past_a_bad_image_and_names_stay_text(runs, rendered, tmp_path):
    for name in ("frame10.jpg", "frame2.jpg", "=1+1.jpg", "深/frame2.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(photos(rendered)[0], tmp_path / name)
    (tmp_path / "frame3.png").write_text("no image")
    for _ in range(2):
        with pytest.raises(Incomplete, match=r"frame3\.png") as caught:
            experiments.load(runs["prompts"]).predict(tmp_path, tmp_path / "out", overwrite=True)
    assert [poses.frame for poses in caught.value.results] == [0, 1, 3, 4]
    files = [row["file"] for row in rows(tmp_path / "out/poses.csv")]
    assert files == ["'=1+1.jpg", "frame2.jpg", "frame10.jpg", "深/frame2.jpg"]


def test_nothing_is_overwritten_unasked(runs, rendered, tmp_path):
    model, file, output = experiments.load(runs["prompts"]), photos(rendered)[0], tmp_path / "out"
    model.predict(file, output)
    (tmp_path / "summary.json").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    refusals = [
        ("--overwrite", (file, output), {}),
        ("no such file", (tmp_path / "typo.mp4", output), {"overwrite": True}),
        ("Give uint8", (np.zeros((9, 9, 3)), output), {"overwrite": True}),
        ("would be replaced", (output / "overlay", output), {"overwrite": True}),
        ("no earlier prediction", (file, tmp_path), {"overwrite": True}),
        ("a run's folder", (file, runs["prompts"]), {"overwrite": True}),
    ]
    for message, arguments, options in refusals:
        with pytest.raises(UserError, match=message):
            model.predict(*arguments, **options)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_mistakes_name_their_cure(runs, rendered, tmp_path, capsys):
    file = photos(rendered)[0]
    mistakes = {
        "--boxes": ["--run", runs["mlp"]],
        "no YOLO run": ["--run", runs["prompts"], "--detector", runs["baseline"]],
        "finds its own boxes": ["--run", runs["yolo"], "--boxes", rendered / "annotations/val.json"],
        "needs a sequence": ["--run", runs["yolo"], "--smooth=1"],
        "stride is 0": ["--run", runs["yolo"], "--stride=0"],
        "no device cuda:99": ["--run", runs["yolo"], "--device=cuda:99"],
        "export --int8": ["--run", runs["yolo"], "--engine=int8"],
        "not a finished run": ["--run", tmp_path],
    }
    for cure, flags in mistakes.items():
        assert cure in error_of(predict.main, [*flags, "--input", file, "--output", tmp_path / "out"], capsys)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("family", ["prompts", "baseline", "finder", "resnet18", "mlp"])
def test_onnx_runtime_agrees_with_pytorch_at_any_batch_size(family, runs, rendered, tmp_path, capsys):
    import onnxruntime

    flags = ["--run", runs[family], "--output", tmp_path / "model.onnx"]
    json_of(export.main, flags, capsys)
    assert "--overwrite" in error_of(export.main, flags, capsys)
    session, module = onnxruntime.InferenceSession(tmp_path / "model.onnx"), load_run(runs[family], "cpu").module
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata["classes"] == module.classes
    assert family == "resnet18" or metadata["skeleton"]["keypoints"] == list(module.skeleton.keypoints)
    side = metadata["preprocessing"].get("image_size", 8)
    for count in (1, 3, 8):
        size = (32 * count + 64, 96) if family == "finder" else (side, side)
        inputs = np.stack([cv2.resize(cv2.imread(file), size) for file in photos(rendered)[:count]])
        inputs = (inputs[:, 0, :6] / 255).astype(np.float32) if family == "mlp" else inputs
        given = torch.from_numpy(inputs)
        expected = module.average(given.permute(0, 3, 1, 2) / 255)[0] if family == "finder" else module(given)
        (found,) = session.run(None, {session.get_inputs()[0].name: inputs})
        np.testing.assert_allclose(found, expected, atol=0.1 if expected.ndim == 3 else 1e-4)


def test_8_bits_are_kept_only_if_they_cost_little(runs, rendered, tmp_path, capsys, monkeypatch):
    run = shutil.copytree(runs["baseline"], tmp_path / "run")
    monkeypatch.setattr(eight_bits, "MAX_COST", -100)
    assert "not kept" in error_of(export.main, ["--run", run, "--int8"], capsys)
    assert not (run / "checkpoints/int8.onnx").exists()
    monkeypatch.setattr(eight_bits, "MAX_COST", 100)
    scores = json_of(export.main, ["--run", run, "--int8"], capsys)["AP"]
    assert scores["fp32"] == pytest.approx(read(run / "result.json")["metrics"]["val"]["AP"], abs=0.01)
    frames, model = [cv2.imread(file) for file in photos(rendered)[:5]], experiments.load(run, device="cpu")
    short, long = model.predict(frames), model.predict(30 * frames)
    assert (short.summary["engine"], long.summary["engine"]) == ("torch", "int8")
    differences = np.abs([ours.keypoints - theirs.keypoints for ours, theirs in zip(short, long[:5], strict=True)])
    assert 0 < np.median(differences[..., :2]) < 2
    other = shutil.copytree(runs["yolo"], tmp_path / "other")
    shutil.copy(run / "checkpoints/int8.onnx", other / "checkpoints")
    with pytest.raises(UserError, match="not of this run's checkpoint"):
        experiments.load(other, device="cpu").predict(frames, engine="int8")


def test_a_network_whose_onnx_form_is_wrong_stays_in_pytorch(runs, monkeypatch):
    model, frames = experiments.load(runs["baseline"], device="cpu"), [np.zeros((8, 8), np.uint8)]
    monkeypatch.setattr(engines.OpenVino, "__call__", lambda _self, _inputs: [torch.zeros(1, 17, 3) - 9])
    assert model.predict(iter(frames)).summary["engine"] == "torch"
    with pytest.raises(UserError, match="other results"):
        model.predict(frames, engine="openvino")


def test_openvino_is_imported_without_its_reporting():
    script = "import sys, experiments.inference.engines as e; e._openvino(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stdout.split()
    assert "openvino" in modules
    assert not [name for name in modules if "openvino" in name and "telemetry" in name]


@pytest.mark.parametrize("family", ["prompts", "baseline", "finder"])
def test_a_moved_run_needs_no_data_and_no_network(family, runs, rendered, pens, tmp_path, monkeypatch):
    pixels = cv2.imread(photos(pens)[0], cv2.IMREAD_COLOR_RGB)
    (expected,) = experiments.load(runs[family]).predict(pixels)
    moved = shutil.copytree(runs[family], tmp_path / "ailleurs é")
    text = (moved / "config.yaml").read_text().replace(str(rendered), "/gone").replace(str(pens), "/gone")
    (moved / "config.yaml").write_text(text.replace("weights: none", "weights: /gone/weights.pt"))
    change_checkpoint(moved, lambda checkpoint: checkpoint["plan"]["settings"].update(weights="/gone/weights.pt"))
    monkeypatch.setattr(socket, "socket", None)
    np.testing.assert_equal(experiments.load(moved).predict(pixels)[0].keypoints, expected.keypoints)


class Payload:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)


def test_a_strangers_run_cannot_execute_code(runs, tmp_path, monkeypatch):
    mark = tmp_path / "ran"
    code = f"__import__('pathlib').Path({str(mark)!r}).touch()"

    def config(text):
        return lambda run: (run / "config.yaml").write_text(text)

    def plan(part, **values):
        return lambda run: change_checkpoint(run, lambda checkpoint: part(checkpoint["plan"]).update(values))

    attacks = [
        ("mlp", lambda run: change_checkpoint(run, lambda checkpoint: checkpoint.update(extra=Payload(mark)))),
        ("mlp", config(json.dumps({"model": {"class_path": "builtins.eval", "init_args": {"source": code}}}))),
        ("mlp", config(json.dumps({"trainer": {"callbacks": [{"class_path": "subprocess.Popen"}]}}))),
        ("mlp", config(f"seed: !!python/object/apply:builtins.eval [{json.dumps(code)}]")),
        ("yolo", plan(lambda own: own["settings"], yolo=f"n/../../../../../../../../../..{tmp_path}/yolov8n-pose")),
        ("baseline", plan(lambda own: own["settings"], backbone=f"local-dir:{tmp_path}")),
        ("prompts", plan(lambda own: own["architecture"]["text_cfg"], hf_model_name=str(tmp_path))),
        ("prompts", plan(lambda own: own["architecture"]["vision_cfg"], timm_model_name=f"local-dir:{tmp_path}")),
    ]
    # ultralytics evaluates this key, and looks for its layouts in the working folder.
    for name in ("yolov8n-pose.yaml", "yolov8-pose.yaml"):
        (tmp_path / name).write_text(json.dumps({"activation": code}))
    monkeypatch.chdir(tmp_path)
    for number, (family, attack) in enumerate(attacks):
        attack(run := shutil.copytree(runs[family], tmp_path / str(number)))
        with pytest.raises(
            UserError, match=r"more than weights|unknown setting|not valid YAML|It takes|open_clip's own|causal"
        ):
            experiments.load(run)
    experiments.load(runs["yolo"])
    assert not mark.exists()


@needs_gpu
@pytest.mark.parametrize("family", ["prompts", "baseline", "resnet18"])
def test_a_gpu_predicts_as_the_cpu_does(family, runs, pens):
    on_cpu, on_gpu = (
        experiments.load(runs[family], runs["finder"], own).predict(photos(pens)[0])[0] for own in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu.boxes[0], on_cpu.boxes[0], atol=1)
    assert np.median(np.abs(on_gpu.keypoints[0] - on_cpu.keypoints[0])) < 0.5
