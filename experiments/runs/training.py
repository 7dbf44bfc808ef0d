"""One run, from its settings to its result."""

from lightning.pytorch.loggers import WandbLogger

from datamodules.membership import SplitMembership
from experiments.files import write_text
from experiments.reports.text import describe_data
from experiments.runs import tracking
from experiments.runs.assembly import RunCLI
from experiments.runs.launch import check_rank, is_first_process
from experiments.runs.membership import CHECKPOINT_KEY, read_inherited_membership
from experiments.runs.result import write_result
from experiments.runs.run import Run
from experiments.runs.suitability import absent_classes, require_suited
from lightning_modules import hardware


def train(run: Run, needs_model: bool = False) -> bool:
    """Train or resume the run, unless it is finished. Returns whether this process finished it.

    Args:
        needs_model: Train a finished run again if its checkpoint is gone. A table needs the run's results alone.
    """
    settings, dataset, folder = run.settings, run.dataset, run.folder

    def is_done() -> bool:
        return folder.has_model if needs_model else folder.finished

    check_rank(settings.trainer)
    require_suited(settings.model, dataset, folder.beside)
    folder.require_free_for(run.identity)
    if not is_first_process():
        if not is_done():
            _fit(RunCLI(run))
        return False

    notes = dataset.notes + absent_classes(settings.model, dataset)
    print(f"Scale {settings.scale}, data: {describe_data(dataset)}", *notes, sep="\n", flush=True)
    if settings.model.task != "posture" and dataset.has_keypoints and not dataset.skeleton.mirror:
        print(
            "Flipping is off: the keypoint names do not give all left-right pairs. List them in a --data.skeleton file."
        )
    if not is_done():
        # Built before the folder is touched, so that a mistake in the settings leaves nothing behind.
        cli = RunCLI(run)
        inherited = read_inherited_membership(settings)
        membership_json = SplitMembership.from_splits(dataset.splits).merge(inherited).to_json()
        # `model.start_from` may name a checkpoint that was copied out of its run directory.
        cli.checkpoint_io.extra_fields[CHECKPOINT_KEY] = membership_json
        # Processes that a launcher started are already waiting for this one, and would time out.
        with folder.locked(wait=not cli.environment.creates_processes_externally):
            folder.require_free_for(run.identity)
            if not is_done():
                if folder.finished:
                    print(f"{folder.best} is missing or damaged, so the run is trained again.")
                    print(f"Moved its earlier results to {folder.archive_files()}.")
                folder.start(run.identity, settings)
                write_text(folder.splits, membership_json)
                _fit_and_score(cli, run)
                return True
    print("This run is already finished.")
    return False


def _fit(cli: RunCLI) -> None:
    try:
        cli.trainer.fit(cli.model, cli.datamodule, ckpt_path=cli.folder.last if cli.folder.last.exists() else None)
    except SystemExit as stop:
        # Lightning turns Ctrl-C into exit code 1, which would read as a failure.
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from stop
        raise


def _fit_and_score(cli: RunCLI, run: Run) -> None:
    folder = run.folder
    if cli.model.started_from:
        print(f"Starting from {cli.model.started_from}.")
    print(f"Training into {folder.path} on {hardware.describe(cli.device)}, in {cli.trainer.precision}.", flush=True)
    with tracking.tracked(run) as log:
        cli.trainer.logger = WandbLogger(experiment=log) if log else None
        _fit(cli)
        write_result(cli, run.identity)
        # The optimiser's state is twice the size of the weights, and of no more use.
        folder.last.unlink()
