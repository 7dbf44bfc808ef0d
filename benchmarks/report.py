"""`experiments.report` on three tables of 11 runs × 3 seeds × 1,300 animals, against pycocotools in a bootstrap loop.

The runs' predictions are synthetic: labels with noise. The baseline is one pycocotools scoring, times the resamples.
"""

import io
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from datamodules.files import read_json
from datamodules.formats.coco_results import as_results
from datamodules.grouping import find_resampling_units
from datamodules.labels import Labels, Predictions
from datamodules.synthetic.quadrupeds import write_quadrupeds
from experiments.files import write_bytes, write_json, write_text
from experiments.reports.picture import draw_predictions
from experiments.runs.folder import FORMAT
from experiments.runs.matches_file import write_matches
from experiments.runs.result import data_record
from experiments.runs.results_file import sigma_record
from experiments.sweeping.grid import read_grid
from experiments.sweeping.plan import Plan, make_plan
from lightning_modules.metrics.average_precision import coco_scores, match
from lightning_modules.metrics.intervals import RESAMPLES
from lightning_modules.metrics.ranking import rank_and_suppress

ANIMALS = 1300
SPECIES = 50
EPOCHS = 210


def write_labels(folder: Path, animals: int) -> Path:
    """Rendered animals as AP-10K's 50 species, with most of them in val."""
    write_quadrupeds(folder, animals)
    small, large = (read_json(folder / f"annotations/{split}.json") for split in ("val", "train"))
    test = read_json(folder / "annotations/test.json")
    large["images"] += test["images"]
    large["annotations"] = (large["annotations"] + test["annotations"])[:animals]
    (folder / "annotations/test.json").unlink()
    for split, content in (("train", small), ("val", large)):
        content["categories"] = [content["categories"][0] | {"id": id_, "name": str(id_)} for id_ in range(SPECIES)]
        for number, animal in enumerate(content["annotations"], start=1):
            animal |= {"id": number, "category_id": number % SPECIES}
        write_json(folder / f"annotations/{split}.json", content)
    return folder


def noisy_predictions(labels: Labels, noise: float, rng: np.random.Generator) -> Predictions:
    points = labels.keypoints[labels.usable]
    spread = noise * np.sqrt(labels.areas[labels.usable, None, None]) * rng.lognormal(0, 0.5, (len(points), 1, 1))
    keypoints = np.dstack([rng.normal(points, spread), rng.uniform(0.3, 1, points.shape[:2])])
    return rank_and_suppress(labels, labels.usable, keypoints)


def fill_runs(plan: Plan, noises: list[float]) -> None:
    """Give each of the plan's runs the files that a report reads, with that much noise in its predictions."""
    rng, picture = np.random.default_rng(0), plan.output / "picture.png"
    history = "".join(f"{epoch},{1 / epoch},{70 - 9 / epoch}\n" for epoch in range(1, EPOCHS + 1))
    plan.write_manifests({})
    for job, noise in zip(plan.jobs.values(), noises, strict=True):
        run, labels = job.run, job.run.dataset.split("val")
        predictions = noisy_predictions(labels, noise, rng)
        image_units = find_resampling_units(run.dataset.splits, "video", run.dataset.stated_split_names)["val"]
        if not picture.exists():
            draw_predictions(picture, labels, predictions, "Synthetic")
        write_bytes(run.folder.picture, picture.read_bytes())
        write_matches(run.folder.matches("val"), match(labels, predictions), image_units)
        write_text(run.folder.metrics, "epoch,train/heatmap_loss,val/AP\n" + history)
        result = {
            "format": FORMAT,
            "identity": run.identity,
            "metrics": {"val": coco_scores(labels, predictions), "test": {}},
            "mean_pose": {"val": {"AP": 0.0}},
            "scale": run.settings.scale,
            "code": "synthetic",
            "data": data_record(run.dataset, []) | {"fold": None},
        }
        write_json(run.folder.result, result | sigma_record(labels.skeleton))


def _pycocotools_seconds(labels: Labels) -> float:
    with redirect_stdout(io.StringIO()):
        truth = COCO(labels.file)
        results = truth.loadRes(as_results(noisy_predictions(labels, 0.04, np.random.default_rng(0)), labels))
        start = time.perf_counter()
        scorer = COCOeval(truth, results, "keypoints")
        scorer.evaluate()
        scorer.accumulate()
    return time.perf_counter() - start


def measure(_arguments: Namespace) -> dict[str, Any]:
    with TemporaryDirectory() as scratch:
        grids = [read_grid(name) for name in ("losses", "prompts", "context-length")]
        plan = make_plan(grids, {"data.root": str(write_labels(Path(scratch, "data"), ANIMALS + 50))}, 3, Path(scratch))
        fill_runs(plan, [0.04] * len(plan.jobs))
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "experiments.report", scratch], check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        labels = next(iter(plan.jobs.values())).run.dataset.split("val")
        baseline = _pycocotools_seconds(labels) * RESAMPLES * len(plan.jobs)
    return {
        "ratio": round(baseline / seconds, 1),
        "seconds": round(seconds, 1),
        "baseline_seconds_extrapolated": round(baseline),
        "runs": len(plan.jobs),
        "animals": len(labels.usable),
        "resamples": RESAMPLES,
    }
