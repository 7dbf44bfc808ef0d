"""The `model.*` and `optim.*` settings. Free of heavy imports, so that `--help` is quick."""

from dataclasses import dataclass, field
from typing import Literal

from datamodules.errors import require
from datamodules.settings import require_between, require_choices
from lightning_modules.backbones import backbone_name

NO_WEIGHTS = "none"
WEIGHTS_CURE = "Pass --model.weights FILE with a copy on disk, or --model.weights none for a random start."
ONLY_TASK = {"prompts": "keypoints", "baseline": "keypoints", "mlp": "posture", "resnet18": "posture"}


@dataclass
class ModelSettings:
    """The network, its losses and its decoding.

    Args:
        family: The model. The shipped config of each holds its recipe.
        task: What it predicts. For postures, the data's categories are the classes. Only YOLO does "both", and on
            data without keypoints that is "posture".
        weights: A weights file, "none" for a random start, or a name: an open_clip pretrained tag for the prompt
            model; "auto" (the published pretraining) or a timm tag for a baseline; and "coco" or a name such as
            yolov8n-pose for YOLO.
        start_from: An earlier run's folder, to fine-tune in place of model.weights. Its skeleton may differ.
        backbone: A baseline's: resnet50, resnet101, lite_hrnet_18, lite_hrnet_30, cpm, mobilenetv2, vitpose_s,
            hourglass, shufflenet_v1, shufflenet_v2, cspnext_m, hrnet_w32, hrnet_w48, or any of timm's models.
        narrow: From a random start, the heavy ones of those 13 have a quarter of their channels.
        yolo: YOLOv8's size. The p6 ones have a fourth, coarser scale.
        start_sigma: YOLO's keypoint loss has no gradient far from the label, so its sigmas start at least this wide
            and narrow to the skeleton's over the training.
        nms_iou: YOLO drops a box that overlaps a better one by more than this, whatever their classes.
        balance_classes: In a posture classifier's loss, every class weighs the same, however few animals it has.
        turn_test: Average ResNet-18's answer over a crop's eight flips and right-angle turns, for views from above.
        clip: From here on, the prompt model's. An open_clip ViT with a causal text tower, or "tiny".
        prompts: Off, the head reads the image tower alone: no text, and none of the switches below.
        templates: Put each keypoint's name in a sentence about animal pose (T_p).
        conditional: Add a vector computed from the image to the context vectors (P_q).
        context_length: Learnt context vectors before each prompt's text (q).
        attention: Self-attention across the keypoints' prompts (A).
        spatial_loss: Train the prompt-to-patch similarities towards the target heatmaps (L_S).
        feature_loss: Contrast the prompts with the image features at the labelled keypoints (L_Q).
        spatial_weight: Weight of L_S.
        feature_weight: Weight of L_Q.
        image_blocks: Keep only so many of the image tower's first blocks. By default all.
        frozen_blocks: So many of its first blocks do not train, and with any, nor does its stem.
        conditioned_blocks: With P_q, the image's vector enters so many blocks before the text tower's end, and the
            batch shares those before. By default it enters at the start.
        drop_path: Share of the batch that skips the image tower's last block. It rises from 0 at the first.
        reader_width: Width of the cross-attention layers through which the prompts read the image.
        head_channels: Channels of the head's deconvolutions.
        sigma: Standard deviation of the target Gaussians, in heatmap cells.
        decoding: How a peak is refined: DARK's Newton step, or a quarter cell towards the higher neighbour.
        flip_test: Average each heatmap with its mirror image's, where the left-right pairs are known.
    """

    family: Literal["prompts", "baseline", "yolo", "mlp", "resnet18"] = "prompts"
    task: Literal["keypoints", "posture", "both"] = "keypoints"
    weights: str = "openai"
    start_from: str | None = None
    backbone: str | None = None
    narrow: bool = False
    yolo: Literal["n", "s", "m", "l", "x", "n-p6", "s-p6", "m-p6", "l-p6", "x-p6"] = "x-p6"
    start_sigma: float = 0.25
    nms_iou: float = 0.7
    balance_classes: bool = False
    turn_test: bool = False
    clip: str = "ViT-B-16-quickgelu"
    prompts: bool = True
    templates: bool = True
    conditional: bool = True
    context_length: int = 8
    attention: bool = True
    spatial_loss: bool = True
    feature_loss: bool = True
    spatial_weight: float = 2.0
    feature_weight: float = 2.0
    image_blocks: int | None = None
    frozen_blocks: int = 0
    conditioned_blocks: int | None = None
    drop_path: float = 0.4
    reader_width: int = 256
    head_channels: int = 256
    sigma: float = 2.0
    decoding: Literal["dark", "quarter"] = "dark"
    flip_test: bool = True

    def __post_init__(self) -> None:
        # A checkpoint's settings pass no parser, and some of these become parts of file names.
        require_choices(self, "model")
        task = ONLY_TASK.get(self.family, self.task)
        require(
            self.task == task, f"model.family {self.family} needs model.task {task}. Start from its shipped config."
        )
        require(
            self.family not in ("mlp", "resnet18") or self.weights == NO_WEIGHTS,
            f"model.family {self.family} starts from nothing: set model.weights to {NO_WEIGHTS}.",
        )
        require(
            (self.family == "baseline") == bool(self.backbone),
            "model.backbone goes with model.family baseline, and only with it. Start from --config baseline.yaml.",
        )
        require(not self.start_from or self.family != "mlp", "The MLP trains in seconds: leave out model.start_from.")
        self.backbone = self.backbone and backbone_name(self.backbone)
        require_between(self, "model", 0, 1, "start_sigma", "nms_iou")
        require_between(self, "model", 1, 64, "context_length", "image_blocks", "conditioned_blocks")
        require_between(self, "model", 0, 64, "frozen_blocks")
        require_between(self, "model", 0, 1e6, "spatial_weight", "feature_weight")
        require_between(self, "model", 0, 0.9, "drop_path")
        require_between(self, "model", 4, 4096, "reader_width", "head_channels")
        require_between(self, "model", 0.5, 32, "sigma")
        require(self.reader_width % 4 == 0, "model.reader_width must be a multiple of 4, its number of heads.")

    @property
    def needs_keypoints(self) -> bool:
        return self.task == "keypoints" or self.family == "mlp"

    @property
    def watched(self) -> str:
        """The val score that chooses the checkpoint, and that stopping and a plateau go by."""
        return "AP" if self.task == "keypoints" else "mean_recall"


