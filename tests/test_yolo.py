import copy
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torchvision.ops import nms

from benchmarks.footage import enliven
from datamodules.dataset import training_data
from datamodules.errors import UserError
from datamodules.frames import FrameBatch
from datamodules.sampling import Draw
from datamodules.settings import DataSettings
from experiments import evaluate, fit
from lightning_modules import yolo_weights
from lightning_modules.networks.ultralytics_parts import PoseModel, get_cfg
from lightning_modules.networks.yolo import build_yolo
from lightning_modules.networks.yolo_reading import Candidates, Trunk, read_out
from lightning_modules.optimization import update_steps
from lightning_modules.settings import ModelSettings, OptimSettings
from lightning_modules.yolo import YoloModule
from tests.commands import ROOT, error_of, finish, json_of, on_each_device, pig_flags, read, start
from tests.test_resume import dying_in_write


@pytest.fixture(scope="module")
def dataset(pens):
    return training_data(DataSettings(root=str(pens)))


def build(dataset, size="n", weights="none"):
    settings = ModelSettings(family="yolo", task="both", yolo=size, weights=str(weights))
    return YoloModule.untrained(settings, OptimSettings(), dataset, 128, 0)


def batch_for(module, dataset):
    train = module.datamodule(dataset, DataSettings(image_size=128), 0, 1, 10).train
    return train.collate([train[Draw(position, position)] for position in range(3)])


@pytest.mark.parametrize(("size", "file"), [("n", "yolov8n-pose.yaml"), ("n-p6", "yolov8n-pose-p6.yaml")])
def test_the_loss_and_its_gradients_are_ultralytics_own(dataset, size, file):
    module = build(dataset, size)
    theirs = PoseModel(file, nc=3, data_kpt_shape=(6, 3), verbose=False)
    theirs.args, theirs.kpt_oks_sigmas = get_cfg(), list(dataset.skeleton.sigmas)
    theirs.load_state_dict(module.network.state_dict())
    batch = batch_for(module, dataset)
    given = {"batch_idx": batch.frames, "cls": batch.classes, "bboxes": batch.boxes, "keypoints": batch.keypoints}
    expected = theirs(copy.deepcopy(given) | {"img": batch.images.permute(0, 3, 1, 2) / 255})[0].sum()
    ours = module.losses(batch)["loss"]
    torch.testing.assert_close(ours, expected, rtol=1e-5, atol=0)
    (ours + expected).backward()
    gradients = [next(network.parameters()).grad for network in (module.network, theirs)]
    assert (gradients[0] - gradients[1]).norm() < 1e-2 * gradients[1].norm()


def test_pigs_without_keypoints_train_boxes_and_classes_and_an_empty_frame_trains_the_background(dataset):
    module = build(dataset)
    batch = batch_for(module, dataset)
    full, bare = module.losses(batch), module.losses(batch._replace(keypoints=torch.zeros_like(batch.keypoints)))
    assert (bare["box_loss"], bare["cls_loss"], bare["pose_loss"]) == (full["box_loss"], full["cls_loss"], 0)
    empty = module.losses(FrameBatch(batch.images, *(part[:0] for part in batch[1:])))
    assert empty["box_loss"] == 0 < empty["cls_loss"]
    empty["loss"].backward()
    # DDP needs a gradient for every weight on every device.
    assert all(p.grad is not None and p.grad.isfinite().all() for p in module.parameters() if p.requires_grad)


