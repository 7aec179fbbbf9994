"""The two sides of a study: a model as it is, and under a recipe."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from decision.backends.pytorch.hardware import Placement, choose_placement
from decision.backends.pytorch.quantized.recipes import RECIPES, Recipe, saved_recipe
from decision.backends.pytorch.quantized.survey import Survey, survey_layers
from decision.backends.pytorch.quantized.weights import QuantizedWeights
from decision.core.provenance import Provenance
from decision.loading.checkpoints.encoders import EncoderModel
from decision.loading.engines.local import plan_in_torch
from decision.loading.options import ModelOptions
from decision.loading.plan import ModelPlan, plan
from decision.quantize.encoders import Int8Encoder
from decision.quantize.findings import Layers
from decision.quantize.layout import write_checkpoint
from decision.support.errors import InputError


@dataclass(frozen=True)
class Side:
    """The model in one precision."""

    model: ModelPlan
    placement: Placement
    weight_bytes: Callable[[], int]


@dataclass(frozen=True)
class Conversion:
    """What a recipe does to the weights."""

    layers: Layers
    emulated: bool
    write: Callable[[Provenance, Path], None]  # The quantised checkpoint, into a folder.


def plan_sides(options: ModelOptions, recipe: Recipe) -> tuple[Side, Side, Conversion]:
    """The base and the quantised model, on the same device and engine, so that only the recipe differs."""
    engine = plan_in_torch(replace(options, precision=recipe.name, calibration="none"), "quantising")
    model = engine.model
    if isinstance(model, EncoderModel):
        return _encoder_sides(options, engine.options, model)
    if saved := saved_recipe(model.checkpoint):
        raise _already_quantised(options, saved.name)
    device = engine.torch_model.torch_plan(engine.options).placement.device
    both = _both_options(options, replace(engine.options, device=str(device)))
    before, after = map(engine.torch_model.torch_plan, both)
    assert after.quantized
    with after.checkpoint.loading("weights"):
        weights = QuantizedWeights(after.checkpoint, after.placement, after.quantized)
    survey = survey_layers(weights, after.config)
    conversion = Conversion(_layers(survey), after.quantized.emulated, partial(write_checkpoint, weights, survey))
    base = Side(plan(both[0]), before.placement, before.weight_bytes)
    return base, Side(plan(both[1]), after.placement, after.weight_bytes), conversion


def _encoder_sides(asked: ModelOptions, in_int8: ModelOptions, model: EncoderModel) -> tuple[Side, Side, Conversion]:
    if model.saved_in_int8:
        raise _already_quantised(asked, "int8")
    both = _both_options(asked, in_int8)
    if obstacle := model.fast_obstacle(both[0]):
        raise InputError(f"{asked.name}: int8 needs the ONNX graph, which does not implement {obstacle}.")
    sizes, placement = Int8Encoder(model), choose_placement("cpu", "float32")
    base = Side(plan(both[0]), placement, lambda: sizes.float_bytes)
    quantized = Side(plan(both[1]), placement, lambda: sizes.int8_bytes)
    return base, quantized, Conversion(sizes.layers, False, lambda _, folder: sizes.write(folder))


def _both_options(asked: ModelOptions, quantized: ModelOptions) -> tuple[ModelOptions, ModelOptions]:
    """The base's and the quantised model's."""
    quantized = replace(quantized, model=asked.model or quantized.name)
    precision = "auto" if asked.precision in RECIPES else asked.precision  # As decision.toml may have it.
    return replace(quantized, precision=precision, calibration=asked.calibration or "none"), quantized


def _already_quantised(options: ModelOptions, recipe: str) -> InputError:
    return InputError(f"{options.name} is already quantised as {recipe}. Name the original model.")


def _layers(survey: Survey) -> Layers:
    skipped: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for layer, reason in survey.kept.items():
        skipped[reason] += (layer,)
    bf16_bytes = survey.converted_weights * torch.bfloat16.itemsize
    return Layers(len(survey.converted), dict(skipped), bf16_bytes, survey.converted_bytes)
