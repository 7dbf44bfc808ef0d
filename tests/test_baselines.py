from dataclasses import replace

import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close
from torch.utils.data import default_collate

from datamodules.crops import TrainCrops
from datamodules.dataset import training_data
from datamodules.errors import UserError
from datamodules.sampling import Draw
from datamodules.settings import DataSettings
from datamodules.skeletons import load_skeleton
from experiments import fit
from experiments.config import resolve
from experiments.runs.folder import RunFolder
from lightning_modules import backbone_weights
from lightning_modules.backbones import SHIPPED
from lightning_modules.baseline import BaselineModule
from lightning_modules.cost import model_cost
from lightning_modules.networks.convolutions import shuffled
from lightning_modules.optimization import build_optimizer, rate_factor
from lightning_modules.settings import ModelSettings, OptimSettings
from tests.commands import error_of, json_of, needs_gpu, quick_flags
from tests.models import random_batch

MMPOSE_MILLIONS = {
    "resnet50": 34.00,
    "resnet101": 52.99,
    "lite_hrnet_18": 1.13,
    "lite_hrnet_30": 1.76,
    "cpm": 31.30,
    "mobilenetv2_100": 9.57,
    "vitpose_s": 24.32,
    "hourglass": 94.85,
    "shufflenet_v1": 6.94,
    "shufflenet_v2": 7.55,
    "cspnext_m": 17.53,
    "hrnet_w32": 28.54,
    "hrnet_w48": 63.60,
}
PIXELS = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def build(backbone, weights="none", size=64, **changes):
    torch.manual_seed(0)
    settings = ModelSettings(family="baseline", backbone=backbone, weights=str(weights), **changes)
    return BaselineModule.pretrained(settings, OptimSettings(), load_skeleton("ap10k"), size)


def without_gradient(module):
    return [name for name, weight in module.named_parameters() if weight.requires_grad and weight.grad is None]


@pytest.mark.parametrize("name", SHIPPED)
def test_each_has_its_published_size(name):
    module = build(name).eval()
    assert sum(weight.numel() for weight in module.parameters()) / 1e6 == pytest.approx(MMPOSE_MILLIONS[name], rel=0.01)
    cells = [8] * 6 if name == "cpm" else [16]
    assert [maps.shape for maps in module.network(random_batch(1, 64).images)] == [(1, 17, n, n) for n in cells]


@pytest.fixture(scope="module")
def four_animals(rendered):
    settings = DataSettings(root=str(rendered), image_size=64, flip=0, half_body=0, rotation=0, zoom=0)
    crops = TrainCrops(training_data(settings).split("train"), settings)
    return default_collate([crops[Draw(position, 0)] for position in range(4)])


LARGER_VARIANTS = ("resnet101", "lite_hrnet_30", "hrnet_w48")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] if name in LARGER_VARIANTS else []) for name in SHIPPED]
)
def test_each_fits_a_few_animals(name, four_animals):
    module = build(name, narrow=True, head_channels=48, sigma=1.5, flip_test=False)
    # Deconvolutions take longer than a head that reads a fine map.
    steps = 120 if module.network.head and module.network.head.upsample else 50
    settings = OptimSettings(lr=0.01, schedule="cosine")
    optimizer = build_optimizer(module, [], settings)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, steps, settings))
    for _ in range(steps):
        optimizer.zero_grad()
        module.losses(four_animals)["loss"].backward()
        optimizer.step()
        scheduler.step()
    assert not without_gradient(module)
    images, keypoints, labelled = four_animals
    error = (module.eval()(images)[..., :2] - keypoints).norm(dim=-1)[labelled].median()
    # No answer that ignores the image does much better than the animals' mean pose.
    blind = (keypoints - keypoints.mean(dim=0)).norm(dim=-1)[labelled].median()
    assert error < blind / 3


@pytest.mark.parametrize(
    ("name", "size", "cells"),
    [
        ("convnext_atto", 64, 16),
        ("mobilenetv3_small_050.lamb_in1k", 64, 16),
        ("hrnet_w18_small", 64, 16),
        ("swin_tiny_patch4_window7_224", 64, 16),
        ("timm/vit_small_patch14_reg4_dinov2", 32, 8),
    ],
)
def test_any_timm_backbone_trains_all_that_it_keeps(name, size, cells):
    module, batch = build(name, size=size, head_channels=8), random_batch(2, size)
    module.losses(batch)["loss"].backward()
    assert (module.heatmaps(batch.images).shape, without_gradient(module)) == ((2, 17, cells, cells), [])