@pytest.mark.parametrize(("size", "keypoints", "candidates"), [("n", 6, 12), ("n-p6", 0, 12), ("n", 6, 900)])
@torch.no_grad()
def test_reading_out_only_the_likely_cells_equals_ultralytics_whole_head(size, keypoints, candidates):
    torch.manual_seed(0)
    network, images = build_yolo(size, 3, keypoints), torch.randint(256, (3, 128, 192, 3), dtype=torch.uint8)
    enliven(network, images.numpy(), candidates)
    found = read_out(network.model[-1], Trunk(network)(images), 0.5, 0.099)
    assert sum(map(len, found)) > 5
    for ours, theirs in zip(found, Candidates(network)(images).transpose(1, 2), strict=True):
        scores, kinds = theirs[:, 4:7].max(dim=1)
        rows = torch.cat([theirs[:, :4], scores[:, None], kinds[:, None], theirs[:, 7:]], dim=1)[scores >= 0.099]
        # One pig gets one posture: suppression does not look at the class.
        torch.testing.assert_close(ours, rows[nms(rows[:, :4], rows[:, 4], 0.5)], atol=2e-3, rtol=0)


@torch.no_grad()
def test_the_number_of_detections_is_limited_only_for_weak_ones():
    torch.manual_seed(0)
    network, images = build_yolo("n", 1, 2), torch.randint(256, (1, 320, 320, 3), dtype=torch.uint8)
    enliven(network, images.numpy(), 900)
    outputs = Trunk(network)(images)
    (detections,) = read_out(network.model[-1], outputs, 1.0, 1e-9)
    confident_count = int((outputs[0] >= 0.1).sum())
    assert confident_count == pytest.approx(900, abs=1)
    assert (int((detections[:, 4] >= 0.1).sum()), len(detections)) == (confident_count, confident_count + 300)


def test_gradients_add_up_to_64_frames_after_the_warm_up_and_never_across_epochs():
    steps = list(update_steps(100, 10, 16, replace(OptimSettings(), warmup_steps=6)))
    assert (steps[0], [step for step in steps if 20 <= step < 30]) == (0, [23, 27, 29])


def save_as_ultralytics(file, size):
    network = build_yolo(size, 1, 17)
    torch.save({"model": copy.deepcopy(network).half(), "ema": None, "train_args": {}}, file)
    return network


def test_coco_weights_load_with_the_head_adapted(dataset, tmp_path):
    given = save_as_ultralytics(tmp_path / "coco.pt", "n").state_dict()
    module = build(dataset, weights=tmp_path / "coco.pt")
    for own in (module.network.state_dict(), module.average.state_dict()):
        for name in ("model.0.conv.weight", "model.21.cv2.conv.weight", "model.22.cv2.0.2.weight"):
            assert own[name].equal(given[name].half().float())
        assert (len(own["model.22.cv4.0.2.bias"]), len(own["model.22.cv3.0.2.bias"])) == (6 * 3, 3)


class Trap:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def test_wrong_weights_are_an_error_and_never_run(tmp_path, capsys):
    save_as_ultralytics(tmp_path / "p6.pt", "n-p6")
    torch.save({"model": Trap(tmp_path / "ran")}, tmp_path / "trap.pt")
    (tmp_path / "text.pt").write_text("<html>")
    cases = {"p6.pt": "another architecture", "trap.pt": "not a YOLO model", "text.pt": "damaged", "no.pt": "neither"}
    for name, message in cases.items():
        flags = pig_flags(tmp_path / "run", "--config=pig-keypoints.yaml", "--model.weights", tmp_path / name)
        assert message in error_of(fit.main, flags, capsys)
    assert not {"ran", "run"} & {file.name for file in tmp_path.iterdir()}


