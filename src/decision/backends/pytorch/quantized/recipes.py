"""The quantisation recipes, which layers they convert, and how a saved checkpoint names its own. Imports no torch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from decision.backends.checkpoint import Checkpoint
from decision.support.errors import InputError, located, quote
from decision.support.storage import check_format, validate

CONFIG_KEY = "decision_recipe"  # In config.json, so that the weights cannot be copied without it.

_KEPT_BY_NAME = {
    "outside the text backbone": re.compile(r"(^|\.)(visual|vision_\w+|audio_\w+|\w*projector|connector|mtp)\."),
    "the letter readout": re.compile(r"(^|\.)lm_head$"),
    # A few rows each, whose error compounds along the sequence or switches an expert.
    "a recurrent gate or an expert router": re.compile(r"\.(in_proj_(a|b|ba)|router(\.\w+)?|gate|shared_expert_gate)$"),
}

# Rounding these moves the scores inside attention's softmax, and makes two fifths of FP8's error in SmolLM2-1.7B's
# answers. The values go with them, because vLLM stacks the three and wants one precision.
_ATTENTION_INPUTS = re.compile(r"\.self_attn\.(q|k|v|qkv)_proj$|\.attn\.Wqkv$")


def kept_by_name(layer: str) -> str | None:
    return next((reason for reason, names in _KEPT_BY_NAME.items() if names.search(layer)), None)


@dataclass(frozen=True)
class Recipe:
    name: str  # As ``--precision`` takes it.
    # Calibrations and saved checkpoints are bound to it. A change to the arithmetic or to the layers converted is a
    # new version beside this one, which must stay for the checkpoints that name it.
    version: int
    values_suffix: str  # Of a converted layer's 8-bit tensor in a saved checkpoint. Its scales are ``weight_scale``.

    def reason_to_keep(self, layer: str, shape: Sequence[int]) -> str | None:
        """Why a linear layer stays in floating point, or None when it is converted."""
        if reason := kept_by_name(layer):
            return reason
        if self is FP8 and _ATTENTION_INPUTS.search(layer):
            return "attention's queries, keys and values, which FP8 disturbs most"
        if self is FP8 and any(size % 16 for size in shape):
            return "a size that is not a multiple of 16, which FP8 kernels need"
        if self is INT8 and shape[1] % 2:
            return "an odd number of inputs"
        return None


FP8 = Recipe("fp8", 1, "weight")
FP8_WEIGHT = Recipe("fp8-weight", 1, "weight")
# These weights are rotated. Under their usual name, another program would load them and answer nonsense.
INT8 = Recipe("int8", 1, "weight_int8")
RECIPES = {recipe.name: recipe for recipe in (FP8, FP8_WEIGHT, INT8)}


@dataclass(frozen=True)
class Quantization:
    recipe: Recipe
    emulated: bool  # The hardware lacks the kernels, so the same arithmetic runs in floating point.

    def __str__(self) -> str:
        return f"{self.recipe.name} v{self.recipe.version}{', emulated' if self.emulated else ''}"


class StoredRecipe(BaseModel):
    format: Literal[1] = 1
    name: str
    version: int
    source: str  # The hub id, or the folder's name, of the model that was converted.
    source_weights: str | None = None  # Their content hash.


def saved_recipe(checkpoint: Checkpoint) -> Recipe | None:
    """The recipe of a checkpoint that ``decision quantize`` saved. None for any other."""
    found = checkpoint.config.get(CONFIG_KEY)
    if found is None:
        return None
    with located(f"{checkpoint.config_folder / 'config.json'}: {CONFIG_KEY}"):
        check_format(found.get("format") if isinstance(found, dict) else None)
        stored = validate(StoredRecipe, found)
        recipe = RECIPES.get(stored.name)
        if recipe is None or recipe.version != stored.version:
            raise InputError(
                f"this release does not know version {stored.version} of the recipe {quote(stored.name)}. "
                "Upgrade decision, or quantise the model again."
            )
    return recipe
