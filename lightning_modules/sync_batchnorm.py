"""Batch normalization over all GPUs of a run."""

from lightning.pytorch.plugins import LayerSync
from torch import nn


class SyncBatchNormConverter(LayerSync):
    """Replaces Lightning's `sync_batchnorm=True`, which drops the activation that timm fuses into `BatchNormAct2d`."""

    def apply(self, model: nn.Module) -> nn.Module:
        # Importing timm takes seconds, which a run on one device need not spend.
        from timm.layers.norm_act import convert_sync_batchnorm

        return convert_sync_batchnorm(model)

    def revert(self, model: nn.Module) -> nn.Module:
        """Keep the converted layers: they have the same state dict, and do not synchronize in eval mode."""
        return model
