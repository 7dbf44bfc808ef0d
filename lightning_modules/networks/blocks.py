"""Running open_clip's transformer blocks."""

from typing import Any

import torch
from torch import Tensor


def through(block: Any, tokens: Tensor, visible: Tensor | None = None) -> Tensor:
    """(B, T, C) tokens after the block. `visible` is (T, T): which tokens each one attends to."""
    # In bf16, torch's fused attention for CPUs takes two to five times as long as its two matrix products.
    block.attn.use_sdpa = not (tokens.device.type == "cpu" and torch.is_autocast_enabled("cpu"))
    return block(tokens, attn_mask=visible)
