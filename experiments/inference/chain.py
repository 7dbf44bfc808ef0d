"""Which networks a prediction runs, in which order and on which engines."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import torch

from datamodules.errors import require
from datamodules.labels import Id
from datamodules.skeletons import NO_KEYPOINTS, Skeleton
from experiments.inference import engines, stages
from experiments.inference.box_file import BoxFile
from experiments.inference.network import CONVOLUTIONAL, Network
from experiments.inference.options import Options
from experiments.inference.poses import Frame, Poses
from experiments.inference.source import Source
from experiments.runs.trained import TrainedRun
from lightning_modules.networks.yolo_reading import WEAK_SCORE

MIN_CONVERTED_FRAMES = 150
"""Converting a network takes some seconds, which a shorter input does not win back."""
FRAMES_AT_ONCE = {"cpu": 4, "cuda": 16}


@dataclass(frozen=True)
class Chain:
    """Called with frames, it gives them back with their animals.

    Attributes:
        boxes_from: "model", "detector", "file" or "whole frame".
        categories: COCO's id of each class.
        postures: Whether the classes are postures.
        weakest: The least score of a box that is kept.
    """

    steps: list[stages.Stage]
    boxes_from: str
    skeleton: Skeleton
    categories: dict[str, Id]
    postures: bool
    weakest: float
    engine: str
    threads: int
    batch: int
    notes: list[str]

    @torch.inference_mode()
    def __call__(self, frames: Sequence[Frame]) -> list[Frame]:
        for step in self.steps:
            found = (poses.select(poses.box_scores >= self.weakest) for poses in step(frames))
            frames = [frame._replace(poses=poses) for frame, poses in zip(frames, found, strict=True)]
        return list(frames)

    def running(self) -> AbstractContextManager[None]:
        return nullcontext() if self.engine == "torch" else engines.one_torch_thread()


def build_chain(
    model: Network, detector: Network | None, boxes: BoxFile | None, source: Source, options: Options
) -> Chain:
    run, own = model.run, model.run.module
    finder = model if model.family == "yolo" else detector
    require(not (boxes and finder), "A YOLO run finds its own boxes. Leave out the box file.")
    require(
        boxes or finder or model.family != "mlp",
        "The MLP reads keypoints. Give them as COCO labels with --boxes, or find them with a YOLO --detector.",
    )
    chosen = _engines([model, *filter(None, [detector])], source, options)
    weakest = min(options.threshold, WEAK_SCORE) if source.step else options.threshold
    trained_whole = run.saw_whole_frames
    whole = not finder and (not boxes or (trained_whole and boxes.labels.boxes_from == "whole frame"))
    steps: list[stages.Stage] = [boxes or stages.whole_frames]
    skeleton, postures, notes = own.skeleton, own.settings.task != "keypoints", []
    categories: dict[str, Id] = {}
    if finder:
        steps = [partial(stages.detect, finder.run, finder.engine(chosen[finder]), weakest)]
        categories, skeleton = _numbered(finder.run.module.classes), skeleton or finder.run.module.skeleton
        postures |= finder.run.module.settings.task != "keypoints"
    if model.family in ("mlp", "resnet18"):
        if finder and own.skeleton:
            steps.append(partial(_in_order, _places(own.skeleton, finder.run)))
        steps.append(partial(stages.add_postures, run, model.engine(chosen[model]), options.cutoff))
        categories = _numbered(own.classes)
    elif model.family != "yolo":
        steps.append(partial(stages.add_keypoints, run, model.engine(chosen[model]), whole and trained_whole))
    if boxes:
        labels = boxes.labels.listing(own.classes)
        names = own.classes or labels.classes
        categories = {name: labels.species[at].id for name, at in zip(names, labels.species_of(names), strict=True)}
    if model.family != "yolo" and whole != trained_whole:
        notes.append(
            "The model was trained on boxes, so an animal must fill the frame. Else pass --detector or --boxes."
            if whole
            else "The model was trained on whole frames, and does worse in boxes."
        )
    engine = next(name for name in ("int8", "openvino", "torch") if name in chosen.values())
    return Chain(
        steps,
        boxes_from="whole frame" if whole else "file" if boxes else "detector" if detector else "model",
        skeleton=skeleton or NO_KEYPOINTS,
        categories=categories,
        postures=postures,
        weakest=weakest,
        engine=engine,
        # Beside a GPU, one batch is prepared while another runs.
        threads=1 + (own.device.type != "cpu") if engine == "torch" else engines.streams(),
        batch=FRAMES_AT_ONCE.get(own.device.type, FRAMES_AT_ONCE["cpu"]),
        notes=notes,
    )


def _engines(networks: list[Network], source: Source, options: Options) -> dict[Network, str]:
    """8 bits are taken by the networks that have them. The MLP is too small to gain from any conversion."""
    name, heavy = options.engine, [network for network in networks if network.family != "mlp"]
    on_cpu = networks[0].run.module.device.type == "cpu"
    require(on_cpu or name in ("auto", "torch"), "OpenVINO runs on the CPU. Pass --device cpu with it.")
    shortened = [network for network in heavy if network.run.folder.eight_bits.is_file()]
    if name == "auto":
        long = (source.expected or MIN_CONVERTED_FRAMES) >= MIN_CONVERTED_FRAMES
        pays = on_cpu and long and all(network.family in CONVOLUTIONAL for network in heavy)
        pays = pays and all(network in shortened or network.converts() for network in heavy)
        name = "torch" if not pays else "int8" if shortened else "openvino"
    chosen = {own: "openvino" if name == "int8" and shortened and own not in shortened else name for own in heavy}
    return dict.fromkeys(networks, "torch") | chosen


def _numbered(classes: list[str]) -> dict[str, Id]:
    return {name: id_ for id_, name in enumerate(classes, start=1)}


def _places(wanted: Skeleton, detector: TrainedRun) -> list[int]:
    found = detector.module.skeleton or NO_KEYPOINTS
    require(
        found.has_keypoints(wanted.keypoints),
        f"The MLP reads the keypoints {', '.join(wanted.keypoints)}, which {detector.folder.path} does not find. "
        "Take a detector that was trained on them.",
    )
    return list(map(found.words.index, wanted.words))


def _in_order(places: list[int], frames: Sequence[Frame]) -> list[Poses]:
    return [replace(poses, keypoints=poses.keypoints[:, places]) for _, poses in frames]
