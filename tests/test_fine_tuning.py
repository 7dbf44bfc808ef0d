from dataclasses import asdict, replace

import pytest
import torch
from torch.testing import assert_close

from datamodules.dataset import training_data
from datamodules.settings import DataSettings
from datamodules.skeletons import Skeleton
from experiments import evaluate, fit
from lightning_modules.families import module_class, restore
from lightning_modules.settings import ModelSettings, OptimSettings
from lightning_modules.transfer import continued
from tests.commands import error_of, json_of, quick_flags, read
from tests.models import TINY, random_batch

BASELINE = {"family": "baseline", "weights": "none", "narrow": True, "head_channels": 8}
IMAGES = random_batch(2, 64).images


def checkpoint_of(module):
    return {"plan": asdict(module.plan), "state_dict": module.state_dict()}


def trained(settings, data):
    """With every weight moved from its start, so that none carries over by chance."""
    torch.manual_seed(0)
    module = module_class(settings.family).untrained(settings, OptimSettings(), data, 64, 0)
    for parameter in module.parameters():
        parameter.data += 0.03 * torch.randn_like(parameter)
    return module.eval()


def following(module, data, size=64):
    torch.manual_seed(0)
    settings = replace(module.settings, start_from="earlier")
    return continued(checkpoint_of(module), settings, OptimSettings(), data, size, seed=5).eval()


def with_keypoints(data, names):
    """Only the skeleton and the classes of data shape a model."""
    skeleton = Skeleton("other", tuple(names))
    return replace(data, splits={name: replace(labels, skeleton=skeleton) for name, labels in data.splits.items()})


def with_classes_reversed(data):
    return replace(data, splits={name: replace(part, species=part.species[::-1]) for name, part in data.splits.items()})


@pytest.fixture(scope="module")
def animals(rendered):
    return training_data(DataSettings(root=str(rendered)))


@pytest.mark.parametrize("changes", [TINY, BASELINE | {"backbone": "cpm"}], ids=["prompts", "cpm"])
def test_the_same_keypoints_in_another_order_and_spelling_give_the_same_heatmaps(changes, animals):
    old = trained(ModelSettings(**changes), animals)
    new = following(old, with_keypoints(animals, [name.upper() for name in animals.skeleton.keypoints[::-1]]))
    assert_close(new.heatmaps(IMAGES).flip(1), old.heatmaps(IMAGES), atol=1e-3, rtol=1e-3)


def test_keypoints_that_match_keep_their_heatmaps_and_others_start_afresh(animals):
    old = trained(ModelSettings(**BASELINE, backbone="shufflenet_v2"), animals)
    new = following(old, with_keypoints(animals, ["horn", "Nose", "L_eye"]))
    assert_close(new.heatmaps(IMAGES)[:, 1:], old.heatmaps(IMAGES)[:, [2, 0]])
    assert new.network.head.output.weight[0].abs().max() < 0.01
    assert new.started_from == "earlier: 2 of 3 keypoints keep their weights"
    unnamed = trained(old.settings, with_keypoints(animals, ["1", "2", "3"]))
    assert "0 of 2" in following(unnamed, with_keypoints(animals, ["1", "2"])).started_from


@pytest.mark.parametrize("changes", [TINY, BASELINE | {"backbone": "vitpose_s"}], ids=["prompts", "vit"])
def test_a_transformer_goes_on_at_another_size_with_fewer_keypoints(changes, animals):
    new = following(trained(ModelSettings(**changes), animals), with_keypoints(animals, ["nose", "horn"]), size=96)
    assert new.heatmaps(random_batch(1, 96).images).shape[:2] == (1, 2)


def test_yolo_keeps_its_classes_and_keypoints_by_name(animals):
    old = trained(ModelSettings(family="yolo", yolo="n", weights="none"), animals)
    other = with_classes_reversed(with_keypoints(animals, ["horn", "nose"]))
    new = restore(checkpoint_of(following(old, other)))
    before, after = (module.average(IMAGES.permute(0, 3, 1, 2) / 255)[0] for module in (old, new))
    assert_close(after[:, [0, 1, 2, 3, 6, 5, 4, 10, 11, 12]], before[:, [*range(7), 13, 14, 15]])


def test_a_posture_classifier_keeps_its_classes_by_name(animals):
    old = trained(ModelSettings(family="resnet18", task="posture", weights="none"), animals)
    assert_close(following(old, with_classes_reversed(animals))(IMAGES).flip(1), old(IMAGES))


def test_fit_goes_on_from_a_run_and_says_so(finished_run, rendered, tmp_path, capsys):
    more = ["--model.start_from", finished_run, "--trainer.max_epochs=1", "--optim.lr=1e-9"]
    result = json_of(fit.main, quick_flags(rendered, tmp_path / "run", *more), capsys)
    assert result["started_from"] == "run: 17 of 17 keypoints keep their weights"
    old, new = (torch.load(run / "checkpoints/best.ckpt")["state_dict"] for run in (finished_run, tmp_path / "run"))
    assert_close(new["network.head.output.weight"], old["network.head.output.weight"])
    assert json_of(evaluate.main, ["--run", tmp_path / "run"], capsys)["AP"] == result["metrics"]["val"]["AP"]
    assert result["identity"] != read(finished_run / "result.json")["identity"]
    for flags, message in (
        (["--config=baseline.yaml"], "was trained with model.family prompts"),
        (["--model.context_length=3"], "was trained with model.context_length 8"),
        (["--model.start_from", tmp_path], "has no checkpoints/best.ckpt"),
    ):
        assert message in error_of(fit.main, quick_flags(rendered, tmp_path / "bad", *more, *flags), capsys)
