from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.plain import PlainForm
from datamodules.crops import TrainBatch
from datamodules.skeletons import load_skeleton
from experiments.config import resolve
from lightning_modules import hardware
from lightning_modules.families import module_class
from lightning_modules.networks.image_tower import skip_some
from lightning_modules.networks.text_tower import prefix_tree
from tests.commands import needs_gpu
from tests.models import SWITCHES, build, random_batch, wake


def trace(forward, losses, module, batch):
    torch.manual_seed(3)
    outputs = forward(batch.images)
    terms = losses(batch)
    trained = {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}
    gradients = torch.autograd.grad(terms["loss"], list(trained.values()))
    return outputs._asdict() | terms | dict(zip(trained, gradients, strict=True))


def assert_same_as_plain(module, clip, batch, tolerance):
    plain = PlainForm(module, clip)
    fast = trace(module.network, module.losses, module, batch)
    slow = trace(plain, plain.losses, module, batch)
    assert fast.keys() == slow.keys()
    for name, expected in slow.items():
        assert (fast[name] - expected).abs().max() <= tolerance * (expected.abs().max() + 1e-3), name


@pytest.mark.parametrize(
    "changes",
    [{"context_length": q, "templates": templates} for q in range(4, 13) for templates in (True, False)]
    + [{switch: False} for switch in SWITCHES[1:]]
    + [dict.fromkeys(SWITCHES, False)],
    ids=str,
)
def test_outputs_and_gradients_equal_the_plain_form(changes):
    module, clip = build(**changes)
    wake(module).double().train()
    clip.double()
    assert_same_as_plain(module, clip, random_batch(dtype=torch.float64), 1e-5)


def test_so_they_do_with_real_clip_weights():
    module, clip = build(clip="ViT-B-16-quickgelu", weights="openai")
    wake(module).double().train()
    assert_same_as_plain(module, clip.double(), random_batch(2, dtype=torch.float64), 1e-4)


def test_prefix_tree_worked_by_hand():
    tree = prefix_tree([[9, 1, 2], [9, 1, 3], [9, 2], [9, 1, 2]])
    assert tree.tokens.tolist() == [9, 1, 2, 3, 2]
    assert tree.positions.tolist() == [0, 1, 2, 2, 1]
    assert tree.ends.tolist() == [2, 3, 4, 2]
    assert [row.nonzero().flatten().tolist() for row in tree.visible] == [[0], [0, 1], [0, 1, 2], [0, 1, 3], [0, 4]]


@pytest.mark.parametrize(("batch", "rate", "kept"), [(10, 0.4, 6), (8, 0.05, 8), (2, 0.9, 1), (1, 0.9, 1)])
def test_drop_path_skips_a_fixed_number_and_keeps_the_mean(batch, rate, kept):
    sizes = []

    def add_one(tokens):
        sizes.append(len(tokens))
        return tokens + 1

    assert skip_some(add_one, torch.zeros(batch, 1, 1), rate).mean() == pytest.approx(1)
    assert sizes == [kept]


def test_static_prompts_are_encoded_once_a_step_and_once_at_inference():
    module, _ = build(conditional=False)
    batch, sizes = random_batch(), []
    module.network.text_tower.register_forward_hook(lambda _module, inputs, _output: sizes.append(len(inputs[0])))
    module.losses(batch)
    with torch.no_grad():
        before = [module.eval().network(batch.images).prompts, module.network(batch.images).prompts]
        assert sizes == [1, 1]
        module.train().network.context.normal_()
        assert not torch.allclose(module.eval().network(batch.images).prompts, before[0])


def test_the_step_traces_as_one_graph():
    module, _ = build(drop_path=0.0)
    batch = random_batch()
    assert_close(torch.compile(module.losses, fullgraph=True, backend="eager")(batch), module.losses(batch))