@dataclass
class OptimSettings:
    """The optimiser and its schedule.

    Args:
        optimizer: AdamW, or SGD with Nesterov momentum.
        lr: Learning rate of the new layers.
        backbone_lr_factor: The image tower's rate, or a baseline's pretrained backbone's, over that of the new layers.
        layer_decay: Each block of the image tower or of a pretrained ViT has this times the rate of the next.
        betas: AdamW's decay of its mean gradient and of its mean square. A short schedule gains from lower ones.
        weight_decay: For weight matrices. Biases, norms and gates have none.
        schedule: "step" divides the rate by 10 at each milestone; "cosine" takes it to 0 at the last step, and
            "linear" to a hundredth; "plateau" divides it by 10 when ten validations bring no better score.
        milestones: As shares of the training. The default is epochs 170 and 200 of 210.
        warmup_steps: Steps of linear warm-up, cut to under a tenth of the training.
        warmup_epochs: The same in epochs, in place of the steps.
        accumulate_to: YOLO adds up its gradients until they are of about this many frames.
        clip: The most that the gradients' norm may be.
    """

    optimizer: Literal["adamw", "sgd"] = "adamw"
    lr: float = 1e-4
    backbone_lr_factor: float = 1.0
    layer_decay: float = 1.0
    betas: list[float] = field(default_factory=lambda: [0.9, 0.999])
    weight_decay: float = 1e-4
    schedule: Literal["step", "cosine", "linear", "plateau"] = "step"
    milestones: list[float] = field(default_factory=lambda: [170 / 210, 200 / 210])
    warmup_steps: int = 500
    warmup_epochs: float | None = None
    accumulate_to: int = 64
    clip: float | None = None

    def __post_init__(self) -> None:
        require(0 < self.lr < float("inf"), f"optim.lr is {self.lr}: it must be above 0.")
        require_between(self, "optim", 0, 100, "backbone_lr_factor", "weight_decay")
        require(
            len(self.betas) == 2 and all(0 <= beta < 1 for beta in self.betas), "optim.betas are two numbers below 1."
        )
        require_between(self, "optim", 0, 1, "layer_decay")
        require_between(self, "optim", 0, 10**9, "warmup_steps", "warmup_epochs", "accumulate_to", "clip")
        require(
            all(0 < share <= 1 for share in self.milestones), "optim.milestones are shares of the training, up to 1."
        )
