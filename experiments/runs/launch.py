"""How a run's processes come about: started by the first of them, or by torchrun or srun."""

import os

from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.pytorch.utilities import rank_zero_only

from datamodules.errors import UserError, require
from experiments.settings import TrainerSettings


def is_first_process() -> bool:
    """Lightning sets the global rank of a process that no launcher started only once training begins."""
    return not rank_zero_only.rank and _get_node_rank() == 0  # type: ignore[attr-defined]


def check_rank(settings: TrainerSettings) -> None:
    """Refuse a rank that the run does not have. That process would exit successfully without writing a result."""
    cluster_environment(settings)
    if not 0 <= _get_node_rank() < settings.num_nodes:
        raise UserError(
            f"NODE_RANK is {_get_node_rank()}, but trainer.num_nodes is {settings.num_nodes}. "
            "Pass --trainer.num_nodes, or unset NODE_RANK."
        )
    if not is_first_process() and settings.devices * settings.num_nodes == 1:
        raise UserError("RANK, LOCAL_RANK or SLURM_PROCID is above 0, but the run has one process. Unset the variable.")


def _get_node_rank() -> int:
    """Return the node rank of a process that was started by hand. A launcher states the global rank instead."""
    has_launcher = TorchElasticEnvironment.detect() or _is_slurm_step()
    return 0 if has_launcher else LightningEnvironment().node_rank()


def _is_slurm_step() -> bool:
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1


def cluster_environment(wanted: TrainerSettings) -> ClusterEnvironment:
    environment: ClusterEnvironment
    if TorchElasticEnvironment.detect():
        environment, local = TorchElasticEnvironment(), int(os.environ["LOCAL_WORLD_SIZE"])
    elif _is_slurm_step():
        # Lightning's own requeueing would checkpoint in mid-epoch, and into another folder.
        environment = SLURMEnvironment(auto_requeue=False)
        local = environment.world_size() // int(os.environ["SLURM_STEP_NUM_NODES"])
    else:
        require(
            wanted.num_nodes == 1 or "NODE_RANK" in os.environ,
            f"trainer.num_nodes is {wanted.num_nodes}: start the run on every node, with torchrun or srun.",
        )
        return LightningEnvironment()
    nodes = environment.world_size() // local
    require(
        (wanted.devices, wanted.num_nodes) == (local, nodes),
        f"The launcher started {local} process(es) on each of {nodes} node(s). "
        f"Pass --trainer.devices {local} --trainer.num_nodes {nodes}.",
    )
    return environment
