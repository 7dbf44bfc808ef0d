"""A jointed quadruped in three dimensions: x forwards, y up, z to its right. Its back is about one unit long."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from datamodules.labels import Array


class Build(NamedTuple):
    """A species' proportions."""

    leg: float
    neck: float
    head: float
    girth: float
    tail: float


BUILDS = {
    "strider": Build(leg=0.85, neck=0.45, head=0.34, girth=0.17, tail=0.35),
    "prowler": Build(leg=0.60, neck=0.26, head=0.26, girth=0.15, tail=0.65),
    "grazer": Build(leg=0.62, neck=0.32, head=0.36, girth=0.24, tail=0.25),
}


class Part(NamedTuple):
    """A tapered rod, and the material that it is painted in."""

    start: Array
    end: Array
    radii: tuple[float, float]
    material: str


@dataclass
class Body:
    joints: dict[str, Array]
    parts: list[Part]


def _heading(pitch: float, yaw: float = 0.0) -> Array:
    """A unit vector, `pitch` degrees above forwards and `yaw` degrees to the right."""
    up, right = np.radians([pitch, yaw])
    return np.array([np.cos(up) * np.cos(right), np.sin(up), np.cos(up) * np.sin(right)])


def pose(species: str, rng: np.random.Generator) -> Body:
    """An animal of its own proportions in a random pose, with AP-10K's keypoints as its joints."""
    build = Build(*(np.array(BUILDS[species]) * rng.uniform(0.85, 1.15, 5)))
    neck, rump = np.array([0.5, 0.08, 0.0]), np.array([-0.5, 0.0, 0.0])
    tail_root = rump + build.girth * _heading(145)
    tail_tip = tail_root + build.tail * _heading(rng.uniform(120, 250), rng.uniform(-30, 30))
    body = Body(
        {"neck": neck, "root_of_tail": tail_root},
        [
            Part(rump, neck - [0.1, 0.08, 0], (build.girth, build.girth * 1.1), "coat"),
            Part(tail_root, tail_tip, (0.04, 0.02), "coat"),
        ],
    )
    _add_head(body, build, rng)
    for side, sign in (("left", -1), ("right", 1)):
        for names, x, bend in ((("shoulder", "elbow", "front_paw"), 0.36, -1), (("hip", "knee", "back_paw"), -0.42, 1)):
            top = np.array([x, -0.08, sign * build.girth * 0.8])
            swing = -90 + rng.uniform(-38, 38)
            middle = top + build.leg / 2 * _heading(swing + 10 * bend)
            paw = middle + build.leg / 2 * _heading(swing - rng.uniform(0, 50))
            body.joints |= {f"{side}_{name}": at for name, at in zip(names, (top, middle, paw), strict=True)}
            body.parts += [
                Part(top, middle, (0.09, 0.05), "coat"),
                Part(middle, paw, (0.05, 0.035), "coat"),
                Part(paw, paw, (0.05, 0.05), "dark"),
            ]
    return body


def _add_head(body: Body, build: Build, rng: np.random.Generator) -> None:
    lift, turn = rng.uniform(-35, 70), rng.uniform(-35, 35)
    skull = body.joints["neck"] + build.neck * _heading(lift, turn)
    pitch = lift / 2 - rng.uniform(15, 55)
    forwards, up = _heading(pitch, turn), _heading(pitch + 90, turn)
    nose = body.joints["nose"] = skull + build.head * forwards
    body.parts += [
        Part(body.joints["neck"], skull, (0.12, 0.09), "coat"),
        Part(skull, nose, (0.125, 0.06), "coat"),
        Part(nose + 0.01 * forwards, nose + 0.01 * forwards, (0.045, 0.045), "nose"),
    ]
    for side, sign in (("left", -1), ("right", 1)):
        outwards = sign * np.cross(forwards, up)
        eye = body.joints[f"{side}_eye"] = skull + 0.06 * forwards + 0.05 * up + 0.09 * outwards
        ear = skull - 0.05 * forwards + 0.1 * up + 0.06 * outwards
        body.parts += [
            Part(eye, eye, (0.035, 0.035), "eye"),
            Part(ear, ear + 0.13 * up + 0.04 * outwards, (0.04, 0.015), "coat"),
        ]
