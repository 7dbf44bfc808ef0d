"""Finished tables in W&B, and the workspace that compares their runs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import wandb

from experiments.files import write_text
from experiments.reports.tables import Table
from experiments.runs import tracking
from experiments.settings import SYMBOLS, WandbSettings

SCORE = "best/val/AP"


def publish(tables: Sequence[Table], output: Path, settings: WandbSettings, uploads_images: bool) -> None:
    """Log each table in its runs' group. Online, also save the workspace, once for each output folder.

    Args:
        uploads_images: Also log the pictures that show the dataset's images, beside each table's plot.
    """
    mode = tracking.chosen_mode(settings)
    if mode == "disabled":
        return
    if mode == "online" and tables:
        print(f"{tracking.ONLINE_MESSAGE}: the tables go to the project {settings.project}.")
    for table in tables:
        named = replace(settings, group=settings.group or table.sweep, name=f"Table {table.name}")
        with tracking.open_run(named, output / "logs", job_type="table", notes=table.caption) as run:
            rows = [list(record.values()) for record in table.records]
            names = [name for name in table.images if uploads_images or name == table.name]
            plots = {f"plots/{name}": wandb.Image(str(output / "tables" / f"{name}.png")) for name in names}
            run.log({f"tables/{table.name}": wandb.Table(list(table.records[0]), rows), **plots})
    saved = output / "sweeps" / "workspace.txt"
    if mode == "online" and not saved.exists():
        with tracking.speaking_to_wandb():
            url = workspace(settings.entity or wandb.Api().default_entity, settings.project).save().url
        write_text(saved, url + "\n")
        print(f"Saved a W&B workspace: {url}")


def workspace(entity: str | None, project: str) -> Any:
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as views

    score = panels.SummaryMetric(SCORE)
    axes = [*map(panels.Config, SYMBOLS.values()), score]
    comparison = [
        panels.ParallelCoordinatesPlot(columns=list(map(panels.ParallelCoordinatesPlotColumn, axes)), title="Switches"),
        panels.ScatterPlot(x=panels.Config("q"), y=score, title="AP against q"),
        panels.BarPlot(metrics=[SCORE], title="Val AP"),
    ]
    training = [
        panels.LinePlot(x="epoch", y=["val/AP"], title="Val AP"),
        panels.LinePlot(x="epoch", y=["train/heatmap_loss"], title="Heatmap loss"),
        panels.MediaBrowser(media_keys=["predictions"]),
    ]
    return views.Workspace(
        entity=entity,
        project=project,
        name="faunapose ablations",
        sections=[
            views.Section(name="Comparison", panels=comparison, is_open=True),
            views.Section(name="Training", panels=training, is_open=True),
        ],
    )
