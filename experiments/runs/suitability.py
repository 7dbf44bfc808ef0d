"""What a model needs of its data."""

from pathlib import Path

from datamodules.dataset import Dataset
from datamodules.errors import UserError, require
from experiments.files import write_text
from lightning_modules.settings import ModelSettings


def lack(model: ModelSettings, dataset: Dataset) -> str:
    """Why this kind of model cannot be trained on this data, or nothing."""
    if model.needs_keypoints and not dataset.has_keypoints:
        return "this data has no keypoints"
    if model.task != "keypoints" and len(dataset.classes) < 2:
        return "this data has only one category, so no postures to tell apart"
    return ""


def require_suited(model: ModelSettings, dataset: Dataset, output: Path) -> None:
    """For prompts without words, a template of the skeleton file goes to `output`."""
    reason = lack(model, dataset)
    require(not reason, f"{dataset.name}: {reason}. Choose other data, or another model's config.")
    for name in dataset.splits:
        dataset.split(name, model.needs_keypoints)
    if model.family == "prompts" and model.prompts and (unnamed := dataset.skeleton.unnamed):
        template = output / f"skeleton-{len(dataset.skeleton.keypoints)}-keypoints.yaml"
        if not template.exists():
            write_text(template, dataset.skeleton.as_yaml(template=True))
        raise UserError(
            f"{dataset.name}: a prompt model needs the keypoints' names, and {len(unnamed)} have none, such as "
            f"{unnamed[0]}. Fill in their words in {template} and pass it as --data.skeleton, or use baseline.yaml."
        )
    train, test = dataset.split("train"), dataset.splits.get("test")
    require(
        model.family in ("prompts", "baseline") or not test or set(test.classes) & set(train.classes),
        f"{dataset.name}: no category of test is in train, and this model must name an animal's category. "
        "To test on unseen species, take a prompt model or a baseline.",
    )


def absent_classes(model: ModelSettings, dataset: Dataset) -> list[str]:
    """A note for each posture that a split lacks."""
    effects = {
        "train": "the model cannot learn it",
        "val": "it has no say in the choice of the checkpoint",
        "test": "it has no recall there, and the mean recall is that of the others",
    }
    return [
        f"No animal in {split} is {name}, so {effects[split]}."
        for split, labels in dataset.splits.items()
        for name in dataset.classes
        if model.task != "keypoints" and name not in labels.classes
    ]
