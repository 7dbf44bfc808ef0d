"""Paints backgrounds, animals and the things that hide them."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from datamodules.labels import Array
from datamodules.synthetic.anatomy import Body

SUBPIXEL_BITS = 4
MATERIALS = {"dark": (35.0, 28.0, 25.0), "nose": (150.0, 45.0, 60.0), "eye": (8.0, 8.0, 12.0)}


def background(width: int, height: int, rng: np.random.Generator) -> Array:
    """(H, W, 3) blotchy ground with sticks that look a little like legs."""
    cells = int(rng.integers(3, 12))
    blotches = rng.uniform(50, 190, 3) + rng.normal(0, 20, (cells, cells, 1)) + rng.normal(0, 8, (cells, cells, 3))
    canvas = cv2.resize(blotches.clip(0, 255).astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(2, 8)):
        start = rng.uniform(0, [width, height])
        rod(canvas, start, start + rng.normal(0, 20, 2), rng.uniform(0.5, 2.5, 2), rng.uniform(30, 200, 3))
    return canvas


def animal(
    canvas: Array, body: Body, centre: Array, size: float, rng: np.random.Generator
) -> tuple[dict[str, Array], Array]:
    """Paint a body from a random viewpoint, and return its joints and its box in pixels.

    Nearer parts are lighter and cover farther ones. With the way the animal faces, that tells left from right.
    """
    yaw = rng.uniform(-45, 45) + 180 * rng.integers(2)
    view = Rotation.from_euler("yxz", [yaw, rng.uniform(0, 25), rng.uniform(-15, 15)], degrees=True).as_matrix()
    camera = view * [[size], [-size], [1]]
    ends = np.array([[part.start, part.end] for part in body.parts]) @ camera.T
    ends[..., :2] += centre
    radii = np.array([part.radii for part in body.parts]) * size
    coat, marks = rng.uniform(110, 235) * rng.uniform(0.7, 1.1, 3), rng.uniform(40, 240, 3)
    spotted = rng.random() < 0.5
    for index in ends[..., 2].mean(axis=1).argsort():
        part = body.parts[index]
        nearness = (part.start[2] + part.end[2]) / 2 * np.sign(view[2, 2])
        colour = np.array(MATERIALS.get(part.material, coat)) * np.clip(0.85 + 2 * nearness, 0.5, 1.1)
        start, end = ends[index, :, :2]
        rod(canvas, start, end, radii[index] + 0.7, colour * 0.45)
        rod(canvas, start, end, radii[index], colour)
        if spotted and index == 0:
            for share in rng.random(7):
                spot = start + share * (end - start) + rng.uniform(-0.5, 0.5, 2) * radii[0, 0]
                rod(canvas, spot, spot, np.full(2, radii[0, 0] * rng.uniform(0.15, 0.3)), marks)
    low = (ends[..., :2] - radii[..., None]).min(axis=(0, 1)).clip(0)
    high = np.minimum((ends[..., :2] + radii[..., None]).max(axis=(0, 1)), canvas.shape[1::-1])
    return {name: (camera @ joint)[:2] + centre for name, joint in body.joints.items()}, np.r_[low, high - low]


def occluder(canvas: Array, box: Array, rng: np.random.Generator) -> Array:
    """Paint a post or a bush over a part of the box, and return the (H, W) mask of what it hides."""
    start, side = box[:2] + rng.random(2) * box[2:], box[2:].max()
    post = rng.random() < 0.5
    end = start + ([rng.normal(0, 8), side] if post else rng.normal(0, 0.08 * side, 2))
    radii = np.full(2, side * (0.03 if post else 0.09))
    rod(canvas, start, end, radii, rng.uniform([30, 70, 20], [120, 150, 80]))
    mask = np.zeros(canvas.shape[:2], np.uint8)
    rod(mask, start, end, radii, np.full(1, 255))
    return mask > 127


def rod(canvas: Array, start: Array, end: Array, radii: Array, colour: Array) -> None:
    """Paint a tapered bar with round ends."""
    unit = 1 << SUBPIXEL_BITS
    fill = colour.clip(0, 255).tolist()
    for point, radius in zip((start, end), radii, strict=True):
        cv2.circle(
            canvas, (point * unit).astype(int).tolist(), int(radius * unit), fill, -1, cv2.LINE_AA, SUBPIXEL_BITS
        )
    dx, dy = end - start
    if length := np.hypot(dx, dy):
        first, second = np.outer(radii, [-dy, dx]) / length
        corners = np.array([start + first, end + second, end - second, start - first])
        cv2.fillConvexPoly(canvas, (corners * unit).astype(np.int32), fill, cv2.LINE_AA, SUBPIXEL_BITS)
