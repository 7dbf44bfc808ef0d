"""The LightningModule of each `model.family`. Each is imported when needed, as their libraries take seconds to load."""

from typing import Any

from lightning_modules.scored import ScoredModule


def module_class(family: str) -> type[ScoredModule]:
    if family == "prompts":
        from lightning_modules.prompts import PromptModule

        return PromptModule
    if family == "baseline":
        from lightning_modules.baseline import BaselineModule

        return BaselineModule
    if family == "yolo":
        from lightning_modules.yolo import YoloModule

        return YoloModule
    from lightning_modules.posture import PostureModule

    return PostureModule


def restore(checkpoint: dict[str, Any]) -> ScoredModule:
    return module_class(checkpoint["plan"]["settings"]["family"]).restore(checkpoint)
