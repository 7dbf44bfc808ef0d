"""Finds open_clip's architectures, tokenizers and pretrained weights."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import open_clip
import torch

from datamodules.errors import UserError, gist, require, suggestion
from lightning_modules.settings import NO_WEIGHTS, WEIGHTS_CURE

Architecture = dict[str, Any]
"""The arguments of `open_clip.CLIP`."""

TINY: Architecture = {
    "embed_dim": 64,
    "vision_cfg": {"layers": 4, "width": 128, "head_width": 32, "patch_size": 8, "mlp_ratio": 2.0},
    "text_cfg": {"layers": 2, "width": 32, "heads": 2},
}


def architecture(name: str, weights: str, image_size: int) -> Architecture:
    """The named architecture, for the multiple of its patch size that is nearest to `image_size`."""
    known = ["tiny", *open_clip.list_models()]
    require(name in known, f"model.clip {name} is not an open_clip model.{suggestion(name, known)}")
    config = copy.deepcopy(TINY if name == "tiny" else open_clip.get_model_config(name))
    _require_own_towers(config, f"model.clip {name}")
    vision = config["vision_cfg"]
    vision["image_size"] = max(2, round(image_size / vision["patch_size"])) * vision["patch_size"]
    # OpenAI's weights need QuickGELU, also under a name that lacks the suffix.
    if open_clip.get_pretrained_cfg(name, weights).get("quick_gelu"):
        config["quick_gelu"] = True
    return config


def _require_own_towers(config: Architecture, name: str) -> None:
    """Other towers come from timm or the Hugging Face hub, where a name in a checkpoint could fetch and run code."""
    text, vision = config.get("text_cfg", {}), config.get("vision_cfg", {})
    require(
        text.get("text_arch", "clip") == "clip" and not (text.get("no_causal_mask") or text.get("hf_model_name")),
        f"{name} has no causal CLIP text tower, which packed prompts need. Use one such as ViT-B-16.",
    )
    require(
        isinstance(vision.get("layers"), int)
        and not (vision.get("timm_model_name") or config.get("custom_text") or "multimodal_cfg" in config),
        f"{name} does not have open_clip's own ViT as its image tower. Use one such as ViT-B-16.",
    )


def normalisation(name: str, weights: str) -> tuple[list[float], list[float]]:
    """The RGB mean and standard deviation that the weights were trained with."""
    source = open_clip.get_pretrained_cfg(name, weights)
    return list(source.get("mean", open_clip.OPENAI_DATASET_MEAN)), list(
        source.get("std", open_clip.OPENAI_DATASET_STD)
    )


def tokenize(name: str, texts: Sequence[str], context_length: int) -> list[list[int]]:
    """Each text's tokens, from [start] to [end]."""
    try:
        tokenizer = open_clip.SimpleTokenizer() if name == "tiny" else open_clip.get_tokenizer(name)
    except (ImportError, OSError) as error:
        raise UserError(
            f"The tokenizer of {name} cannot be had ({error}). Install it or choose another model."
        ) from error
    tokens = [tokenizer.encode(text, add_special_tokens=True) for text in texts]
    for text, row in zip(texts, tokens, strict=True):
        require(
            len(row) + context_length <= tokenizer.context_length,
            f"The prompt {text!r} and its context exceed the text tower's {tokenizer.context_length} tokens. "
            "Shorten the keypoint's name or model.context_length.",
        )
    return tokens


def weights_file(name: str, weights: str) -> Path | None:
    """The file of these weights, downloaded if need be. None stands for a random start that was asked for."""
    if weights == NO_WEIGHTS:
        return None
    if Path(weights).is_file():
        return Path(weights)
    source = open_clip.get_pretrained_cfg(name, weights)
    tags = ", ".join(open_clip.list_pretrained_tags_by_model(name)) or "it has none"
    require(
        source, f"model.weights {weights} is neither a file nor a pretrained tag of {name} ({tags}). {WEIGHTS_CURE}"
    )
    try:
        return Path(open_clip.download_pretrained(source))
    except Exception as error:  # The hub's clients share no base class.
        raise UserError(
            f"The {weights} weights of {name} could not be downloaded ({gist(error)}). {WEIGHTS_CURE}"
        ) from error


class Unfilled(torch.overrides.TorchFunctionMode):
    """Skips the random start of weights that a checkpoint will replace. Drawing it takes longer than loading."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return kwargs["tensor"]
        return func(*args, **kwargs or {})


def build_clip(config: Architecture, weights: Path | None = None) -> Any:
    """An `open_clip.CLIP`, with its positions resized to the architecture's image size."""
    _require_own_towers(config, "The model")
    clip = open_clip.CLIP(**config)
    if weights:
        try:
            open_clip.load_checkpoint(clip, str(weights))
        except Exception as error:  # So do the ways in which a file can be damaged.
            raise UserError(
                f"{weights} does not hold weights for this model.clip ({gist(error)}). Check both settings."
            ) from error
    else:
        # The default start is tuned for width 768 and leaves a small tower nearly blind to position.
        torch.nn.init.normal_(clip.visual.positional_embedding, std=0.2)
    return clip
