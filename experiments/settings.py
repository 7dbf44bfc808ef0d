"""All the settings of a run. Free of heavy imports, so that `--help` is quick."""

from dataclasses import dataclass, field, replace
from typing import Literal

from datamodules.errors import require
from datamodules.settings import DataSettings, require_between
from lightning_modules.settings import ModelSettings, OptimSettings

Scale = Literal["demo", "cpu", "paper"]
SYMBOLS = {
    "model.templates": "T_p",
    "model.conditional": "P_q",
    "model.context_length": "q",
    "model.spatial_loss": "L_S",
    "model.feature_loss": "L_Q",
    "model.attention": "A",
    "data.per_species": "animals",
}
"""The paper's names for the switches, and other short ones for tables."""
SCARCITY = "data.per_species"
"""A table that sweeps this compares its rows among those with equally many animals."""


@dataclass
class TrainerSettings:
    """Duration and hardware.

    Args:
        max_epochs: Epochs to train.
        patience: Stop when this many epochs have brought no better val score.
        min_epoch_steps: The floor for small data: an epoch passes over the samples until it has this many steps.
        check_val_every_n_epoch: Epochs between validations. The last epoch is always validated.
        accelerator: "auto" takes a CUDA GPU where there is one, else the CPU.
        devices: Processes per node, each with a GPU of its own where GPUs are used.
        num_nodes: Machines, under torchrun or Slurm.
        precision: "auto" takes the lowest that the hardware computes natively.
        compile: Use torch.compile. By default only for long runs on recent GPUs.
    """

    max_epochs: int = 210
    patience: int | None = None
    min_epoch_steps: int = 10
    check_val_every_n_epoch: int = 10
    accelerator: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    devices: int = 1
    num_nodes: int = 1
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"] = "auto"
    compile: bool | None = None

    def __post_init__(self) -> None:
        counts = ("max_epochs", "patience", "min_epoch_steps", "check_val_every_n_epoch", "devices", "num_nodes")
        require_between(self, "trainer", 1, 1_000_000, *counts)


@dataclass
class WandbSettings:
    """Weights & Biases.

    Args:
        mode: "auto" follows WANDB_MODE and `wandb offline`, and else logs online only after `wandb login`.
        project: The project to log to.
        entity: The team or user that owns it.
        group: A group for the run.
        name: The run's name. By default its folder's.
        upload_images: Also log pictures of predictions, which show your images. Those of synthetic data always are.
    """

    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    project: str = "faunapose"
    entity: str | None = None
    group: str | None = None
    name: str | None = None
    upload_images: bool = False


@dataclass
class Settings:
    """The run.

    Args:
        scale: By default "paper" when data is given, else "demo".
        seed: Of the starting weights, the templates, the order of samples and their augmentation.
    """

    scale: Scale | None = None
    seed: int = 0
    model: ModelSettings = field(default_factory=ModelSettings)
    data: DataSettings = field(default_factory=DataSettings)
    optim: OptimSettings = field(default_factory=OptimSettings)
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    wandb: WandbSettings = field(default_factory=WandbSettings)

    def __post_init__(self) -> None:
        require(0 <= self.seed < 2**32, f"seed is {self.seed}: it must be from 0 to {2**32 - 1}.")
        processes = self.trainer.devices * self.trainer.num_nodes
        require(
            self.data.batch_size % processes == 0,
            f"data.batch_size is {self.data.batch_size}, for all devices together: make it a multiple of {processes}.",
        )

    def with_default_split_version(self, version: int) -> "Settings":
        """Return these settings with `data.split_version` set to `version`, unless it is already set."""
        return replace(self, data=replace(self.data, split_version=self.data.split_version or version))