@pytest.mark.parametrize("size", [32, 64])
def test_hourglass_weights_that_only_see_padding_get_no_gradient_in_bf16(size):
    module, on_one_pixel = build("hourglass", size=size, narrow=True), []

    def note(layer, given):
        if given[0].shape[2:] == (1, 1):
            on_one_pixel.append(layer)

    for layer in module.modules():
        if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
            layer.register_forward_pre_hook(note)
    with torch.autocast("cpu", torch.bfloat16):
        loss = module.losses(random_batch(4, size))["loss"]
    loss.backward()
    taps = sum(layer.weight.grad.abs().sum(dim=(0, 1)) for layer in on_one_pixel)
    assert (taps != 0).nonzero().tolist() == [[1, 1]]


def test_shuffling_is_torchs_own():
    maps = torch.randn(2, 12, 3, 5)
    assert torch.equal(shuffled(maps, 3), nn.functional.channel_shuffle(maps, 3))


def test_every_stage_of_cpm_is_supervised():
    module, batch = build("cpm", narrow=True), random_batch(2, 64)
    losses = module.losses(batch)
    assert losses["loss"].item() == pytest.approx(6 * losses["heatmap_loss"].item(), rel=0.05)


def test_flops_equal_a_count_by_hand():
    width, tokens = 96, 17
    blocks = 12 * (12 * tokens * width**2 + 2 * tokens**2 * width)
    head = 16 * width * 8 * 16 + 64 * 8 * 8 * 16 + 256 * 8 * 17
    cost = model_cost(build("vitpose_s", narrow=True, head_channels=8).eval(), "32-true")
    assert cost["gflops"] * 1e9 == pytest.approx(64 * 64 * 3 * width + blocks + head)


def test_hub_weights_give_timms_own_features():
    module = build("MobileNetV2", "auto").eval()
    original = timm.create_model("mobilenetv2_100.ra_in1k", pretrained=True).eval()
    assert_close(module.network.body(PIXELS), original.forward_features(PIXELS), atol=1e-3, rtol=1e-3)
    assert module.record() == {"weights": "mobilenetv2_100/mobilenetv2_100.ra_in1k", "pretraining": "ImageNet"}


def test_torchvisions_resnet_loads_from_a_file_and_no_other_depth_takes_it(tmp_path):
    original = torchvision.models.resnet101().eval()
    torch.save(original.state_dict(), tmp_path / "deep.pth")
    module = build("resnet101", tmp_path / "deep.pth", narrow=True).eval()
    assert_close(module.network.body(PIXELS), nn.Sequential(*original.children())[:-2](PIXELS), atol=1, rtol=1e-2)
    assert module.record()["pretraining"] == "deep.pth"
    (tmp_path / "cut.pth").write_bytes((tmp_path / "deep.pth").read_bytes()[:1000])
    for name, file, message in (("resnet50", "deep", "another"), ("cpm", "deep", "another"), ("cpm", "cut", "damaged")):
        with pytest.raises(UserError, match=rf"{file}\.pth .*{message}"):
            build(name, tmp_path / f"{file}.pth")


def test_an_hrnet_classifiers_file_gives_its_finest_branch(tmp_path):
    original = timm.create_model("hrnet_w32").eval()
    save_file(original.state_dict(), tmp_path / "model.safetensors")
    original.incre_modules = None
    body = build("hrnet_w32", tmp_path / "model.safetensors").eval().network.body
    expected = original.forward_features(PIXELS)[0]
    assert_close(body(PIXELS), expected, atol=1e-4 * expected.max().item(), rtol=1e-3)


def build_mmpretrain_weights(position_count):
    """Return a ViT-S's weights under timm's names, and as mmpretrain stores those of a ViT without a class token."""
    weights = timm.create_model("vit_small_patch16_224", num_classes=0).state_dict()
    del weights["cls_token"]
    weights["pos_embed"] = torch.randn(1, position_count, 384)
    names = {"patch_embed.proj": "patch_embed.projection", "blocks": "layers", "norm1": "ln1", "norm2": "ln2"}
    names |= {"norm": "ln1", "mlp.fc1": "ffn.layers.0.0", "mlp.fc2": "ffn.layers.1"}
    renamed = weights
    for timm_name, mmpretrain_name in names.items():
        renamed = {key.replace(timm_name, mmpretrain_name): value for key, value in renamed.items()}
    return weights, renamed


@pytest.mark.parametrize(("count", "grid"), [(192, (16, 12)), (193, (16, 12)), (196, (14, 14)), (197, (14, 14))])
def test_vitpose_loads_each_layout_of_position_embeddings(count, grid, tmp_path):
    weights, renamed = build_mmpretrain_weights(count)
    rows, columns = torch.meshgrid(*(torch.linspace(0, 1, length) for length in grid), indexing="ij")
    renamed["pos_embed"][0, -rows.numel() :, :2] = torch.stack([rows.flatten(), columns.flatten()], dim=1)
    torch.save({"state_dict": renamed}, tmp_path / "mae.pth")
    model = build("vitpose_s", tmp_path / "mae.pth", size=256).network.body.model
    expected = torch.cartesian_prod(*[torch.linspace(0, 1, 16)] * 2)
    assert_close(model.pos_embed[0, 1:, :2], expected, atol=0.03, rtol=0)
    assert torch.equal(model.blocks[11].mlp.fc2.weight, weights["blocks.11.mlp.fc2.weight"])
    assert not model.cls_token.any()


