"""The callback that watches a run's losses and keeps its metrics and checkpoints."""

import csv
import io
import math
import sys
import time
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from torch import Tensor

from datamodules.errors import require
from experiments.files import write_text
from experiments.runs.folder import RunFolder
from experiments.runs.progress import Progress
from experiments.settings import Settings

CHECK_EVERY_STEPS = 100
"""Reading a loss makes the host wait for the device, so losses are summed there and read in between."""
SAVE_EVERY_SECONDS = 120
Row = dict[str, float | None]


class Recorder(Callback):
    """Checkpoints at epoch ends only, from where a run resumes exactly: after each validation and every few minutes."""

    def __init__(self, folder: RunFolder, settings: Settings, epoch_steps: int) -> None:
        self.folder, self.seed, self.epoch_steps = folder, settings.seed, epoch_steps
        self.val_every, self.patience = settings.trainer.check_val_every_n_epoch, settings.trainer.patience
        self.watched = settings.model.watched
        self.rows: list[Row] = []
        self.best, self.rose_at = -math.inf, 0
        self._started = self._saved = time.monotonic()
        self._sums: dict[str, Tensor] = {}

    @property
    def seconds(self) -> float:
        """Since the run began, over all its sittings, without the work that a kill threw away."""
        return time.monotonic() - self._started

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "best": self.best, "rose_at": self.rose_at, "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows, self.best, self.rose_at = state_dict["rows"], state_dict["best"], state_dict["rose_at"]
        self._started -= state_dict["seconds"]

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        # From its loops' counters Lightning would end the saved epoch again. The step alone tells where a run is.
        checkpoint.pop("loops", None)
        checkpoint["stopped"] = trainer.should_stop

    def on_load_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        steps = trainer.fit_loop.epoch_loop.automatic_optimization.optim_progress.optimizer.step
        steps.total.completed = checkpoint["global_step"]
        trainer.should_stop = checkpoint["stopped"]

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        agrees = trainer.strategy.broadcast(trainer.global_step) == trainer.global_step
        require(
            trainer.strategy.reduce_boolean_decision(agrees),
            f"The nodes see different checkpoints in {self.folder.path}. Put --output on a shared file system.",
        )
        self._progress = Progress(trainer.global_step, trainer.max_steps, shown=trainer.is_global_zero)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        entropy = np.random.SeedSequence([self.seed, trainer.global_step, trainer.global_rank])
        torch.manual_seed(int(entropy.generate_state(1)[0]))
        end = trainer.global_step + self.epoch_steps
        due = end == trainer.max_steps or end % (self.val_every * self.epoch_steps) == 0
        trainer.check_val_every_n_epoch = 1 if due else sys.maxsize
        self._sums, pl_module.val_scores = {}, {}

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self._sums = {name: self._sums.get(name, 0) + value.detach() for name, value in outputs.items()}
        steps = batch_idx + 1
        if steps % CHECK_EVERY_STEPS == 0 or steps == self.epoch_steps:
            self._means = {
                f"train/{name}": float(trainer.strategy.reduce(total / steps)) for name, total in self._sums.items()
            }
            self._require_finite(math.isfinite(self._means["train/loss"]), "The loss is", trainer)
        self._progress.step()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        scores = pl_module.val_scores
        epoch = trainer.global_step // self.epoch_steps
        row: Row = {
            "epoch": epoch,
            "step": trainer.global_step,
            "seconds": round(self.seconds, 1),
            "lr": trainer.optimizers[0].param_groups[0]["lr"],
            **self._means,
            **{f"val/{name}": value for name, value in scores.items()},
        }
        self.rows.append(row)
        self._progress.epoch(row, self.watched)
        for logger in trainer.loggers:
            logger.log_metrics({name: value for name, value in row.items() if value is not None}, trainer.global_step)
        if trainer.is_global_zero:
            self._write_metrics()
        score = scores.get(self.watched)
        if score is not None:
            # A model that has not begun to score has not stopped improving.
            if score > self.best or not self.best:
                self.rose_at = epoch
            if self.patience and epoch - self.rose_at >= self.patience:
                trainer.should_stop = True
                self._progress.say(f"Stopping: val {self.watched} has not risen since epoch {self.rose_at}.")
        if scores or trainer.strategy.broadcast(time.monotonic() - self._saved > SAVE_EVERY_SECONDS):
            self._save(trainer, pl_module, score)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._progress.close()

    def _save(self, trainer: Trainer, module: Any, score: float | None) -> None:
        # A finite loss can still have had a non-finite gradient.
        finite = torch.stack([parameter.sum() for parameter in module.parameters()]).isfinite().all()
        self._require_finite(bool(finite), "The weights are", trainer)
        # The best goes first, so that the last never tells of a best that is not on disk.
        if score is not None and score >= self.best:
            self.best = score
            trainer.save_checkpoint(self.folder.best, weights_only=True)
        trainer.save_checkpoint(self.folder.last, weights_only=False)
        self._saved = time.monotonic()

    def _require_finite(self, finite: bool, subject: str, trainer: Trainer) -> None:
        require(
            finite,
            f"{subject} not finite at step {trainer.global_step}, so the run has stopped. "
            "Start a new one with a lower --optim.lr, or with --trainer.precision 32-true.",
        )

    def _write_metrics(self) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(dict.fromkeys(name for row in self.rows for name in row)))
        writer.writeheader()
        writer.writerows(self.rows)
        write_text(self.folder.metrics, text.getvalue())
