"""The table of model families that read images, and some also audio, and why a checkpoint does not."""

from typing import Any

from decision.backends.checkpoint import Checkpoint
from decision.backends.vision.family import Pictured, Sense, Span, Vision
from decision.backends.vision.gemma4 import Gemma4Vision, UnifiedGemma4Vision
from decision.backends.vision.qwen import QwenVision
from decision.backends.vision.smol import SmolVision
from decision.core.seams import TEXT_ONLY
from decision.support.errors import quote

__all__ = ["Gemma4Vision", "Pictured", "Sense", "SmolVision", "Span", "Vision", "find_vision"]

_PREPROCESSORS = ("preprocessor_config.json", "processor_config.json")
_FAMILIES: dict[str, type[Vision]] = {
    "qwen3_5": QwenVision,
    "qwen3_5_moe": QwenVision,
    "idefics3": SmolVision,
    "gemma4": Gemma4Vision,
    "gemma4_unified": UnifiedGemma4Vision,
}


def find_vision(checkpoint: Checkpoint, config: Any, tokenizer: Any) -> Vision | str:
    """How the checkpoint reads images, or else why it does not."""
    if (kind := str(checkpoint.config.get("model_type"))) not in _FAMILIES:
        with_tower = f"is a {quote(kind)} model, whose vision tower is not supported"
        return with_tower if "vision_config" in checkpoint.config else TEXT_ONLY
    if not checkpoint.config.get("vision_config"):
        return TEXT_ONLY
    vision = _FAMILIES[kind](checkpoint, config)
    if not any((checkpoint.folder / name).is_file() for name in _PREPROCESSORS):
        return f"has no {_PREPROCESSORS[0]}"
    added = tokenizer.get_added_vocab()
    if not vision.fits(added):
        return "has a tokenizer without its config's image tokens"
    if vision.hearing_class and checkpoint.config.get("audio_config"):
        hearing = vision.hearing_class(checkpoint, config)
        vision.hearing = hearing if hearing.fits(added) else None
    return vision
