"""Keypoints to heatmaps and back, on the device. A heatmap's corner cells lie on the crop's corner pixels (UDP)."""

from typing import Literal

import torch
from torch import Tensor

LOG_FLOOR = 1e-4


def _gaussians(centres: Tensor, cells: int, sigma: float) -> Tensor:
    """(...) centres to (..., cells) profiles of height 1."""
    grid = torch.arange(cells, device=centres.device, dtype=centres.dtype)
    return torch.exp(-((grid - centres[..., None]) ** 2) / (2 * sigma**2))


def draw_heatmaps(keypoints: Tensor, image_size: int, cells: int, sigma: float) -> Tensor:
    """(B, K, 2) keypoints in crop pixels to (B, K, cells, cells) Gaussians."""
    across, down = _gaussians(keypoints * ((cells - 1) / (image_size - 1)), cells, sigma).unbind(dim=2)
    return down[..., :, None] * across[..., None, :]


def decode_heatmaps(heatmaps: Tensor, image_size: int, sigma: float, rule: Literal["dark", "quarter"]) -> Tensor:
    """(B, K, cells, cells) heatmaps to (B, K, 3): x and y in crop pixels, and the peak's height."""
    cells = heatmaps.shape[-1]
    confidence, flat = heatmaps.flatten(2).max(dim=-1)
    peak = torch.stack([flat % cells, flat // cells], dim=-1)
    inner = peak.clamp(1, cells - 2)
    if rule == "dark":
        step, is_peak = _newton_step(_around(heatmaps, inner, sigma, cells).clamp_min(LOG_FLOOR).log())
        offset = torch.where(is_peak[..., None], inner + step - peak, 0).clamp(-1, 1)
    else:
        offset = 0.25 * _slope(_around(heatmaps, inner, sigma, 0)).sign() * (inner == peak)
    return torch.cat([(peak + offset) * ((image_size - 1) / (cells - 1)), confidence[..., None]], dim=-1)


def _around(maps: Tensor, centres: Tensor, sigma: float, radius: int) -> Tensor:
    """The (B, K, 3, 3) cells around (B, K, 2) centres, blurred over at most `radius` cells.

    Near an edge the blur is cut short on both sides alike, since a lopsided one would move the peak.
    """
    cells = maps.shape[-1]
    samples = (centres[..., None] + torch.arange(-1, 2, device=maps.device)).to(maps.dtype)
    reach = torch.minimum(centres - 1, cells - 2 - centres).clamp_max(radius)[..., None, None]
    near = (torch.arange(cells, device=maps.device) - samples[..., None]).abs() <= reach
    weights = _gaussians(samples, cells, sigma) * near
    across, down = (weights / weights.sum(dim=-1, keepdim=True)).unbind(dim=2)
    return down @ maps @ across.transpose(2, 3)


def _slope(patch: Tensor) -> Tensor:
    return torch.stack([patch[..., 1, 2] - patch[..., 1, 0], patch[..., 2, 1] - patch[..., 0, 1]], dim=-1) / 2


def _newton_step(patch: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, K, 2) way to the top of the paraboloid through a 3×3 patch, and (B, K) whether it has a top."""
    dx, dy = _slope(patch).unbind(dim=-1)
    dxx = patch[..., 1, 2] - 2 * patch[..., 1, 1] + patch[..., 1, 0]
    dyy = patch[..., 2, 1] - 2 * patch[..., 1, 1] + patch[..., 0, 1]
    dxy = (patch[..., 2, 2] - patch[..., 2, 0] - patch[..., 0, 2] + patch[..., 0, 0]) / 4
    determinant = dxx * dyy - dxy**2
    step = torch.stack([dxy * dy - dyy * dx, dxy * dx - dxx * dy], dim=-1) / determinant[..., None]
    return step, (determinant > 1e-12) & (dxx < 0)
