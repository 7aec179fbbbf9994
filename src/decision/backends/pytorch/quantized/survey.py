"""Which of a checkpoint's matrices a recipe converts, and why it leaves each of the others."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from decision.backends.parsed import original
from decision.backends.pytorch.pretrained import auto_class
from decision.backends.pytorch.quantized.recipes import kept_by_name
from decision.backends.pytorch.quantized.weights import SCALES_SUFFIX, QuantizedWeights
from decision.support.errors import InputError

NOT_LINEAR = "not a plain linear layer"
ENCODER_PRODUCT = re.compile(r"encoder\.layers\.\d+\.(attn|mlp)\.W")  # Of Julia's layers, those that may be converted.

_WRAPPERS = {"model", "language_model", "transformer"}  # A checkpoint and its class may nest the backbone differently.


@dataclass(frozen=True)
class Survey:
    """Layers go by their names in the checkpoint."""

    model_class: Any
    converted: dict[str, str]  # To the layer's name in the transformers model.
    kept: dict[str, str]  # To the reason.
    kept_modules: tuple[str, ...]  # The transformers model's linear layers that are not converted.
    converted_weights: int
    converted_rows: int

    @property
    def converted_bytes(self) -> int:
        return self.converted_weights + self.converted_rows * torch.float32.itemsize


def survey_layers(weights: QuantizedWeights, config: Any) -> Survey:
    checkpoint, recipe = weights.checkpoint, weights.recipe
    if checkpoint.encoder:
        return _survey_encoder(weights)
    config = original(config)
    with torch.device("meta"), checkpoint.loading("config"):
        model = auto_class(checkpoint, config).from_config(config, trust_remote_code=checkpoint.trust_remote_code)
    modules = {_unwrapped(name): (name, module) for name, module in model.named_modules()}
    converted, kept = {}, {}
    for layer, shape in _matrices(weights).items():
        name, module = modules.get(_unwrapped(layer), ("", None))
        if isinstance(module, nn.Embedding):
            kept[layer] = "an embedding"
        elif module is not None and module is model.get_output_embeddings():
            kept[layer] = "the letter readout"
        elif type(module) is not nn.Linear or module.weight.shape != shape:
            kept[layer] = kept_by_name(layer) or NOT_LINEAR
        elif reason := recipe.reason_to_keep(layer, shape):
            kept[layer] = reason
        else:
            converted[layer] = name
    linear = {name for name, module in modules.values() if isinstance(module, nn.Linear)}
    others = tuple(sorted(linear - set(converted.values())))
    return Survey(type(model), converted, kept, others, *_size(weights, converted))


def _survey_encoder(weights: QuantizedWeights) -> Survey:
    """Julia runs in layers of our own, so it has no transformers model."""
    converted, kept = {}, {}
    for layer, shape in _matrices(weights).items():
        if not ENCODER_PRODUCT.match(layer):
            kept[layer] = "an embedding" if "emb" in layer else "the head that scores the options"
        elif reason := weights.recipe.reason_to_keep(layer, shape):
            kept[layer] = reason
        else:
            converted[layer] = layer
    return Survey(None, converted, kept, (), *_size(weights, converted))


def _size(weights: QuantizedWeights, converted: Iterable[str]) -> tuple[int, int]:
    """In weights and in rows."""
    if not (shapes := [weights.matrix_shape(layer) for layer in converted]):
        name, recipe = weights.checkpoint.name, weights.recipe.name
        raise InputError(f"{name} has no linear layer that {recipe} can convert. Use another model.")
    return sum(map(math.prod, shapes)), sum(rows for rows, _ in shapes)


def unconverted_tensors(weights: QuantizedWeights, survey: Survey) -> list[str]:
    """The names of all the stored tensors but the converted layers' weights and scales."""
    parts = ("weight", weights.recipe.values_suffix, SCALES_SUFFIX)
    taken = {f"{layer}.{part}" for layer in survey.converted for part in parts}
    return [name for name in weights if name not in taken]


def _matrices(weights: QuantizedWeights) -> dict[str, tuple[int, ...]]:
    return {
        name.removesuffix(f".{weights.recipe.values_suffix}").removesuffix(".weight"): shape
        for name in weights
        if len(shape := weights.shape(name)) > 1 and not name.endswith(SCALES_SUFFIX)
    }


def _unwrapped(name: str) -> tuple[str, ...]:
    return tuple(part for part in name.split(".") if part not in _WRAPPERS)
