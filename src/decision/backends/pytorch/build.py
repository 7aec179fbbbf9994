"""Choosing and building the PyTorch engine for a checkpoint."""

import copy
import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from decision.backends.checkpoint import Checkpoint
from decision.backends.local import Engine
from decision.backends.parsed import original
from decision.backends.pytorch.fast.architecture import unsupported_feature
from decision.backends.pytorch.fast.engine import FastEngine
from decision.backends.pytorch.fast.scan import fused_kernels
from decision.backends.pytorch.hardware import Placement, choose_placement, release_memory, respect_cpu_quota
from decision.backends.pytorch.linear import replace_linears
from decision.backends.pytorch.pretrained import leaves_tower_out, load_model, with_own_attention
from decision.backends.pytorch.quantized.fp8 import require_torchao
from decision.backends.pytorch.quantized.model import load_quantized_model, warn_if_mostly_kept
from decision.backends.pytorch.quantized.recipes import FP8, INT8, RECIPES, Quantization, Recipe, saved_recipe
from decision.backends.pytorch.quantized.survey import survey_layers, unconverted_tensors
from decision.backends.pytorch.quantized.weights import QuantizedWeights, quantization_on
from decision.backends.pytorch.reference import ReferenceEngine
from decision.backends.pytorch.seq2seq import Seq2SeqEngine
from decision.backends.pytorch.t5.engine import T5Engine, t5_start_token
from decision.backends.pytorch.weights import Weights
from decision.backends.vision import Vision
from decision.core.seams import TEXT_ONLY
from decision.support.errors import InputError

logger = logging.getLogger(__name__)

_TOWER = re.compile(r"(^|\.)(visual|vision_model|connector|vision_embedder|(vision|audio)_tower)\.")
_VOCABULARY_MATRICES = ("embed_tokens.weight", "embed_tokens_per_layer.weight", "lm_head.weight")


@dataclass(frozen=True)
class EnginePlan:
    """What will run, known before any weights load."""

    checkpoint: Checkpoint
    config: Any
    placement: Placement  # Its precision is that of the layers that are not quantised.
    fast: bool
    obstacle: str | None  # What the fast path lacks for this model.
    quantized: Quantization | None = None
    deterministic: bool = False
    allow_slow: bool = False
    vision: Vision | None = None

    def build(self, label_ids: Sequence[int]) -> Engine:
        respect_cpu_quota()
        if self.quantized and self.quantized.emulated:
            note = "%s is emulated on this hardware: its answers can be judged here, but not its speed."
            logger.info(note, self.quantized.recipe.name)
        with self.checkpoint.loading("weights"):
            engine = self._engine(label_ids)
        if self.quantized:  # Converting leaves holes the size of float layers between the 8-bit ones.
            release_memory(cycles=not isinstance(engine, FastEngine | T5Engine))
        return engine

    def _engine(self, label_ids: Sequence[int]) -> Engine:
        if self.fast and not self.config.is_encoder_decoder:
            weights = self.weights()
            # Of the fast path's families, only those with experts need the survey, which is slow to import.
            if isinstance(weights, QuantizedWeights) and any(".experts." in name for name in weights):
                warn_if_mostly_kept(weights, survey_layers(weights, self.config))
            return FastEngine(
                weights,
                self.config,
                label_ids,
                deterministic=self.deterministic,
                allow_slow=self.allow_slow,
                vision=self.vision,
            )
        if self.fast and (start := self._t5_start) is not None:
            return T5Engine(self.weights(), self.config, label_ids, start)
        if self.obstacle and "linear_attention" in (getattr(self.config.get_text_config(), "layer_types", None) or ()):
            fused_kernels(self.placement.device, allow_slow=self.allow_slow)  # transformers needs them just as much.
        if self.quantized:
            model = load_quantized_model(QuantizedWeights(self.checkpoint, self.placement, self.quantized), self.config)
            model = with_own_attention(self.checkpoint, model)
        else:
            model = load_model(self.checkpoint, self.config, self.placement)
        if not self.fast:
            return self._reference(model, label_ids)
        replace_linears(model)
        return Seq2SeqEngine(model, self.placement, label_ids)

    def _reference(self, model: Any, label_ids: Sequence[int]) -> ReferenceEngine:
        from transformers import AutoModelForImageTextToText

        load = partial(load_model, self.checkpoint, self.config, self.placement, AutoModelForImageTextToText)
        return ReferenceEngine(
            model,
            self.placement,
            label_ids,
            vision=self.vision,
            with_tower=load if self._loads_text_part else None,
        )

    @property
    def _t5_start(self) -> int | None:
        return t5_start_token(self.checkpoint, self.config, quantized=bool(self.quantized))

    @property
    def _loads_text_part(self) -> bool:
        return self.vision is not None and leaves_tower_out(self.checkpoint, self.config)

    def image_obstacle(self) -> str | None:
        """Why this engine would not read images."""
        if self.vision is None:
            return TEXT_ONLY
        if self.quantized and not self.fast and self._loads_text_part:
            return "has no vision tower when quantised on the reference backend"
        with self.checkpoint.loading("weights"):
            whole = self.vision.has_tower(self.weights())
        return None if whole else "has weights without their vision tower"

    def weights(self) -> Weights:
        if self.quantized:
            return QuantizedWeights(self.checkpoint, self.placement, self.quantized)
        return Weights(self.checkpoint, self.placement)

    @property
    def quantization(self) -> str | None:
        """The recipe, as provenance names it."""
        return str(self.quantized) if self.quantized else None

    def weight_bytes(self) -> int:
        """An upper estimate of what the weights take once loaded, without any vision tower."""
        with self.checkpoint.loading("weights"):
            weights = self.weights()
        names, converted = list(weights), 0
        if isinstance(weights, QuantizedWeights):
            survey = survey_layers(weights, self.config)
            names, converted = unconverted_tensors(weights, survey), survey.converted_bytes
        loaded = (name for name in names if not _TOWER.search(name))
        return converted + sum(math.prod(weights.shape(name)) * self._itemsize(weights, name) for name in loaded)

    def _itemsize(self, weights: Weights, name: str) -> int:
        """The causal fast path never widens its vocabulary's matrices."""
        size = self.placement.dtype.itemsize
        if self.fast and not self.config.is_encoder_decoder and name.endswith(_VOCABULARY_MATRICES):
            return min(size, weights.stored(name).itemsize)
        return size


