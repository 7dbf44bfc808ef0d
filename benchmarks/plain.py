"""The prompt model in its plain form: the tests' oracle and the training step's baseline.

Every prompt is padded to the full 77 tokens and sent through open_clip's own `encode_text`, and images go through
open_clip's own ViT. Drop-path multiplies by zero, targets are drawn in NumPy, and the losses loop over the animals.
"""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from datamodules.crops import TrainBatch
from lightning_modules.networks.prompt_network import PromptOutputs
from lightning_modules.prompts import PromptModule


class PlainForm:
    """Computes with the very parameters of `module`, and with the `clip` that it was built from."""

    def __init__(self, module: PromptModule, clip: Any) -> None:
        self.module, self.network, self.clip = module, module.network, clip
        for frozen in (clip.token_embedding.weight, clip.positional_embedding):
            frozen.requires_grad_(False)
        self.tokens = torch.zeros(len(module.plan.tokens), clip.context_length, dtype=torch.long)
        for row, (start, *rest) in zip(self.tokens, module.plan.tokens, strict=True):
            padded = [start, *[1] * module.settings.context_length, *rest]
            row[: len(padded)] = torch.tensor(padded)

    def __call__(self, images: Tensor) -> PromptOutputs:
        network = self.network
        features = self._patch_features(images)
        projected = self.clip.visual.ln_post(features) @ self.clip.visual.proj
        context = network.context[None]
        if network.conditioner is not None:
            context = context + network.conditioner(projected.mean(dim=1))[:, None]
        prompts = self._text_features(context).expand(len(images), -1, -1)
        if network.attention is not None:
            prompts = prompts + network.attention(prompts, prompts, prompts)[0]
        prompts = functional.normalize(network.reader(prompts, projected), dim=-1)

        grid = self.clip.visual.grid_size
        feature_map, projected_map = (part.transpose(1, 2).unflatten(2, grid) for part in (features, projected))
        similarity = torch.einsum("bkd,bdyx->bkyx", prompts, functional.normalize(projected_map, dim=1))
        heatmaps = network.head(torch.cat([feature_map, similarity], dim=1))
        return PromptOutputs(heatmaps, similarity, prompts, projected_map)

    def losses(self, batch: TrainBatch) -> dict[str, Tensor]:
        network, settings = self.network, self.module.settings
        outputs = self(batch.images)
        targets = self._targets(batch.keypoints, outputs.heatmaps.shape[-1])
        maps = {"heatmap_loss": outputs.heatmaps}
        if network.upsampler is not None:
            maps["spatial_loss"] = network.upsampler(outputs.similarity)
        count = batch.labelled.sum()
        terms = {name: ((value - targets)[batch.labelled] ** 2).sum() / count for name, value in maps.items()}
        if network.log_temperature is not None:
            terms["feature_loss"] = self._contrast(outputs, batch, network.log_temperature.exp()) / count
        weights = {"heatmap_loss": 1, "spatial_loss": settings.spatial_weight, "feature_loss": settings.feature_weight}
        return {"loss": torch.stack([weights[name] * term for name, term in terms.items()]).sum(), **terms}

    def _patch_features(self, images: Tensor) -> Tensor:
        visual = self.clip.visual
        mean, std = (visual.proj.new_tensor(values) for values in self.module.plan.normalisation)
        seen: list[Tensor] = []
        with ExitStack() as hooks:
            hooks.enter_context(visual.transformer.register_forward_hook(lambda _m, _i, out: seen.append(out)))
            for block, rate in zip(visual.transformer.resblocks, self.network.image_tower.drop_rates, strict=True):
                if self.network.training and rate:
                    hooks.enter_context(block.register_forward_hook(partial(_drop_path, rate)))
            visual(((images.to(mean.dtype) / 255 - mean) / std).permute(0, 3, 1, 2).contiguous())
        return seen[0][:, 1:]

    def _text_features(self, context: Tensor) -> Tensor:
        keypoints = len(self.tokens)

        def insert_context(_module: Any, _inputs: Any, words: Tensor) -> Tensor:
            learnt = context.repeat_interleave(keypoints, dim=0)
            return torch.cat([words[:, :1], learnt, words[:, 1 + context.shape[1] :]], dim=1)

        with self.clip.token_embedding.register_forward_hook(insert_context):
            tokens = self.tokens.to(context.device).repeat(len(context), 1)
            return self.clip.encode_text(tokens).unflatten(0, (len(context), keypoints))

    def _targets(self, keypoints: Tensor, cells: int) -> Tensor:
        centres = keypoints.cpu().numpy() / (self.module.image_size - 1) * (cells - 1)
        y, x = np.mgrid[:cells, :cells]
        spread = 2 * self.module.settings.sigma**2
        maps = [[np.exp(-((x - cx) ** 2 + (y - cy) ** 2) / spread) for cx, cy in animal] for animal in centres]
        return torch.from_numpy(np.array(maps)).to(keypoints)

    def _contrast(self, outputs: PromptOutputs, batch: TrainBatch, temperature: Tensor) -> Tensor:
        steps = batch.keypoints.new_tensor([-1, 0, 1]) / outputs.projected.shape[-1]
        grid = ((batch.keypoints + 0.5) / self.module.image_size * 2 - 1)[:, :, None] + torch.cartesian_prod(
            steps, steps
        )
        samples = functional.grid_sample(outputs.projected, grid, padding_mode="border", align_corners=False)
        total = temperature.new_zeros(())
        for prompts, local, labelled in zip(outputs.prompts, samples.mean(dim=3).mT, batch.labelled, strict=True):
            logits = temperature * prompts[labelled] @ functional.normalize(local[labelled], dim=1).T
            diagonal = torch.arange(len(logits), device=logits.device)
            for scores in (logits, logits.T):
                total = total + functional.cross_entropy(scores, diagonal, reduction="sum") / 2
        return total


def _drop_path(rate: float, _block: Any, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    batch = len(output)
    kept = max(1, batch - round(rate * batch))
    if kept == batch:
        return output
    mask = output.new_zeros(batch)
    mask[torch.rand(batch, device=output.device).argsort()[:kept]] = batch / kept
    return inputs[0] + mask[:, None, None] * (output - inputs[0])
