"""What all quantised layers have in common."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from decision.backends.pytorch.linear import Linear

# The least that a row's largest value counts as. An all-zero row would otherwise get scale 0, and 0/0 spreads as NaN.
SMALLEST_RANGE = 1e-12


class Rounded(NamedTuple):
    """A matrix in 8 bits, which stands for ``values * scales``."""

    values: Tensor  # [rows, columns]
    scales: Tensor  # [rows, 1], in float32

    @classmethod
    def stacked(cls, parts: Sequence[Self], device: torch.device) -> Self:
        """One copy of the parts' rows. Each row has its own scale, so stacking changes no value."""
        return cls(*(torch.cat(tensors).to(device) for tensors in zip(*parts, strict=True)))


class QuantizedLinear(Linear):
    def __init__(self, bias: Tensor | None, like: Tensor) -> None:
        """``like`` has the device and the type of the model's other layers."""
        super().__init__()
        self.bias = bias
        self.weight = like.new_empty(0)  # transformers asks a layer's weight which type its input should have.
