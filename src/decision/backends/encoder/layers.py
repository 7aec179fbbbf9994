"""The parts that the encoder and its head share.

States stay in float32 in every precision, since Julia's have a few channels in the thousands, beside which bf16 would
lose a layer's whole update. Only the encoder's products take a smaller type.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from decision.backends.pytorch.linear import Linear, float_linear
from decision.backends.pytorch.quantized.recipes import INT8
from decision.backends.pytorch.weights import Weights
from decision.support.errors import ModelError


def whole_tensor(weights: Weights, name: str, shape: tuple[int, ...]) -> Tensor:
    """In float32."""
    _require_shape(weights, name, shape)
    return weights.tensor(name, torch.float32)


def _require_shape(weights: Weights, name: str, shape: tuple[int, ...]) -> None:
    if weights.shape(name) != shape:
        raise ModelError(
            f"{weights.checkpoint.name}: {name} has the shape {weights.shape(name)}, and its config asks for {shape}. "
            "Use the config that came with the weights."
        )


@dataclass(frozen=True)
class Product:
    layer: Linear
    dtype: torch.dtype = torch.float32

    @classmethod
    def load(cls, weights: Weights, name: str, shape: tuple[int, int], *, bias: bool) -> Self:
        """In the precision that was asked for."""
        saved = f"{name}.{INT8.values_suffix}"
        _require_shape(weights, saved if saved in weights else f"{name}.weight", shape)
        return cls(weights.linear([name], bias=bias), weights.placement.dtype)

    @classmethod
    def exact(cls, weights: Weights, prefix: str, shape: tuple[int, int], rows: slice = slice(None)) -> Self:
        """In float32, from ``rows`` of the tensors named by ``prefix`` and then "weight" and "bias"."""
        weight, bias = (
            whole_tensor(weights, f"{prefix}weight", shape),
            whole_tensor(weights, f"{prefix}bias", shape[:1]),
        )
        return cls(float_linear(weight[rows], bias[rows]))

    def __call__(self, x: Tensor) -> Tensor:
        return self.layer.forward(x.flatten(0, -2).to(self.dtype)).float().reshape(*x.shape[:-1], -1)


class Norm:
    def __init__(self, weights: Weights, name: str, width: int, epsilon: float = 1e-5, *, bias: bool = True) -> None:
        self._weight = whole_tensor(weights, f"{name}.weight", (width,))
        self._bias = whole_tensor(weights, f"{name}.bias", (width,)) if bias else None
        self._epsilon = epsilon

    def __call__(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, self._weight.shape, self._weight, self._bias, self._epsilon)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[batch, tokens, width] to [batch, heads, tokens, head width]."""
    return x.reshape(*x.shape[:-1], heads, -1).transpose(1, 2)


def attend(query: Tensor, key: Tensor, value: Tensor, seen: Tensor | None) -> Tensor:
    """From split heads, [batch, queries, width]."""
    return functional.scaled_dot_product_attention(query, key, value, attn_mask=seen).transpose(1, 2).flatten(2)
