"""Pigs in a pen, seen from above, as they move and change posture. Lengths are in pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from datamodules.labels import Array

SHARES = {"lying": 0.61, "sitting": 0.10, "standing": 0.29}
"""Of the pig paper's posture set."""
CHANCE_OF_CHANGE = 0.15
WALL = 14


class Shape(NamedTuple):
    """A posture as seen from above, in shares of the pig's length.

    Attributes:
        rump, trunk, head: Lengths from the tail to the back, on to the shoulder, and on to the nose.
        roll: From -1 to 1, how far the pig lies on one side.
        front_lift, rear_lift: Heights above the floor, which show in the shadow.
    """

    rump: float
    trunk: float
    head: float
    rear_width: float
    front_width: float
    ears: float
    roll: float
    front_lift: float
    rear_lift: float


MEANS = {
    "lying": Shape(0.33, 0.34, 0.36, 0.175, 0.165, 0.075, 0.6, 0.02, 0.02),
    "sitting": Shape(0.21, 0.27, 0.34, 0.185, 0.135, 0.100, 0.0, 0.12, 0.02),
    "standing": Shape(0.34, 0.35, 0.26, 0.140, 0.135, 0.105, 0.0, 0.11, 0.11),
}
SPREAD = Shape(0.025, 0.025, 0.03, 0.014, 0.012, 0.012, 0.15, 0.02, 0.02)
"""Wide enough that no one measure tells the postures apart."""


@dataclass(frozen=True)
class Pig:
    centre: Array
    heading: float
    length: float
    coat: Array
    posture: str
    shape: Shape
    bends: Array

    @property
    def spine(self) -> Array:
        """(4, 2) tail, back, shoulder and nose."""
        angles = self.heading + np.array([-self.bends[0], 0, self.bends[1]])
        steps = self.length * np.array(self.shape[:3])[:, None] * np.c_[np.cos(angles), np.sin(angles)]
        points = np.vstack([np.zeros(2), steps.cumsum(axis=0)])
        return points - points.mean(axis=0) + self.centre


def clip(size: Array, frames: int, rng: np.random.Generator, tempo: float = 1.0) -> Iterator[list[Pig]]:
    """The pigs in each frame of a pen of this width and height. A pig keeps its place in the list.

    Args:
        tempo: The seconds between frames.
    """
    length = size[0] * rng.uniform(0.19, 0.24)
    huddle = size * rng.uniform(0.3, 0.7, 2)
    pigs = []
    for _ in range(rng.integers(8, 13)):
        coat = np.array([228, 186, 176]) * rng.uniform(0.8, 1.05) + rng.normal(0, 6, 3)
        centre = (huddle + rng.normal(0, 0.25 * size)).clip(0.1 * size, 0.9 * size)
        pigs.append(Pig(centre, rng.uniform(0, 2 * np.pi), length * rng.uniform(0.88, 1.12), coat, *_posture(rng)))
    pigs = _make_room(pigs, size, rounds=12)
    for _ in range(frames):
        yield pigs
        pigs = _make_room([_move(pig, rng, tempo) for pig in pigs], size, rounds=2)


def _posture(rng: np.random.Generator) -> tuple[str, Shape, Array]:
    posture = str(rng.choice(list(SHARES), p=list(SHARES.values())))
    shape = Shape(*rng.normal(MEANS[posture], SPREAD).clip(0))
    return posture, shape._replace(roll=shape.roll * rng.choice([-1, 1])), rng.normal(0, [0.15, 0.3])


def _move(pig: Pig, rng: np.random.Generator, tempo: float) -> Pig:
    if rng.random() < tempo * CHANCE_OF_CHANGE:
        posture, shape, bends = _posture(rng)
        pig = replace(pig, posture=posture, shape=shape, bends=bends)
    pace = tempo * {"lying": 0.03, "sitting": 0.1, "standing": 1.0}[pig.posture]
    heading = pig.heading + pace * rng.normal(0, 0.3)
    step = pace * rng.uniform(0, 0.2) * pig.length * np.array([np.cos(heading), np.sin(heading)])
    bends = 0.9**tempo * pig.bends + tempo**0.5 * rng.normal(0, [0.05, 0.12])
    return replace(pig, centre=pig.centre + step, heading=heading, bends=bends)


def _make_room(pigs: list[Pig], size: Array, rounds: int) -> list[Pig]:
    """Push the pigs off the walls and apart, but only so far that they still touch and overlap."""
    spines = np.array([pig.spine for pig in pigs])
    discs = np.concatenate([spines[:, 1:3], (spines[:, :-1] + spines[:, 1:]) / 2], axis=1)
    reach = 0.27 * np.mean([pig.length for pig in pigs])
    others = ~np.eye(len(pigs), dtype=bool)[:, None, :, None]
    shifts = np.zeros((len(pigs), 1, 2))
    for _ in range(rounds):
        gaps = (discs + shifts)[:, :, None, None] - (discs + shifts)
        distances = np.linalg.norm(gaps, axis=-1).clip(1e-3)
        pushes = gaps * ((reach - distances).clip(0) / distances * others)[..., None]
        shifts[:, 0] += 0.2 * pushes.sum(axis=(1, 2, 3))
        ends = spines + shifts
        shifts[:, 0] += (WALL - ends.min(axis=1)).clip(0) - (ends.max(axis=1) - size + WALL).clip(0)
    return [replace(pig, centre=pig.centre + shift) for pig, shift in zip(pigs, shifts[:, 0], strict=True)]
