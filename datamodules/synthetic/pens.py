"""Rendered overhead pig pens, written as an ordinary COCO folder."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from datamodules.formats.records import Record
from datamodules.labels import Array
from datamodules.skeletons import load_skeleton
from datamodules.synthetic import herd
from datamodules.synthetic.painting import rod

SIZE = np.array([384, 256])
CLIP_FRAMES = 6
MIN_CLIPS = 8
HELD_OUT_SHARE = 0.1
Rod = tuple[Array, Array, Array]
"""Its two ends, and their (2,) radii."""


def write_pens(folder: Path, photos: int, postures: bool, seed: int = 0) -> None:
    """With `postures`, one label file whose categories they are. Else train, val and test files of one category."""
    frames = max(1, min(CLIP_FRAMES, photos // MIN_CLIPS))
    clips = -(-photos // frames)
    held_out = max(1, round(HELD_OUT_SHARE * clips))
    kinds = list(herd.SHARES) if postures else ["pig"]
    names = load_skeleton("pig").keypoints
    categories = [{"id": id_, "name": kind, "keypoints": names} for id_, kind in enumerate(kinds, start=1)]
    files: defaultdict[str, Record] = defaultdict(lambda: {"images": [], "annotations": []})
    for name in ("images", "annotations"):
        (folder / name).mkdir(parents=True)
    for number in tqdm(range(clips), "Rendering synthetic pens", leave=False, disable=None):
        content = files["postures" if postures else {0: "val", 1: "test"}.get(number // held_out, "train")]
        scenes = render_clip(min(frames, photos - number * frames), np.random.default_rng([seed, postures, number]))
        for frame, (pixels, pigs) in enumerate(scenes):
            id_, file = number * frames + frame + 1, folder / "images" / f"{number:04}-{frame:03}.jpg"
            file.write_bytes(cv2.imencode(".jpg", pixels[..., ::-1])[1].tobytes())
            size = dict(zip(("width", "height"), SIZE.tolist(), strict=True))
            content["images"].append({"id": id_, "file_name": file.name, "video_id": number, "frame": frame, **size})
            for pig in pigs:
                posture = pig.pop("posture")
                pig |= {"image_id": id_, "category_id": kinds.index(posture) + 1 if postures else 1}
                content["annotations"].append({"id": len(content["annotations"]) + 1, **pig})
    info = {"description": "Synthetic pig pens rendered by faunapose", "synthetic": True}
    for name, content in files.items():
        text = json.dumps({"info": info, "categories": categories, **content})
        (folder / "annotations" / f"{name}.json").write_text(text)


def render_clip(frames: int, rng: np.random.Generator, tempo: float = 1.0) -> Iterator[tuple[Array, list[Record]]]:
    """Each frame's (H, W, 3) RGB bytes, and a record per pig with its `posture` and `track_id`."""
    floor, light = _floor(rng), _across(rng.uniform(0, 2 * np.pi))
    for pigs in herd.clip(SIZE, frames, rng, tempo):
        canvas, records = floor.copy(), []
        for track, pig in sorted(enumerate(pigs), key=lambda item: item[1].shape.front_lift):
            parts, points = _body(pig)
            _paint(canvas, pig, parts, light)
            records.append({"track_id": track, "posture": pig.posture, **_label(parts, points)})
        noise = rng.normal(0, 3, (*SIZE[::-1], 1))
        yield (cv2.GaussianBlur(canvas, (0, 0), 0.6) + noise).clip(0, 255).astype(np.uint8), records


def _floor(rng: np.random.Generator) -> Array:
    """Stained slats between walls, with a feeder."""
    stains = rng.uniform(75, 135) + rng.normal(0, 6, 3) + rng.normal(0, 12, (6, 9, 1))
    canvas = cv2.resize(stains.clip(0, 255).astype(np.uint8), SIZE.tolist(), interpolation=cv2.INTER_CUBIC)
    slats = canvas if rng.random() < 0.5 else canvas.swapaxes(0, 1)
    gaps = np.arange(len(slats)) % rng.integers(8, 14) < 2
    slats[gaps] = slats[gaps] * rng.uniform(0.55, 0.85)
    cv2.rectangle(canvas, (0, 0), (SIZE - 1).tolist(), rng.uniform(130, 200, 3).tolist(), herd.WALL)
    start = SIZE * [rng.uniform(0.1, 0.7), rng.choice([0.06, 0.94])]
    rod(canvas, start, start + np.array([60, 0]), np.full(2, 10.0), np.full(3, rng.uniform(150, 220)))
    return canvas


def _across(angle: float) -> Array:
    return np.array([np.cos(angle), np.sin(angle)])


