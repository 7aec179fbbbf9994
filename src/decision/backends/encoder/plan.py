"""Where and in what precision Julia runs, known before any weights load."""

from typing import Any, Self

import torch

from decision.backends.checkpoint import Checkpoint
from decision.backends.pytorch.build import EnginePlan, plan_engine
from decision.backends.pytorch.quantized.recipes import saved_recipe
from decision.backends.pytorch.quantized.survey import ENCODER_PRODUCT
from decision.backends.pytorch.weights import Weights


class EncoderPlan(EnginePlan):
    @classmethod
    def of(cls, checkpoint: Checkpoint, config: Any, device: str, precision: str) -> Self:
        if precision == "auto" and not saved_recipe(checkpoint):
            precision = "float32"  # That of the published figures.
        return cls(**vars(plan_engine(checkpoint, config, "auto", device, precision)))

    def _itemsize(self, weights: Weights, name: str) -> int:
        """All but the encoder's products stays in float32, and the vocabulary is most of the model."""
        return (self.placement.dtype if ENCODER_PRODUCT.match(name) else torch.float32).itemsize
