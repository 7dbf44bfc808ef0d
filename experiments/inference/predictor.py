"""What `experiments.load` returns, and the `predict` verb calls."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from datamodules.errors import listed, require
from experiments.inference.box_file import BoxFile
from experiments.inference.chain import build_chain
from experiments.inference.inputs import open_input
from experiments.inference.job import Job
from experiments.inference.network import Network
from experiments.inference.options import Options
from experiments.inference.output_directory import OutputDirectory
from experiments.inference.results import Incomplete, Results
from experiments.runs.trained import TrainedRun


class Predictor:
    def __init__(self, run: TrainedRun, detector: TrainedRun | None = None) -> None:
        self.model, self.detector = Network(run), Network(detector) if detector else None
        self.title = f"Model: {run.title}" + (f"\nDetector: {detector.title}" if detector else "")
        if self.detector:
            require(self.model.family != "yolo", f"{run.folder.path} finds its own boxes. Leave out the detector.")
            require(self.detector.family == "yolo", f"The detector {self.detector.run.folder.path} is no YOLO run.")

    def predict(
        self, source: Any, output: str | Path | None = None, boxes: str | Path | None = None, **options: Any
    ) -> Results:
        """Each frame's animals.

        Args:
            source: The path of an image, a folder of images or a video; an (H, W, 3) array of RGB bytes; or any
                iterable of such arrays.
            output: A folder for the result files. Without one, nothing is written.
            boxes: A COCO file of labels or results, for a model that needs boxes and has no detector.
            options: Those of `experiments.inference.options.Options`, which are the verb's flags.

        Raises:
            Incomplete: The input is damaged. The error holds the results of all that could be read.
        """
        chosen, run = Options(**options), self.model.run
        folder, box_path = (Path(path).expanduser() if path else None for path in (output, boxes))
        path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        directory = OutputDirectory(folder, chosen.overwrite, list(filter(None, [path, box_path]))) if folder else None
        if directory:
            directory.check_usable()
        read = run.module.skeleton if self.model.family == "mlp" else None
        box_file = BoxFile(box_path, read) if box_path else None
        frames = open_input(source, box_file, chosen)
        require(frames.step or not chosen.smooth, "Smoothing needs a sequence. Give a video, or pass fps for images.")
        context = {
            "model": run.title,
            "scale": run.settings.scale,
            "run": str(run.folder.path),
            "detector": self.detector and str(self.detector.run.folder.path),
            "boxes": box_path and str(box_path),
            "input": str(path or "arrays"),
        }
        chain = build_chain(self.model, self.detector, box_file, frames, chosen)
        for note in chain.notes if frames.step else ():
            # A video may take hours, so this does not wait for the summary.
            print(f"Warning: {note}", file=sys.stderr)
        with directory.lock() if directory else nullcontext() as working_directory:
            results = _see_through(Job(frames, chain, chosen, working_directory, context))
            if directory:
                directory.publish(results.summary, chosen.tolerant)
        if results.summary["problems"]:
            raise Incomplete(_shortfall(results), results)
        return results


def _see_through(job: Job) -> Results:
    """Signals reach the main thread alone. With the work in another, Ctrl-C cannot cut a file in mid-row."""
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(job.run)
        try:
            return work.result()
        except (KeyboardInterrupt, SystemExit):
            job.stop.set()
            print(_shortfall(work.result()), file=sys.stderr)
            raise


def _shortfall(results: Results) -> str:
    summary = results.summary
    place = f" are in {summary['output']}" if summary["output"] else " were kept"
    return "\n".join([*listed(summary["problems"]), f"The results of {summary['frames']} frames{place}."])
