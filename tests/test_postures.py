import math
from unittest import mock

import pytest
import torch

from datamodules import postures
from datamodules.dataset import training_data
from datamodules.postures import BoxPixels, PostureBatch
from datamodules.settings import DataSettings
from experiments import evaluate, fit
from experiments.runs.folder import RunFolder
from lightning_modules.networks.classifiers import KeypointMLP
from lightning_modules.posture import PostureModule, PosturePlan
from lightning_modules.settings import ModelSettings, OptimSettings
from tests.commands import error_of, json_of, on_each_device, pig_flags, read
from tests.test_resume import dying_in_write


@on_each_device
@pytest.mark.parametrize(("config", "steps"), [("posture-mlp.yaml", 400), ("posture-resnet18.yaml", 300)])
def test_a_classifier_learns_and_evaluate_gives_its_held_out_scores(config, steps, device, tmp_path, capsys):
    more = ["--data.rendered_photos=144", "--data.image_size=32", "--data.batch_size=32"]
    flags = pig_flags(tmp_path, "--config", config, "--trainer.min_epoch_steps", steps, "--trainer.accelerator", device)
    result = json_of(fit.main, [*flags, *more], capsys)
    scores, trivial = result["metrics"]["test"], result["commonest_class"]["test"]
    assert scores["accuracy"] > trivial["accuracy"] + 10
    assert scores["mean_recall"] > trivial["mean_recall"] + 20
    assert scores.items() <= json_of(evaluate.main, ["--run", tmp_path], capsys).items()


def test_balanced_classes_weigh_the_same_in_the_loss(pens):
    dataset = training_data(DataSettings(root=str(pens), fold=0))
    settings = ModelSettings(family="mlp", task="posture", weights="none", balance_classes=True)
    module = PostureModule.untrained(settings, OptimSettings(), dataset, 32, 0)
    torch.nn.init.zeros_(module.network.layers[-1].weight)
    bias = torch.nn.init.zeros_(module.network.layers[-1].bias)
    classes = torch.from_numpy(dataset.split("train").class_index(dataset.classes))
    assert classes.bincount().max() > 2 * classes.bincount().min()
    loss = module.training_step(PostureBatch(torch.zeros(len(classes), 6, 3), classes))["loss"]
    loss.backward()
    # A network that knows nothing is pulled towards no class.
    assert [loss.item(), *bias.grad.tolist()] == pytest.approx([math.log(3), 0, 0, 0], abs=1e-5)


def test_with_the_turn_test_a_turned_or_mirrored_crop_gets_the_same_answer():
    crops = torch.randint(256, (2, 32, 32, 3), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
    for turn_test in (True, False):
        settings = ModelSettings(family="resnet18", task="posture", weights="none", turn_test=turn_test)
        module = PostureModule(PosturePlan(settings, None, ["lying", "standing"]), OptimSettings()).eval()
        for other in (crops.rot90(1, (1, 2)), crops.flip(1)):
            assert torch.allclose(module(other), module(crops), atol=1e-6) == turn_test


def test_a_frame_is_decoded_once_and_a_full_memo_gives_the_same_crops(pens):
    settings = DataSettings(root=str(pens), fold=0, image_size=32)
    labels = training_data(settings).split("val")
    kept, full = BoxPixels(labels, settings), BoxPixels(labels, settings)
    full.memo.room = 0
    with mock.patch.object(postures, "read_photo", wraps=postures.read_photo) as decode:
        crops = list(map(kept, labels.boxed.tolist()))
    assert decode.call_count == len(labels.photos) < len(crops)
    assert all(map(torch.equal, crops, map(full, labels.boxed.tolist())))


def test_the_mlp_standardises_labelled_keypoints_and_flags_the_others():
    coordinates = torch.tensor([[[1.0, 5, 1]], [[3, 5, 1]], [[0, 0, 0]]])
    network = KeypointMLP(1, 2, flags=True)
    network.standardise_on(coordinates)
    assert network.features(coordinates).tolist() == [[-1, 0, 1], [1, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize(("name", "nth"), [("metrics.csv", 13), ("result.json", 1)])
def test_plateau_and_stopping_survive_a_resume(tmp_path, monkeypatch, name, nth):
    more = ["--config=posture-mlp.yaml", "--optim.schedule=plateau", "--optim.lr=1e-7", "--trainer.max_epochs=40"]
    more += ["--trainer.patience=14", "--trainer.check_val_every_n_epoch=1"]
    assert fit.main(pig_flags(tmp_path / "a", *more)) == 0
    with dying_in_write(monkeypatch, name, nth):
        fit.main(pig_flags(tmp_path / "b", *more))
    assert fit.main(pig_flags(tmp_path / "b", *more)) == 0
    for run in "ab":
        rates = [row["lr"] for row in RunFolder(tmp_path / run).read_metrics()]
        assert rates == pytest.approx([1e-7] * 11 + [1e-8] * 4)
    assert read(tmp_path / "a/result.json")["steps"] == read(tmp_path / "b/result.json")["steps"]


def test_classes_go_by_name_on_other_data(pig_swept, pens, edit_pens, capsys):
    run = next(file.parent for file in pig_swept.glob("runs/*/result.json") if read(file)["family"] == "mlp")

    def scores(root):
        return json_of(evaluate.main, ["--run", run, "--data.root", root, "--split", "test"], capsys)["confusion"]

    assert scores(edit_pens(lambda content: content["categories"].reverse(), "reversed")).keys() == scores(pens).keys()
    renamed = edit_pens(lambda content: [kind.update(name=kind["name"] + "!") for kind in content["categories"]])
    assert "are not the model's" in error_of(evaluate.main, ["--run", run, "--data.root", renamed], capsys)


def test_a_keypoint_model_takes_postures_for_its_one_class(pig_swept, pens, capsys):
    run = next(file.parent for file in pig_swept.glob("runs/*/result.json") if not read(file)["commonest_class"])
    scores = json_of(evaluate.main, ["--run", run, "--data.root", pens], capsys)
    assert (list(scores["per_species"]), "accuracy" in scores) == (["pig"], False)


def test_data_that_does_not_suit_the_model(real_data, tmp_path, capsys):
    cases = [
        ("posture-mlp.yaml", "pig-postures", "has no keypoints"),
        ("pig-keypoints.yaml", "pig-postures", "has no keypoints"),
        ("ablation.yaml", "pig-postures", "has no keypoints"),
        ("posture-resnet18.yaml", "sheep", "only one category"),
    ]
    for config, name, message in cases:
        flags = pig_flags(tmp_path / "run", "--config", config, "--data.root", real_data / name)
        assert message in error_of(fit.main, flags, capsys)
    assert not (tmp_path / "run").exists()
