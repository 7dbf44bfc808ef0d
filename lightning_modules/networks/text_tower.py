"""CLIP's frozen text tower, run on all of an image's prompts as one sequence.

The tower is causal, so nothing after [end] matters, and a prefix that prompts share has the same activations in each.
The prompts are therefore laid out as a prefix tree, in which a token keeps its position and sees its ancestors only.
The result equals that of K padded sequences.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lightning_modules.networks.blocks import through


class PrefixTree(NamedTuple):
    """T nodes: (T,) tokens and positions, (T, T) which nodes each one sees, and (K,) each prompt's last node."""

    tokens: Tensor
    positions: Tensor
    visible: Tensor
    ends: Tensor


def prefix_tree(prompts: Sequence[Sequence[int]]) -> PrefixTree:
    nodes: dict[tuple[int, ...], int] = {}
    paths = [[nodes.setdefault(tuple(row[: end + 1]), len(nodes)) for end in range(len(row))] for row in prompts]
    visible = torch.zeros(len(nodes), len(nodes), dtype=torch.bool)
    for path in map(torch.tensor, paths):
        visible[path[:, None], path] = True
    return PrefixTree(
        tokens=torch.tensor([prefix[-1] for prefix in nodes]),
        positions=torch.tensor([len(prefix) - 1 for prefix in nodes]),
        visible=visible.tril(),
        ends=torch.tensor([path[-1] for path in paths]),
    )


class PackedTextTower(nn.Module):
    """Takes the text layers of an `open_clip.CLIP`, and of its vocabulary only what the prompts use.

    Args:
        prompts: Each keypoint's tokens from [start] to [end]. The context goes in after [start].
    """

    embeddings: Tensor
    visible: Tensor
    ends: Tensor

    def __init__(self, clip: Any, prompts: Sequence[Sequence[int]], context_length: int) -> None:
        super().__init__()
        self.blocks, self.norm, self.projection = clip.transformer.resblocks, clip.ln_final, clip.text_projection
        self.requires_grad_(False)
        tree = prefix_tree([[row[0], *[0] * context_length, *row[1:]] for row in prompts])
        words = clip.token_embedding.weight.detach()[tree.tokens]
        words[1 : 1 + context_length] = 0
        self.register_buffer("embeddings", words + clip.positional_embedding.detach()[tree.positions])
        self.register_buffer("visible", tree.visible, persistent=False)
        self.register_buffer("ends", tree.ends, persistent=False)

    def forward(self, context: Tensor, shift: Tensor | None = None, late: int | None = None) -> Tensor:
        """(B or 1, q, width) context vectors to (B, K, D) prompt features.

        Args:
            shift: (B, 1, width), added to the context's tokens before the last `late` blocks, or else before all.
        """
        around = (0, 0, 1, len(self.embeddings) - 1 - context.shape[1])
        tokens = self.embeddings + nn.functional.pad(context, around)
        entry = max(0, len(self.blocks) - late) if late else 0
        for depth, block in enumerate(self.blocks):
            if shift is not None and depth == entry:
                tokens = tokens + nn.functional.pad(shift.expand(-1, context.shape[1], -1), around)
            tokens = through(block, tokens, self.visible)
        return self.norm(tokens.index_select(1, self.ends)) @ self.projection
