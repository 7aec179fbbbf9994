"""Choosing and building the PyTorch engine for a checkpoint."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from safetensors import safe_open

from decision.backends.checkpoint import Checkpoint
from decision.backends.local import Engine
from decision.backends.pytorch.fast.architecture import unsupported_feature
from decision.backends.pytorch.fast.engine import FastEngine
from decision.backends.pytorch.hardware import Placement, choose_placement, respect_cpu_quota
from decision.backends.pytorch.linear import replace_linears
from decision.backends.pytorch.reference import ReferenceEngine, load_model
from decision.backends.pytorch.seq2seq import Seq2SeqEngine
from decision.backends.pytorch.weights import Weights
from decision.core.errors import InputError


@dataclass(frozen=True)
class EnginePlan:
    """What will run, known before any weights load."""

    checkpoint: Checkpoint
    config: Any
    placement: Placement
    fast: bool
    obstacle: str | None  # What the fast path lacks for this model.

    def build(self, label_ids: Sequence[int]) -> Engine:
        respect_cpu_quota()
        with self.checkpoint.loading("weights"):
            if self.fast and not self.config.is_encoder_decoder:
                return FastEngine(Weights(self.checkpoint, self.placement), self.config, label_ids)
            model = load_model(self.checkpoint, self.config, self.placement)
            if not self.fast:
                return ReferenceEngine(model, self.placement, label_ids)
            replace_linears(model)
            return Seq2SeqEngine(model, self.placement, label_ids)

    @property
    def quantization(self) -> str | None:
        """The recipe, as provenance names it."""
        return None

    def weight_bytes(self) -> int:
        """An upper estimate of what the weights take once loaded."""
        total = 0
        for path in self.checkpoint.weight_files:
            if path.suffix != ".safetensors":
                total += path.stat().st_size * self.placement.dtype.itemsize // 2  # If stored in 16 bits.
                continue
            with safe_open(path, framework="pt") as file:
                names = [name for name in file.keys() if ".visual." not in name]  # noqa: SIM118
                total += sum(math.prod(file.get_slice(n).get_shape()) for n in names) * self.placement.dtype.itemsize
        return total


def plan_engine(checkpoint: Checkpoint, config: Any, backend: str, device: str, precision: str) -> EnginePlan:
    obstacle = None if config.is_encoder_decoder else unsupported_feature(checkpoint, config)
    if backend == "fast" and obstacle:
        raise InputError(f"{checkpoint.name}: the fast path does not implement {obstacle}. Use --backend auto.")
    fast = backend != "reference" and obstacle is None
    return EnginePlan(checkpoint, config, choose_placement(device, precision), fast, obstacle)