def test_vitposes_recipe_has_layer_decay_and_clipping(tmp_path):
    torch.save(build_mmpretrain_weights(196)[1], tmp_path / "mae.pth")
    module = build("vitpose_s", tmp_path / "mae.pth")
    settings = resolve(["baseline.yaml"], {"data.root": "animals", "model.backbone": "vitpose_s"}).optim
    groups = build_optimizer(module, module.backbone_layers(), settings).param_groups
    rates = {parameter: group["lr"] for group in groups for parameter in group["params"]}
    model, head = module.network.body.model, module.network.head
    parameters = (model.pos_embed, model.blocks[0].attn.qkv.weight, model.blocks[11].norm1.bias, head.output.weight)
    assert [rates[parameter] / 5e-4 for parameter in parameters] == pytest.approx([0.8**13, 0.8**12, 0.8, 1])
    assert settings.clip == 1


def test_published_urls_load_and_a_bad_download_is_not_kept(tmp_path, monkeypatch):
    vit, mmpretrain = build_mmpretrain_weights(196)
    shufflenet = torchvision.models.shufflenet_v2_x1_0().state_dict()
    for name, published, expected, key in (
        ("vitpose_s", mmpretrain, vit, "blocks.11.mlp.fc2.weight"),
        ("shufflenet_v2", shufflenet, shufflenet, "conv5.0.weight"),
    ):
        file = tmp_path / f"{name}.pth"
        monkeypatch.setitem(SHIPPED, name, replace(SHIPPED[name], source=file.as_uri()))
        file.write_text("<html>Blocked</html>")
        with pytest.raises(UserError, match=r"could not be downloaded.*--model.weights FILE"):
            build(name, "auto")
        torch.save(published, file)
        body = build(name, "auto").network.body
        assert torch.equal(getattr(body, "model", body).state_dict()[key], expected[key])


def test_weights_that_cannot_be_had_are_an_error(rendered, tmp_path, capsys, monkeypatch):
    def unreachable(*_arguments, **_options):
        raise ConnectionError("no route")

    monkeypatch.setattr(backbone_weights, "timm_model", unreachable)
    for weights, message in (("auto", "resnet18.a1_in1k could not be downloaded"), ("a9_in1k", "resnet18.a2_in1k")):
        more = ["--config=baseline.yaml", "--model.backbone=resnet18", "--model.weights", weights]
        error = error_of(fit.main, quick_flags(rendered, tmp_path / "run", *more), capsys)
        assert (message in error, "--model.weights FILE" in error) == (True, True), error
    assert not (tmp_path / "run").exists()


def test_a_backbone_brings_its_published_optimiser_unless_a_setting_is_given():
    def optimiser(backbone, **flags):
        optim = resolve(["baseline.yaml"], {"data.root": "animals", "model.backbone": backbone, **flags}).optim
        return optim.lr, optim.weight_decay

    found = [optimiser(name) for name in ("HRNet-w32", "resnet18", "ViTPose-S", "cspnext_m")]
    assert found == [(5e-4, 0), (5e-4, 0), (5e-4, 0.1), (4e-3, 0.05)]
    assert optimiser("vitpose_s", **{"optim.lr": 1e-3}) == (1e-3, 0.1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--config baseline.yaml --model.backbone lite_hrnet_19", "Did you mean lite_hrnet_18"),
        ("--config baseline.yaml --model.backbone convnxt_tiny", "Did you mean convnext_tiny"),
        ("--config baseline.yaml --model.backbone hf-hub:someone/model", "is unknown"),
        ("--config baseline.yaml --model.backbone hrnet_w32 --data.image_size 72", "a multiple of 32"),
        ("--config clamp.yaml --model.backbone resnet50", "Start from --config baseline.yaml"),
    ],
)
def test_a_backbone_that_cannot_be_built_gets_one_line(flags, message, rendered, tmp_path, capsys):
    error = error_of(fit.main, quick_flags(rendered, tmp_path, *flags.split()), capsys)
    assert (message in error, error.count("\n")) == (True, 1), error


@needs_gpu
@pytest.mark.parametrize("name", SHIPPED)
def test_each_trains_on_a_gpu(name, rendered, tmp_path, capsys):
    more = ["--config=baseline.yaml", "--model.backbone", name, "--trainer.accelerator=cuda"]
    json_of(fit.main, quick_flags(rendered, tmp_path, *more), capsys)
    first, *_, last = RunFolder(tmp_path).read_metrics()
    assert last["train/loss"] < first["train/loss"]