def _body(pig: herd.Pig) -> tuple[dict[str, list[Rod]], Array]:
    """The pig's parts from the lowest up, and its (6, 2) keypoints. A pig on its side shows its spine on the other."""
    tail, back, shoulder, nose = pig.spine
    shape, unit = pig.shape, pig.length
    ahead, left = _across(pig.heading), _across(pig.heading - np.pi / 2)
    snout, head_left = nose - shoulder, _across(pig.heading + pig.bends[1] - np.pi / 2)
    rear, front = shape.rear_width * unit, shape.front_width * unit
    hip, belly = tail + (back - tail) * min(0.9, rear / (shape.rump * unit)), 0.53 * (rear + front)
    legs = []
    for joint, lift, forward in ((hip, shape.rear_lift, 0.5), (shoulder, shape.front_lift, 0.9)):
        shown = unit * max(0.0, 0.25 - 1.6 * lift)
        for side in (-1, 1):
            way = (0.7 * side + 2.5 * shape.roll) * left + (forward + 0.8 * side * shape.roll) * ahead
            legs.append((joint, joint + shown * way / np.linalg.norm(way), unit * np.array([0.06, 0.025])))
    roots = [shoulder + 0.45 * snout + 0.5 * side * shape.ears * unit * head_left for side in (1, -1)]
    tips = [
        shoulder + 0.55 * snout + (side - 0.5 * shape.roll) * 1.3 * shape.ears * unit * head_left for side in (1, -1)
    ]
    parts = {
        "legs": legs,
        "trunk": [
            (shoulder + 0.25 * snout, nose - 0.1 * snout, np.array([0.75 * front, 0.04 * unit])),
            (hip, back, np.array([rear, belly])),
            (back, shoulder, np.array([belly, front])),
        ],
        "details": [
            *((root, tip, unit * np.array([0.04, 0.02])) for root, tip in zip(roots, tips, strict=True)),
            (nose - 0.08 * snout, nose - 0.08 * snout, np.full(2, 0.03 * unit)),
            (tail, tail + 0.1 * (tail - back), np.full(2, 0.012 * unit)),
        ],
    }
    ridge = -0.5 * shape.roll * left
    return parts, np.array([tail, back + ridge * belly, shoulder + ridge * front, nose, *tips])


def _paint(canvas: Array, pig: herd.Pig, parts: dict[str, list[Rod]], light: Array) -> None:
    shadow = np.zeros(canvas.shape[:2], np.uint8)
    front, rear = pig.shape.front_lift, pig.shape.rear_lift
    lifts = [(front, front), (rear, (front + rear) / 2), ((front + rear) / 2, front)]
    for (start, end, radii), (first, second) in zip(parts["trunk"], lifts, strict=True):
        rod(shadow, start + light * first * pig.length, end + light * second * pig.length, radii, np.full(1, 255))
    cv2.copyTo(cv2.convertScaleAbs(canvas, alpha=0.62), shadow, canvas)
    for start, end, radii in parts["legs"]:
        rod(canvas, start, end, radii, 0.72 * pig.coat)
    ridge = -0.5 * pig.shape.roll * _across(pig.heading - np.pi / 2)
    for share, shade in ((1, 0.6), (0.9, 0.8), (0.68, 0.9), (0.35, 1.0)):
        for start, end, radii in parts["trunk"]:
            first, second = (1 - share) * np.outer(radii, ridge)
            rod(canvas, start + first, end + second, share * radii, shade * pig.coat)
    for start, end, radii in parts["details"]:
        rod(canvas, start, end, radii, pig.coat * [0.85, 0.58, 0.6])


def _label(parts: dict[str, list[Rod]], points: Array) -> Record:
    """The box and outline are of the whole pig, also where another lies over it."""
    mask = np.zeros(SIZE[::-1], np.uint8)
    for start, end, radii in (part for group in parts.values() for part in group):
        rod(mask, start, end, radii, np.full(1, 255))
    contours, _ = cv2.findContours(
        cv2.inRange(mask, np.array(128), np.array(255)), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    outline = cv2.approxPolyDP(max(contours, key=cv2.contourArea), 0.7, closed=True)
    inside = ((points >= 0) & (points <= SIZE - 1)).all(axis=1, keepdims=True)
    return {
        "bbox": list(cv2.boundingRect(outline)),
        "area": cv2.contourArea(outline),
        "segmentation": [outline.ravel().tolist()],
        "iscrowd": 0,
        "keypoints": (np.c_[points.round(2), np.full(len(points), 2)] * inside).ravel().tolist(),
        "num_keypoints": int(inside.sum()),
    }
