"""What a run shows while it trains."""

import sys
import time
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from experiments.reports.text import duration

WARM_STEPS = 3
TIMED_STEPS = 10


def progress_bar(title: str, total: int | None, **more: Any) -> Any:
    # In a log file each refresh is a new line, so there they are rare.
    interval, end = (0.2, "") if sys.stderr.isatty() else (60, "\n")
    pace = {"mininterval": interval, "maxinterval": interval, "delay": interval, "smoothing": 0.05}
    return tqdm(desc=title, total=total, leave=False, bar_format="{l_bar}{bar}{r_bar}" + end, **pace, **more)


class Progress:
    """A bar over all the steps, the expected duration after the first few, and a line per epoch."""

    def __init__(self, done: int, total: int, shown: bool) -> None:
        self.shown, self.left, self.taken = shown, total - done, 0
        self.bar = progress_bar("Training", total, initial=done, disable=not shown)
        if done:
            self.say(f"Resuming from step {done} of {total}.")

    def step(self) -> None:
        self.taken += 1
        self.bar.update()
        if self.taken == WARM_STEPS:
            self._timed_from = time.monotonic()
        elif self.taken == WARM_STEPS + TIMED_STEPS:
            seconds = (time.monotonic() - self._timed_from) / TIMED_STEPS * self.left
            self.say(f"Expected duration: about {duration(seconds)} for {self.left} steps, plus validation.")

    def epoch(self, row: Mapping[str, float | None], watched: str) -> None:
        score = f", val {watched} {row[f'val/{watched}']:.1f}" if f"val/{watched}" in row else ""
        self.say(f"Epoch {row['epoch']}: loss {row['train/loss']:.3f}{score}")

    def close(self) -> None:
        self.bar.close()

    def say(self, line: str) -> None:
        if self.shown:
            if sys.stderr.isatty():
                self.bar.clear()
            print(line, flush=True)