def test_weights_by_name_are_downloaded_once(tmp_path, monkeypatch):
    monkeypatch.setenv("FAUNAPOSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(yolo_weights, "RELEASE", tmp_path.as_uri())
    with pytest.raises(UserError, match=r"yolov8x-pose-p6.pt could not be downloaded.*--model.weights FILE"):
        yolo_weights.weights_file("x-p6", "coco")
    save_as_ultralytics(tmp_path / "yolov8n-pose.pt", "n")
    file = yolo_weights.weights_file("n", "coco")
    (tmp_path / "yolov8n-pose.pt").unlink()
    assert yolo_weights.weights_file("n", "yolov8n-pose.pt") == file


PROBE = """
import os, sys, cv2, torch, PIL.Image, torchvision
state = lambda: (torch.get_num_threads(), cv2.getNumThreads(), torch.save, PIL.Image.open, dict(os.environ))
before = state()
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname") or (
        event == "subprocess.Popen" and "install" in str(arguments[1])
    ):
        print(event, arguments, flush=True)
        os._exit(1)
sys.addaudithook(refuse)
from lightning_modules.networks.yolo import build_yolo
from lightning_modules.networks.yolo_reading import Candidates, Trunk, read_out
from benchmarks.footage import enliven
from torchvision.ops import nms
build_yolo("n", 1, 6).eval()(torch.zeros(1, 3, 64, 64))
assert state() == before
"""


def test_ultralytics_leaves_the_process_and_the_network_alone(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    environment |= {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", PROBE], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert not list(tmp_path.rglob("Ultralytics"))


@on_each_device
def test_the_model_learns_pigs_postures_and_keypoints(device, pens, tmp_path, capsys):
    settings = ["--data.image_size=128", "--data.batch_size=4", "--trainer.min_epoch_steps=350", "--data.zoom=0"]
    flags = pig_flags(tmp_path, "--config=posture-yolo.yaml", "--data.root", pens, "--data.shift=0.02", *settings)
    result = json_of(fit.main, [*flags, "--trainer.accelerator", device], capsys)
    fitted = json_of(evaluate.main, ["--run", tmp_path, "--split", "train"], capsys)
    assert fitted["mean_recall"] > 70
    assert fitted["PCK"] > 70 > 3 * result["mean_pose"]["test"]["PCK"]
    assert result["metrics"]["test"]["missed"] < 0.5 * result["metrics"]["test"]["count"]


def sparse(content):
    """Every other frame has no pig, and every third pig no keypoints."""
    content["annotations"] = [pig for pig in content["annotations"] if pig["image_id"] % 2]
    for pig in content["annotations"][::3]:
        del pig["keypoints"]


def accumulating(root, output, *more):
    recipe = ["--optim.optimizer=sgd", "--optim.accumulate_to=4", "--data.mosaic=0.5", "--data.color=1"]
    short = ["--data.batch_size=2", "--trainer.max_epochs=3", "--trainer.check_val_every_n_epoch=1"]
    return pig_flags(output, "--config=posture-yolo.yaml", "--data.root", root, *recipe, *short, *more)


def test_a_run_resumes_exactly(edit_pens, tmp_path, monkeypatch):
    root = edit_pens(sparse)
    assert fit.main(accumulating(root, tmp_path / "a")) == 0
    with dying_in_write(monkeypatch, "metrics.csv", 2):
        fit.main(accumulating(root, tmp_path / "b"))
    assert fit.main(accumulating(root, tmp_path / "b")) == 0
    weights = [torch.load(tmp_path / run / "checkpoints/best.ckpt", weights_only=True)["state_dict"] for run in "ab"]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_two_processes_train_on_sparse_frames(edit_pens, tmp_path):
    code, _, err = finish(start("fit", *accumulating(edit_pens(sparse), tmp_path / "run", "--trainer.devices=2")))
    assert (code, "Warning" in err) == (0, False), err
    assert read(tmp_path / "run/result.json")["processes"] == 2


def test_detections_come_back_in_the_photos_pixels(dataset):
    module, labels = build(dataset), dataset.split("val").of_photos([0])
    samples = module.samples(labels, DataSettings(image_size=96))
    # A quarter of the size: pixel 9 of the small frame is the middle of pixels 36 to 39.
    row = np.array([[9, 4, 19, 24, 0.5, 2, *[9, 4, 0.75] * 6]])
    found = module.assemble(samples, [(np.array([0]), [row])])
    assert (found.boxes.tolist(), found.keypoints[0, 0].tolist()) == ([[37.5, 17.5, 40, 80]], [37.5, 17.5, 0.75])
    assert labels.species[found.species_index[0]].name == "standing"
