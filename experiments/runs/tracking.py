"""Logging to Weights & Biases."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import wandb
from wandb.sdk.lib.wbauth import read_netrc_auth

from datamodules.errors import UserError, gist
from experiments.config import as_flat, flatten
from experiments.reports.picture import read_picture
from experiments.runs.run import Run
from experiments.settings import SYMBOLS, WandbSettings

UPLOADS = "run"
"""The folder, among a W&B run's files, that holds the run folder's light files."""
ONLINE_MESSAGE = "Logging to W&B online"
opened_run_ids: set[str] = set()


def read_wandb_settings() -> wandb.Settings:
    """Read W&B's own settings: the files that `wandb offline` and `wandb login --host` write, then its variables."""
    config_directory = Path(os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb").expanduser()
    settings = wandb.Settings(silent=True, settings_system=str(config_directory / "settings"))
    # The first pass reads the working directory's file, and the second that of WANDB_DIR.
    for _ in range(2):
        settings.update_from_system_settings()
        settings.update_from_env_vars(dict(os.environ))
    return settings


def is_logged_in(settings: wandb.Settings) -> bool:
    with speaking_to_wandb():
        return bool(settings.api_key or settings.identity_token_file or read_netrc_auth(host=settings.base_url))


def under_agent() -> bool:
    return "WANDB_SWEEP_ID" in os.environ


def chosen_mode(settings: WandbSettings) -> str:
    """Return "online", "offline" or "disabled"."""
    if settings.mode in ("offline", "disabled"):
        return settings.mode
    wandb_settings = read_wandb_settings()
    if settings.mode == "auto" and wandb_settings.mode in ("offline", "dryrun", "disabled"):
        return wandb_settings.mode.replace("dryrun", "offline")
    if is_logged_in(wandb_settings):
        return "online"
    if settings.mode == "online" or os.environ.get("WANDB_MODE"):
        raise UserError(
            "W&B is set to log online, but there is no login. Run `wandb login`, or pass --wandb.mode offline."
        )
    return "offline"


def may_upload_images(run: Run) -> bool:
    """This holds for offline logs too, because `wandb sync` uploads them later."""
    return run.settings.wandb.upload_images or run.dataset.synthetic


@contextmanager
def speaking_to_wandb() -> Iterator[None]:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    try:
        yield
    except wandb.Error as error:
        raise UserError(f"W&B failed ({error}). Pass --wandb.mode offline to go on without its server.") from error


@contextmanager
def open_run(settings: WandbSettings, folder: Path, **options: Any) -> Iterator[wandb.Run]:
    """A W&B run that ends with the block, as failed if the block raises."""
    # No banners, and no system monitor: it asks cloud metadata addresses about the machine.
    quiet = wandb.Settings(
        silent=True,
        console="off",
        x_disable_stats=True,
        x_disable_machine_info=True,
        x_stats_coreweave_metadata_base_url="http://127.0.0.1:9",
    )
    # An agent has already chosen the run and its project.
    place = {} if under_agent() else {"project": settings.project, "entity": settings.entity}
    options |= {"group": settings.group, "name": settings.name, "mode": chosen_mode(settings), **place}
    folder.mkdir(parents=True, exist_ok=True)
    with speaking_to_wandb():
        run = wandb.init(dir=folder, settings=quiet, **options)
    opened_run_ids.add(run.id)
    code = 1
    try:
        yield run
        code = 0
    finally:
        run.finish(exit_code=code)


@contextmanager
def tracked(run: Run) -> Iterator[wandb.Run | None]:
    """The W&B run of a training, or None where W&B is disabled. The finished run's results are added at the end."""
    settings, folder, mode = run.settings.wandb, run.folder, chosen_mode(run.settings.wandb)
    if mode == "disabled":
        yield None
        return
    flat = as_flat(run.settings)
    # W&B's panels read a dot as nesting, so the switches also go under their symbols.
    config = flat | {symbol: flat[key] for key, symbol in SYMBOLS.items()} | {"identity": run.identity}
    own = {"id": folder.read_marker()["wandb_id"], "resume": "allow" if mode == "online" else None}
    with open_run(settings, folder.path, config=config, job_type="train", **{} if under_agent() else own) as log:
        log.name = settings.name or folder.path.resolve().name
        if mode == "online":
            images = "with pictures of the data" if may_upload_images(run) else "without images (--wandb.upload_images)"
            print(f"{ONLINE_MESSAGE}, {images}: {log.url}", flush=True)
        yield log
        _log_result(log, run)


def replay(run: Run) -> None:
    """Log a run that finished earlier, so that the W&B sweep which asked for it is whole."""
    with tracked(run) as log:
        for row in run.folder.read_metrics() if log and run.folder.metrics.exists() else []:
            log.log(row, step=int(row["step"]))  # type: ignore[union-attr]


@contextmanager
def report_early_failure(log_directory: Path) -> Iterator[None]:
    """If the block raises before `wandb.init`, end the agent's run as failed. The server would list it as running."""
    try:
        yield
    except BaseException as error:
        if under_agent() and os.environ.get("WANDB_RUN_ID") not in opened_run_ids:
            with suppress(UserError), open_run(WandbSettings(), log_directory, notes=gist(error)) as run:
                run.finish(exit_code=1)
        raise


def _log_result(log: wandb.Run, run: Run) -> None:
    folder, uploads_images = run.folder, may_upload_images(run)
    result = folder.read_result()
    log.config.update({"code": result["code"]}, allow_val_change=True)
    picture = folder.get_picture(run.settings.data.reported_split, run.settings.data.fold)
    if uploads_images and read_picture(picture):
        log.log({"predictions": wandb.Image(str(picture))})
    for split, scores in result["metrics"].items():
        log.summary.update({f"best/{split}/{name}": value for name, value in flatten(scores).items()})
    uploads = Path(log.dir) / UPLOADS
    uploads.mkdir(exist_ok=True)
    for file in filter(Path.exists, folder.light_files):
        if uploads_images or file not in folder.image_files:
            log.save(shutil.copy(file, uploads), base_path=log.dir, policy="end", glob=False)