def plan_engine(checkpoint: Checkpoint, config: Any, backend: str, device: str, precision: str) -> EnginePlan:
    recipe = _choose_recipe(checkpoint, precision)
    placement = _place(recipe, device, "auto" if precision in RECIPES else precision)
    quantized = quantization_on(placement, recipe) if recipe else None
    if quantized == Quantization(FP8, emulated=False):
        require_torchao()
    seen = checkpoint
    if recipe and "quantization_config" in checkpoint.config:  # It is for other programs. Our layers read the weights.
        seen = replace(checkpoint, config={k: v for k, v in checkpoint.config.items() if k != "quantization_config"})
        config = copy.copy(original(config))
        vars(config).pop("quantization_config", None)
    obstacle = None if config.is_encoder_decoder else unsupported_feature(seen, config)
    if backend == "fast" and obstacle:
        raise InputError(f"{checkpoint.name}: the fast path does not implement {obstacle}. Use --backend auto.")
    fast = backend != "reference" and obstacle is None
    return EnginePlan(checkpoint, config, placement, fast, obstacle, quantized)


def _choose_recipe(checkpoint: Checkpoint, precision: str) -> Recipe | None:
    saved, asked = saved_recipe(checkpoint), RECIPES.get(precision)
    if asked and asked is not saved and (saved or "quantization_config" in checkpoint.config):
        how = f"as {saved.name}" if saved else "by another tool"
        raise InputError(f"{checkpoint.name} is already quantised {how}. For {precision}, use the original model.")
    return saved or asked


def _place(recipe: Recipe | None, device: str, precision: str) -> Placement:
    """int8's kernels are the CPU's, and give float32. Apple's GPUs have no FP8 type."""
    if recipe is INT8:
        return choose_placement("cpu" if device == "auto" else device, "float32" if precision == "auto" else precision)
    placement = choose_placement(device, precision)
    if recipe and placement.device.type == "mps":
        if device != "auto":
            raise InputError(f"mps cannot hold {recipe.name} weights. Use --device cpu.", ("device",))
        return choose_placement("cpu", precision)
    return placement
