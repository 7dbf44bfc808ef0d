"""A posture run's time budget and identities on synthetic pen videos that no training has seen, against their truth.

An identity switch is a pig being found under another track than it was last found under.
"""

from argparse import Namespace
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import experiments
from benchmarks.footage import write_video
from datamodules.formats.records import Record
from datamodules.synthetic.pens import SIZE, render_clip
from experiments.inference.poses import NO_TRACK, Poses
from lightning_modules.metrics.boxes import partners

RATE = 5
SECONDS = 60
SEEDS = (101, 102, 103)


def identity_switches(found: list[Poses], truth: list[list[Record]]) -> int:
    last: dict[int, int] = {}
    switches = 0
    for poses, pigs in zip(found, truth, strict=True):
        poses, boxes = poses.select(poses.tracks != NO_TRACK), np.array([pig["bbox"] for pig in pigs], dtype=float)
        for row, pig in zip(*partners(poses.boxes[:, None], boxes), strict=True):
            id_, track = pigs[pig]["track_id"], poses.tracks[row]
            switches, last[id_] = switches + int(last.get(id_, track) != track), track
    return switches


def measure(arguments: Namespace) -> dict[str, Any]:
    model = experiments.load(arguments.run)
    figures: dict[str, Any] = {}
    errors = []
    for seed in SEEDS:
        frames, truth = zip(*render_clip(RATE * SECONDS, np.random.default_rng(seed), 1 / RATE), strict=True)
        with TemporaryDirectory() as scratch:
            results = model.predict(write_video(Path(scratch, "pen.mp4"), frames, (SIZE[0], SIZE[1]), RATE))
        pen, counts = results.summary["time_budget"], Counter(pig["posture"] for pigs in truth for pig in pigs)
        shares = {name: (share, 100 * counts[name] / counts.total()) for name, share in pen["postures"].items()}
        errors += [abs(ours - true) for ours, true in shares.values()]
        figures[f"pen_{seed}"] = {
            **{name: f"{ours:.1f}% for {true:.1f}%" for name, (ours, true) in shares.items()},
            "unseen": round(pen["unseen"], 1),
            "pigs": len(truth[0]),
            "estimated_pigs": pen["animals"],
            "tracks": results.summary["tracks"],
            "identity_switches": identity_switches(list(results), list(truth)),
        }
    return {"worst_error": round(max(errors), 1), **figures}