class NoReading(TorchDispatchMode):
    """Refuses what would make a host wait for a GPU: a value read back, or a shape that depends on values."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func == torch.ops.aten.index.Tensor:
            assert all(index is None or index.dtype != torch.bool for index in args[1])
        else:
            assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags), func
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("config", ["ablation", "clamp", "tuned", "tower", "baseline"])
def test_a_step_never_makes_the_host_wait_and_uses_every_trained_weight(config):
    more = {"tuned": ["ablation", "tuned"], "tower": ["ablation"]}.get(config, [config])
    flags = {"scale": "demo", "model.drop_path": 0.3, "model.prompts": config != "tower"}
    settings = resolve(more, flags)
    data = SimpleNamespace(skeleton=load_skeleton("ap10k"))
    module = module_class(settings.model.family).untrained(settings.model, settings.optim, data, 32, 0).train()
    batch = random_batch()
    assert torch.compile(module.losses, fullgraph=True, backend="eager")(batch)["loss"].isfinite()
    with NoReading():
        module.training_step(batch)["loss"].backward()
        with pytest.raises(AssertionError):
            bool(batch.labelled.any())
    assert all((own.grad is not None) == own.requires_grad for own in module.parameters())


def test_late_conditioning_equals_adding_the_vector_to_each_prompt_at_that_block():
    module, clip = build(conditioned_blocks=1, templates=False)
    context, shift = module.network.context, torch.randn(2, 1, 32)
    first, last = clip.transformer.resblocks
    expected = []
    for start, *words in module.plan.tokens:
        tokens = clip.token_embedding(torch.tensor([start, *words]))
        tokens = torch.cat([tokens[:1], context, tokens[1:]])[None]
        mask = torch.ones(2 * tokens.shape[1:2], dtype=torch.bool).tril()
        tokens = first(tokens + clip.positional_embedding[: tokens.shape[1]], attn_mask=mask).repeat(2, 1, 1)
        tokens[:, 1:9] += shift
        expected.append(clip.ln_final(last(tokens, attn_mask=mask)[:, -1]) @ clip.text_projection)
    assert_close(module.network.text_tower(context[None], shift, 1), torch.stack(expected, dim=1), atol=1e-4, rtol=0)


def test_blocks_can_be_left_out_and_frozen():
    tower = build(image_blocks=3, frozen_blocks=1)[0].network.image_tower
    assert [layer[0].requires_grad for layer in tower.layers()] == [False, False, True, True, True]


def test_attention_as_matrix_products_equals_the_fused_kernel():
    module, _ = build(drop_path=0.0)
    batch = random_batch(2, dtype=torch.float64)
    wake(module).double().train()
    fused = trace(module.network, module.losses, module, batch)
    # Autocast leaves doubles alone, so only the way of attending changes.
    with torch.autocast("cpu", torch.bfloat16):
        products = trace(module.network, module.losses, module, batch)
    assert not module.network.text_tower.blocks[0].attn.use_sdpa
    assert_close(products, fused, rtol=1e-4, atol=1e-6)


def test_losses_stay_fp32_under_autocast():
    module, _ = build(drop_path=0.0)
    batch = random_batch(2)
    with torch.autocast("cpu", torch.bfloat16):
        terms = module.losses(batch)
    assert_close(terms, module.losses(batch), rtol=0.02, atol=0)


@pytest.mark.parametrize(
    ("capabilities", "precision"),
    [({"avx2": True}, "32-true"), ({"avx512_f": True}, "32-true"), ({"avx512_bf16": True}, "bf16-mixed")],
)
def test_precision_follows_the_cpu(monkeypatch, capabilities, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert hardware.native_precision(torch.device("cpu")) == precision


@needs_gpu
def test_the_compiled_step_on_a_gpu_equals_the_cpu_step():
    """The first call warms up, the second records a CUDA graph, and the others replay it on new batches."""
    plain, module = (build(drop_path=0.0)[0] for _ in range(2))
    module.load_state_dict(plain.state_dict())
    module.cuda().compile_training(hardware.compile_mode(module.device))
    for step in range(4):
        images, keypoints, labelled = random_batch()
        batch = TrainBatch(images // (step + 1), keypoints.roll(step, 1), labelled.roll(step, 0))
        expected, terms = plain.losses(batch), module.training_step(TrainBatch(*(part.cuda() for part in batch)))
        for model, losses in ((plain, expected), (module, terms)):
            model.zero_grad()
            losses["loss"].backward()
        assert_close(terms, expected, rtol=1e-2, atol=0, check_device=False)
        wanted, found = (
            torch.cat([p.grad.flatten().cpu() for p in model.parameters() if p.requires_grad])
            for model in (plain, module)
        )
        assert (found - wanted).norm() < 0.02 * wanted.norm()


@pytest.mark.parametrize(
    ("device", "processes", "mode"), [("cuda", 1, "reduce-overhead"), ("cuda", 2, "default"), ("cpu", 1, "default")]
)
def test_one_gpu_alone_replays_cuda_graphs(device, processes, mode):
    assert hardware.compile_mode(torch.device(device), processes) == mode
