"""A trained YOLO's detections, with its box and keypoint branches run only where they are needed.

Those branches are over a quarter of YOLOv8n-pose's arithmetic, and nearly all their cells hold no animal. Each is two
3×3 convolutions and a 1×1, so a cell's output depends on the 5×5 features around it alone. The result is exact.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import batched_nms

MIN_CANDIDATE_SCORE = 0.01
WEAK_SCORE = 0.1
"""A candidate with a lower score only extends the precision-recall curve. Those with this score are never limited."""
MAX_WEAK_CANDIDATES = 10_000
MAX_WEAK_DETECTIONS = 300
MAX_SPARSE_SHARE = 0.4
"""With more of a map's cells needed, the whole map is cheaper."""
Cells = tuple[Tensor, ...]
"""(N,) frames, rows and columns."""


class Trunk(nn.Module):
    """(B, H, W, 3) RGB bytes to (B, C, A) class scores at all levels' cells, and each level's feature map."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        *layers, head = self.network.model
        saved: dict[int, Tensor] = {}
        last = images.permute(0, 3, 1, 2) / 255
        for layer in layers:
            last = layer(last if layer.f == -1 else [saved.get(source, last) for source in layer.f])
            if layer.i in self.network.save:
                saved[layer.i] = last
        maps = [saved[source] for source in head.f]
        logits = [branch(features).flatten(2) for branch, features in zip(head.cv3, maps, strict=True)]
        return torch.cat(logits, dim=2).sigmoid(), *(features.permute(0, 2, 3, 1) for features in maps)


class Candidates(nn.Module):
    """(B, H, W, 3) RGB bytes to ultralytics' own (B, 4 + C + 3K, A) corners, class scores and keypoints."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images.permute(0, 3, 1, 2) / 255)[0]


def read_out(head: Any, outputs: Sequence[Tensor], max_iou: float, min_score: float) -> list[Tensor]:
    """A `Trunk`'s outputs to each frame's (D, 6 + 3K) corners, score, class and keypoints, best first.

    Suppression ignores the class, so that an animal gets one posture.
    """
    by_class, *maps = outputs
    scores, kinds = by_class.max(dim=1)
    # NaN is kept, for the caller to see.
    wanted = ~(scores < min_score)
    if wanted.sum(dim=1).max() > MAX_WEAK_CANDIDATES:
        weak_scores = scores.where(scores < WEAK_SCORE, 0)
        wanted &= (~(scores < WEAK_SCORE)).scatter(1, weak_scores.topk(MAX_WEAK_CANDIDATES).indices, True)
    frames, anchors = wanted.nonzero(as_tuple=True)
    scores, kinds = scores[wanted], kinds[wanted]

    sides, cells, strides = _at_anchors(head.cv2, maps, head.stride.tolist(), frames, anchors)
    bins = sides.unflatten(1, (4, head.reg_max)).softmax(dim=2)
    before, after = (bins @ torch.arange(head.reg_max).to(bins)).chunk(2, dim=1)
    boxes = torch.cat([cells + 0.5 - before, cells + 0.5 + after], dim=1) * strides
    # In doubles, as frames are told apart by large offsets.
    kept = batched_nms(boxes.double(), scores.double(), frames, max_iou)
    by_frame = [kept[frames[kept] == frame] for frame in range(len(wanted))]
    by_frame = [
        rows[: MAX_WEAK_DETECTIONS + int((scores[rows] >= WEAK_SCORE).sum())]
        if len(rows) > MAX_WEAK_DETECTIONS
        else rows
        for rows in by_frame
    ]
    kept = torch.cat(by_frame)
    columns = [boxes[kept], scores[kept, None], kinds[kept, None]]
    if hasattr(head, "cv4"):
        raw, cells, strides = _at_anchors(head.cv4, maps, head.stride.tolist(), frames[kept], anchors[kept])
        offsets, logits = raw.unflatten(1, tuple(head.kpt_shape)).split(2, dim=2)
        points = (2 * offsets + cells[:, None]) * strides[:, None]
        columns.append(torch.cat([points, logits.sigmoid()], dim=2).flatten(1))
    return list(torch.cat(columns, dim=1).split(list(map(len, by_frame))))


def _at_anchors(
    branches: Any, maps: Sequence[Tensor], strides: Sequence[float], frames: Tensor, anchors: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The branches' (N, O) outputs at these anchors, with the (N, 2) column and row, and (N, 1) stride, of each."""
    found = maps[0].new_empty(len(anchors), branches[0][-1].out_channels + 3)
    start = 0
    for branch, features, stride in zip(branches, maps, strides, strict=True):
        _, height, width, _ = features.shape
        (own,) = ((start <= anchors) & (anchors < start + height * width)).nonzero(as_tuple=True)
        if len(own):
            down, across = (anchors[own] - start) // width, (anchors[own] - start) % width
            place = torch.stack([across, down, torch.full_like(down, int(stride))], dim=1)
            found[own] = torch.cat([_at_cells(branch, features, (frames[own], down, across)), place], dim=1)
        start += height * width
    return found[:, :-3], found[:, -3:-1], found[:, -1:]


def _at_cells(branch: Any, features: Tensor, cells: Cells) -> Tensor:
    """(N, O) from (B, H, W, C) features."""
    wanted = features.new_zeros(features.shape[:3]).index_put_(cells, features.new_ones(()))
    around = functional.max_pool2d(wanted, 3, stride=1, padding=1).nonzero(as_tuple=True)
    if len(around[0]) > MAX_SPARSE_SHARE * wanted.numel():
        return branch(features.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[cells]
    first, second, last = branch
    hidden = features.new_zeros(*wanted.shape, first.conv.out_channels)
    hidden[around] = _convolved(first, features, around).flatten(1)
    return last(_convolved(second, hidden, cells)).flatten(1)


def _convolved(layer: Any, features: Tensor, cells: Cells) -> Tensor:
    """(N, O, 1, 1) of a 3×3 convolution with its norm and activation."""
    (frames, down, across), (_, height, width, channels) = cells, features.shape
    reach = torch.arange(-1, 2, device=features.device)
    rows, columns = (down[:, None] + reach)[:, :, None], (across[:, None] + reach)[:, None]
    places = ((frames[:, None, None] * height + rows % height) * width + columns % width).flatten()
    outside = ((rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)).flatten()
    windows = features.reshape(-1, channels).index_select(0, places).index_fill_(0, outside.nonzero()[:, 0], 0)
    sums = functional.linear(windows.view(len(frames), -1), layer.conv.weight.permute(0, 2, 3, 1).flatten(1))
    return layer.act(layer.bn(sums[:, :, None, None]))
