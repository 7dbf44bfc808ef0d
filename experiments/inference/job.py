"""One pass over an input. Decoding, the networks, the overlay and the tables each run in threads of their own."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import Any

from experiments.files import write_json
from experiments.inference import outputs
from experiments.inference.budget import Budget
from experiments.inference.chain import Chain
from experiments.inference.deeplabcut_file import write_deeplabcut
from experiments.inference.identities import Tracker, only_animal
from experiments.inference.options import Options
from experiments.inference.overlap import ahead, batches_ahead
from experiments.inference.overlay import Painter, overlay_writer
from experiments.inference.poses import NO_TRACK, Frame, Poses
from experiments.inference.results import Results
from experiments.inference.rows import RowFiles
from experiments.inference.smoothing import smoothed
from experiments.inference.source import Source
from experiments.runs.folder import FORMAT
from experiments.runs.progress import progress_bar


@dataclass
class Job:
    """Set `stop` to end it early, with whole files for the frames so far. `context` goes into the summary."""

    source: Source
    chain: Chain
    options: Options
    folder: Path | None
    context: dict[str, Any]
    stop: Event = field(default_factory=Event)

    def run(self) -> Results:
        source, chain, options = self.source, self.chain, self.options
        with ExitStack() as stack:
            stack.enter_context(chain.running())
            results = Results(chain.skeleton, self.folder)
            files = self.folder and RowFiles(self.folder, chain, bool(options.smooth), stack)
            stream = self._poses(stack)
            bar = stack.enter_context(progress_bar("Predicting", source.expected, unit="frame"))
            detections, tracks = 0, NO_TRACK
            for poses in smoothed(stream, options.smooth, options.cutoff) if options.smooth else stream:
                results.append(poses)
                if files:
                    files.write(poses)
                detections, tracks = detections + poses.count, int(poses.tracks.max(initial=tracks))
                bar.update()
        results.summary = {"frames": len(results), "detections": detections, "tracks": source.step and tracks}
        self._sum_up(results)
        return results

    def _poses(self, stack: ExitStack) -> Iterator[Poses]:
        # Closed in reverse, each step ends its threads before the one that feeds it.
        frames = stack.enter_context(closing(iter(self.source)))
        batches = stack.enter_context(closing(batches_ahead(frames, self.chain.batch)))
        wanted = takewhile(lambda _: not self.stop.is_set(), batches)
        found = self._tracked(stack.enter_context(closing(ahead(self.chain, wanted, self.chain.threads))))
        if not (self.folder and self.options.overlay):
            return (frame.poses for frame in found)
        write = overlay_writer(self.folder, Painter(self.chain, self.options.cutoff), self.source.step, stack)

        def draw(frame: Frame) -> Poses:
            write(frame)
            return frame.poses

        return stack.enter_context(closing(ahead(draw, found)))

    def _tracked(self, batches: Iterator[list[Frame]]) -> Generator[Frame, None, None]:
        step, whole = self.source.step, self.chain.boxes_from == "whole frame"
        track = step and (only_animal if whole else Tracker(step, self.options))
        for batch in batches:
            yield from (frame._replace(poses=track(frame.poses)) if track else frame for frame in batch)

    def _sum_up(self, results: Results) -> None:
        source, chain, folder = self.source, self.chain, self.folder
        notes, problems, budget = [*chain.notes, *source.notes], list(source.problems), None
        if self.stop.is_set():
            last = results[-1] if results else None
            where = (
                f"after frame {last.frame}" + (f", {last.time:.2f} s" if last.time else "") if last else "at the start"
            )
            problems.append(f"Stopped {where}.")
        if folder and chain.skeleton.keypoints:
            notes += write_deeplabcut(folder / outputs.DEEPLABCUT, results, tracked=bool(source.step))
        if chain.postures and source.step and results:
            budget = Budget(results, list(chain.categories), source.end, self.options.animals)
            if folder:
                from experiments.inference.budget_files import write_budget

                write_budget(folder, budget, self.context["model"])
        results.summary |= self.context | {
            "format": FORMAT,
            "complete": not problems,
            "problems": problems,
            "notes": notes,
            "boxes_from": chain.boxes_from,
            "engine": chain.engine,
            "keypoints": list(chain.skeleton.keypoints),
            "categories": chain.categories,
            "time_budget": budget and budget.pen(),
            "options": asdict(self.options),
            "output": folder and str(folder),
            "files": [*outputs.present(folder), outputs.SUMMARY] if folder else [],
        }
        if folder:
            write_json(folder / outputs.SUMMARY, results.summary)
