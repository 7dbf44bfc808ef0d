"""The steps from a frame to its poses: one finds the boxes, and another may add keypoints or postures to them.

They prepare pixels with the functions that `fit` scores with.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import torch

from datamodules.errors import require
from datamodules.frames import padded
from datamodules.geometry import fitted, plain_matrix, resize_matrix, resized, to_photo, warp
from datamodules.labels import Array, frame_boxes
from datamodules.postures import box_coordinates, cut_box, on_black
from experiments.inference.engines import Engine
from experiments.inference.poses import Frame, Poses
from experiments.runs.trained import TrainedRun
from lightning_modules.metrics.ranking import distinct, pose_scores

Stage = Callable[[Sequence[Frame]], list[Poses]]
CROPS_AT_ONCE = {"cpu": 8, "cuda": 64}


def whole_frames(frames: Sequence[Frame]) -> list[Poses]:
    return [
        poses.holding(np.array([[0.0, 0.0, *poses.size]]), np.ones(1), np.array([""]), np.empty((1, 0, 3)))
        for _, poses in frames
    ]


def detect(run: TrainedRun, engine: Engine, min_score: float, frames: Sequence[Frame]) -> list[Poses]:
    from lightning_modules.yolo import YoloModule, in_photos

    module, found = run.module, []
    assert isinstance(module, YoloModule)
    for given, group in groupby(frames, key=lambda frame: frame.poses.size):
        alike, size = list(group), fitted(np.array(given), run.settings.data.image_size)
        images = np.stack([padded(resized(pixels, size), module.stride) for pixels, _ in alike])
        for (_, poses), rows in zip(alike, module.detections(engine(images), min_score), strict=True):
            boxes, scores, kinds, keypoints = in_photos(_finite(rows), resize_matrix(size / given), np.array(given))
            poses = poses.holding(boxes, scores, np.array(module.classes)[kinds], keypoints)
            # A box that lay wholly in the padding has no area left.
            found.append(poses.select(poses.areas > 0))
    return found


def add_keypoints(run: TrainedRun, engine: Engine, whole: bool, frames: Sequence[Frame]) -> list[Poses]:
    """With `whole`, the crop is the frame as a model trained on whole frames saw it, whatever the boxes."""
    data, skeleton = run.settings.data, run.module.skeleton
    assert skeleton
    crops = [
        (pixels, plain_matrix(box, data.padding, data.image_size))
        for pixels, poses in frames
        for box in (frame_boxes(np.tile(poses.size, (poses.count, 1)), data.padding) if whole else poses.boxes)
    ]
    shape = (len(skeleton.keypoints), 3)
    points = _outputs(run, engine, len(crops), lambda at: warp(*crops[at], data.image_size), shape)
    points[..., :2] = to_photo(points[..., :2], np.array([matrix for _, matrix in crops]).reshape(-1, 2, 3))
    found = []
    for (_, poses), keypoints in zip(frames, _by_frame(points.round(4), frames), strict=True):
        scores = poses.box_scores * pose_scores(keypoints)
        kept = distinct(keypoints, scores, poses.areas, np.zeros(poses.count, int), skeleton)
        found.append(replace(poses, keypoints=keypoints, scores=scores).select(kept))
    return found


def add_postures(run: TrainedRun, engine: Engine, cutoff: float, frames: Sequence[Frame]) -> list[Poses]:
    module, data = run.module, run.settings.data
    animals = [(pixels, poses, at) for pixels, poses in frames for at in range(poses.count)]

    def prepare(animal: int) -> Array:
        pixels, poses, at = animals[animal]
        if not module.skeleton:
            return on_black(cut_box(pixels, poses.boxes[at], data.image_size), data)
        points, confidence = poses.keypoints[[at], :, :2], poses.keypoints[[at], :, 2]
        # An MLP that never met a missing keypoint would read one as a point in its usual place.
        given = confidence > (cutoff if module.plan.flags else 0)
        return box_coordinates(poses.boxes[[at]], points, given)[0].astype(np.float32)

    kinds = _outputs(run, engine, len(animals), prepare, (len(module.classes),)).argmax(axis=1)
    by_frame = zip(frames, _by_frame(np.array(module.classes)[kinds], frames), strict=True)
    return [replace(poses, classes=classes) for (_, poses), classes in by_frame]


def _outputs(
    run: TrainedRun, engine: Engine, count: int, prepare: Callable[[int], Array], shape: Sequence[int]
) -> Array:
    outputs, size = np.empty((count, *shape)), CROPS_AT_ONCE.get(run.module.device.type, CROPS_AT_ONCE["cpu"])
    for start in range(0, count, size):
        inputs = np.stack([prepare(at) for at in range(start, min(count, start + size))])
        outputs[start : start + size] = _finite(engine(inputs)[0])
    return outputs


def _finite(outputs: torch.Tensor) -> Array:
    values = outputs.cpu().numpy()
    require(np.isfinite(values).all(), "The model's output is not finite. Train it again with a lower optim.lr.")
    return values


def _by_frame(rows: Array, frames: Sequence[Frame]) -> list[Array]:
    return np.split(rows, np.cumsum([poses.count for _, poses in frames])[:-1])
