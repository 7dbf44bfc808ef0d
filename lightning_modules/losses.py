"""The losses. Each is a mean over the batch's labelled keypoints, with static shapes and no host synchronisation."""

import torch
from torch import Tensor
from torch.nn import functional


def _labelled_mean(losses: Tensor, labelled: Tensor) -> Tensor:
    return (losses * labelled).sum() / labelled.sum().clamp_min(1)


def heatmap_loss(maps: Tensor, targets: Tensor, labelled: Tensor) -> Tensor:
    """Squared error of (B, K, H, W) maps, summed over each map's cells."""
    return _labelled_mean((maps - targets).square().sum(dim=(2, 3)), labelled)


def local_features(maps: Tensor, keypoints: Tensor, image_size: int) -> Tensor:
    """(B, K, D) means of 3×3 bilinear samples of (B, D, G, G) maps, half a cell apart, around (B, K, 2) keypoints.

    Bilinear weights are separable, so this is one matrix product. Unlike `grid_sample`, its gradient is deterministic.
    """
    grid = maps.shape[-1]
    cells = torch.arange(grid, device=maps.device, dtype=maps.dtype)
    steps = torch.linspace(-0.5, 0.5, 3, device=maps.device, dtype=maps.dtype)
    centres = (keypoints + 0.5) * (grid / image_size) - 0.5
    samples = (centres[..., None] + steps).clamp(0, grid - 1)
    across, down = (1 - (samples[..., None] - cells).abs()).clamp_min(0).mean(dim=3).unbind(dim=2)
    return (down[..., :, None] * across[..., None, :]).flatten(2) @ maps.flatten(2).transpose(1, 2)


def feature_loss(prompts: Tensor, features: Tensor, temperature: Tensor, labelled: Tensor) -> Tensor:
    """L_Q: cross-entropy both ways between (B, K, D) unit prompts and local features, among labelled keypoints."""
    logits = temperature * prompts @ functional.normalize(features, dim=-1).transpose(1, 2)
    logits = logits.masked_fill(~(labelled[:, :, None] & labelled[:, None, :]), -1e9)
    both_ways = logits.log_softmax(dim=1) + logits.log_softmax(dim=2)
    return _labelled_mean(-both_ways.diagonal(dim1=1, dim2=2) / 2, labelled)
