import math

import open_clip
import pytest
import torch
from torch.testing import assert_close

from datamodules.errors import UserError
from datamodules.skeletons import load_skeleton
from lightning_modules import towers
from lightning_modules.losses import feature_loss, heatmap_loss
from lightning_modules.optimization import build_optimizer, rate_factor
from lightning_modules.sentences import draw_sentences, load_templates
from lightning_modules.settings import OptimSettings
from tests.models import build, random_batch, wake


@pytest.mark.parametrize(
    ("change", "removed", "resized", "changes_heatmaps"),
    [
        ({"templates": False}, set(), {"text_tower"}, True),
        ({"conditional": False}, {"conditioner"}, set(), True),
        ({"context_length": 5}, set(), {"text_tower", "context"}, True),
        ({"attention": False}, {"attention"}, set(), True),
        ({"spatial_loss": False}, {"upsampler"}, set(), False),
        ({"feature_loss": False}, {"log_temperature"}, set(), False),
        ({"feature_weight": 0.5}, set(), set(), False),
    ],
    ids=lambda value: str(sorted(value) if isinstance(value, set) else value),
)
def test_a_switch_changes_its_own_part_alone(change, removed, resized, changes_heatmaps):
    full, other = (wake(build(**changes)[0]).eval() for changes in ({}, change))
    before, after = full.network.state_dict(), other.network.state_dict()
    assert after.keys() <= before.keys()
    assert {name.split(".")[0] for name in before.keys() - after.keys()} == removed
    assert {name.split(".")[0] for name in after if not torch.equal(before[name], after[name])} == resized

    batch = random_batch()
    assert torch.equal(full.heatmaps(batch.images), other.heatmaps(batch.images)) != changes_heatmaps
    terms, all_terms = other.losses(batch), full.losses(batch)
    assert all_terms.keys() - terms.keys() == change.keys() & all_terms.keys()
    if not changes_heatmaps:
        assert all(terms[name] == all_terms[name] for name in terms.keys() - {"loss"})
    weighted = 2 * terms.get("spatial_loss", 0) + change.get("feature_weight", 2) * terms.get("feature_loss", 0)
    assert_close(terms["loss"], terms["heatmap_loss"] + weighted)


@pytest.mark.parametrize("conditional", [True, False])
def test_only_conditional_prompts_depend_on_the_image(conditional):
    module, _ = build(conditional=conditional)
    module.network.reader.gate.data.zero_()
    first, second = module.network(random_batch(2).images).prompts
    assert torch.allclose(first, second, atol=1e-6) != conditional


@pytest.mark.parametrize("conditional", [True, False])
def test_a_prediction_does_not_depend_on_the_rest_of_the_batch(conditional):
    module = wake(build(conditional=conditional)[0]).double().eval()
    images = random_batch(5).images
    with torch.no_grad():
        assert_close(module(images), torch.cat([module(image[None]) for image in images]))


def test_with_the_flip_test_a_mirror_image_gets_the_mirrored_heatmap_peaks():
    module = wake(build()[0]).double().eval()
    images = random_batch().images
    expected = module(images)[:, module.skeleton.mirror]
    expected[..., 0] = module.image_size - 1 - expected[..., 0]
    assert_close(module(images.flip(2)), expected)


def test_losses_worked_by_hand():
    labelled = torch.tensor([[True, True, False]])
    maps = torch.tensor([1.0, 2.0, 50.0]).view(1, 3, 1, 1).expand(1, 3, 2, 2)
    assert heatmap_loss(maps, torch.zeros(1, 3, 2, 2), labelled) == (4 * 1 + 4 * 4) / 2
    axes = torch.eye(3)[None]
    assert feature_loss(axes, 7 * axes, torch.tensor(2.0), labelled) == pytest.approx(math.log(1 + math.exp(-2)))
    assert feature_loss(axes, axes, torch.tensor(2.0), torch.zeros_like(labelled)) == 0


def test_templates_are_drawn_from_the_seed_in_three_positions():
    words = load_skeleton("ap10k").words
    assert draw_sentences(words, 1) == draw_sentences(words, 1) != draw_sentences(words, 2)
    assert all(name in sentence for name, sentence in zip(words, draw_sentences(words, 1), strict=True))
    positions = {(template.startswith("{}"), template.endswith("{}")) for template in load_templates()}
    assert positions == {(True, False), (False, False), (False, True)}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ViT-B-16-SigLIP", "no causal"),
        ("ViT-L-14-CLIPA", "no causal"),
        ("roberta-ViT-B-32", "no causal"),
        ("RN50", "own ViT"),
        ("ViT-B16", "Did you mean ViT-B-16"),
    ],
)
def test_unsuitable_towers_are_refused(name, message):
    with pytest.raises(UserError, match=message):
        towers.architecture(name, "none", 256)


def test_openai_weights_get_their_activation_under_the_plain_name():
    assert towers.architecture("ViT-B-16", "openai", 256)["quick_gelu"]
    assert not towers.architecture("ViT-B-16", "laion2b_s34b_b88k", 256).get("quick_gelu")


def test_another_tower_by_name_with_a_crop_that_its_patches_do_not_divide():
    module, _ = build(size=70, clip="ViT-S-32-alt")
    assert module.heatmaps(random_batch(2, size=70).images).shape == (2, 17, 8, 8)


def test_weights_load_from_a_file_and_a_wrong_file_is_refused(tmp_path):
    saved = open_clip.CLIP(**towers.architecture("tiny", "none", 64))
    torch.save(saved.state_dict(), tmp_path / "tiny.pt")
    module, _ = build(weights=str(tmp_path / "tiny.pt"))
    assert torch.equal(module.network.image_tower.vit.conv1.weight, saved.visual.conv1.weight)
    torch.save({"other": torch.zeros(1)}, tmp_path / "other.pt")
    with pytest.raises(UserError, match=r"other\.pt does not hold weights"):
        build(weights=str(tmp_path / "other.pt"))


def test_rates_by_depth_and_a_frozen_text_tower():
    module, clip = build()
    settings = OptimSettings(lr=1.0, backbone_lr_factor=0.1, layer_decay=0.5)
    optimizer = build_optimizer(module, module.backbone_layers(), settings)
    rates = {parameter: group["lr"] for group in optimizer.param_groups for parameter in group["params"]}
    assert rates[module.network.context] == optimizer.param_groups[0]["lr"] == 1
    assert rates[clip.visual.proj] == 0.1
    assert rates[clip.visual.transformer.resblocks[-1].ln_1.weight] == 0.05
    assert rates[clip.visual.conv1.weight] == 0.1 / 32
    assert rates.keys() == set(module.parameters()) - set(module.network.text_tower.parameters())


def test_the_published_schedule_and_a_short_one():
    steps = [0, 500, 16999, 17000, 20000]
    assert [rate_factor(step, 21000, OptimSettings()) for step in steps] == pytest.approx([1 / 501, 1, 1, 0.1, 0.01])
    cosine = OptimSettings(schedule="cosine")
    assert [rate_factor(step, 110, cosine) for step in (9, 10, 60, 110)] == pytest.approx([10 / 11, 1, 0.5, 0])
