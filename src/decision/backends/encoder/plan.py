"""Where and in what precision Julia runs, known before any weights load."""

import math
from typing import Any, Self

import torch

from decision.backends.checkpoint import Checkpoint
from decision.backends.pytorch.build import EnginePlan, plan_engine
from decision.backends.pytorch.quantized.recipes import saved_recipe
from decision.backends.pytorch.quantized.survey import ENCODER_PRODUCT, survey_layers, unconverted_tensors
from decision.backends.pytorch.quantized.weights import QuantizedWeights


class EncoderPlan(EnginePlan):
    @classmethod
    def of(cls, checkpoint: Checkpoint, config: Any, device: str, precision: str) -> Self:
        if precision == "auto" and not saved_recipe(checkpoint):
            precision = "float32"  # That of the published figures.
        return cls(**vars(plan_engine(checkpoint, config, "auto", device, precision)))

    def weight_bytes(self) -> int:
        """All but the encoder's products stays in float32, and the vocabulary is most of the model."""
        with self.checkpoint.loading("weights"):
            weights = self.weights()
        names, total = list(weights), 0
        if isinstance(weights, QuantizedWeights):
            survey = survey_layers(weights, self.config)
            names, total = unconverted_tensors(weights, survey), survey.converted_bytes
        for name in names:
            dtype = self.placement.dtype if ENCODER_PRODUCT.match(name) else torch.float32
            total += math.prod(weights.shape(name)) * dtype.itemsize
        return total
