"""Builds a run's DataModule, model and Trainer with LightningCLI."""

import logging
import warnings
from dataclasses import asdict
from functools import partial

import torch
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.strategies import DDPStrategy

from datamodules.errors import require
from datamodules.loading import SplitDataModule
from experiments.config import add_settings
from experiments.runs.checkpoints import AtomicCheckpoints, read_checkpoint
from experiments.runs.identity import earlier_checkpoint
from experiments.runs.launch import cluster_environment
from experiments.runs.recorder import Recorder
from experiments.runs.run import Run
from experiments.settings import TrainerSettings
from lightning_modules import hardware
from lightning_modules.families import module_class
from lightning_modules.sync_batchnorm import SyncBatchNormConverter

IGNORED_ADVICE = (
    "LightningCLI's args parameter",
    ".*does not have many workers",
    ".*module\\(s\\) in eval mode",
    "GPU available but not used",
    "TensorFloat32 tensor cores",
    "`torch._prims_common.check` is deprecated",
    "Detected call of `lr_scheduler.step",
    "`isinstance\\(treespec, LeafSpec\\)`",
)


class RunCLI(LightningCLI):
    """Its parser holds the closed set of settings in place of class paths, so a config cannot name code to run."""

    def __init__(self, run: Run) -> None:
        self.settings, self.dataset, self.folder = run.settings, run.dataset, run.folder
        self.environment = cluster_environment(run.settings.trainer)
        for name in ("lightning.pytorch", "lightning.fabric"):
            logging.getLogger(name).setLevel(logging.WARNING)
        for message in IGNORED_ADVICE:
            warnings.filterwarnings("ignore", message)
        super().__init__(
            module_class(run.settings.model.family),
            SplitDataModule,
            args=asdict(run.settings),
            seed_everything_default=run.settings.seed,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            run=False,
        )

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        add_settings(parser)

    def instantiate_classes(self) -> None:
        settings, wanted = self.settings, self.settings.trainer
        self.device = device = _available_device(wanted)
        wishes = (settings.model, settings.optim, self.dataset, settings.data.image_size, settings.seed)
        if earlier := earlier_checkpoint(settings):
            from lightning_modules.transfer import continued

            self.model = continued(read_checkpoint(earlier), *wishes)
        else:
            self.model = module_class(settings.model.family).untrained(*wishes)
        serve = partial(self.model.datamodule, settings=settings.data, seed=settings.seed, epochs=wanted.max_epochs)
        self.datamodule = serve(self.dataset.whole or self.dataset, min_epoch_steps=wanted.min_epoch_steps)
        if self.dataset.whole:
            self.datamodule = serve(self.dataset, min_epoch_steps=self.datamodule.epoch_steps)
        steps = wanted.max_epochs * self.datamodule.epoch_steps
        processes = wanted.devices * wanted.num_nodes
        pays = self.model.compiles_well and hardware.compiling_pays(device, steps)
        if pays if wanted.compile is None else wanted.compile:
            self.model.compile_training(hardware.compile_mode(device, processes))

        self.checkpoint_io = AtomicCheckpoints()
        self.recorder = Recorder(self.folder, settings, self.datamodule.epoch_steps)
        several = processes > 1
        layer_sync = [SyncBatchNormConverter()] if several and device.type == "cuda" else []
        options = {
            "accelerator": device.type,
            "devices": wanted.devices,
            "num_nodes": wanted.num_nodes,
            "strategy": DDPStrategy(gradient_as_bucket_view=True) if several else "auto",
            "precision": hardware.native_precision(device) if wanted.precision == "auto" else wanted.precision,
            "benchmark": device.type == "cuda" and steps >= hardware.MIN_COMPILED_STEPS,
            "max_steps": steps,
            "num_sanity_val_steps": 0,
            "use_distributed_sampler": False,
            "plugins": [self.checkpoint_io, self.environment, *layer_sync],
            "default_root_dir": self.folder.path,
            "log_every_n_steps": 0,
            "logger": False,
            "enable_checkpointing": False,
            "enable_progress_bar": False,
            "enable_model_summary": False,
        }
        self.trainer = self.trainer_class(callbacks=[self.recorder], **options)


def _available_device(wanted: TrainerSettings) -> torch.device:
    device = hardware.find_device(wanted.accelerator)
    if device.type != "cpu":
        present = torch.get_device_module(device).device_count()
        require(
            wanted.devices <= present,
            f"The run needs {wanted.devices} {device.type} device(s), and this machine has {present}. "
            "Change --trainer.devices or --trainer.accelerator.",
        )
    return device
