"""What a decoder looks up for a token: its row of the stream, and in some models an input for each layer."""

import torch
from torch import Tensor

from decision.backends.pytorch.fast.norms import RmsNorm
from decision.backends.pytorch.fast.specs import LayerSpec, NormSpec
from decision.backends.pytorch.linear import activate_
from decision.backends.pytorch.weights import Weights


class Table:
    """Rows are converted as they are looked up, so the largest matrices never grow to float32."""

    def __init__(self, weights: Weights, name: str, scale: float) -> None:
        self._dtype = weights.placement.dtype
        self._rows = weights.table(name)
        self._scale = torch.tensor(scale, dtype=self._dtype).item()  # Rounded, as it was in training.

    def __call__(self, tokens: Tensor) -> Tensor:
        rows = self._rows[tokens].to(self._dtype)
        return rows if self._scale == 1 else rows.mul_(self._scale)


class LayerInputs:
    """For each token and layer, a row of a table plus a projection of the token's embedding."""

    def __init__(self, weights: Weights, prefix: str, width: int, norm: NormSpec) -> None:
        self._width = width
        self._table = Table(weights, f"{prefix}embed_tokens_per_layer.weight", width**0.5)
        self._projection = weights.linear([f"{prefix}per_layer_model_projection"])
        self._norm = RmsNorm(weights, f"{prefix}per_layer_projection_norm", norm)

    def __call__(self, tokens: Tensor, embedded: Tensor) -> Tensor:
        """[rows, layers, width]"""
        projected = self._projection.forward(embedded).mul_(embedded.shape[1] ** -0.5).unflatten(1, (-1, self._width))
        return self._norm(projected).add_(self._table(tokens).view_as(projected)).mul_(0.5**0.5)


class LayerInputGate:
    """Adds a layer's own input to the stream, as far as the stream lets it in."""

    def __init__(self, weights: Weights, prefix: str, spec: LayerSpec) -> None:
        self._activation = spec.mlp.activation
        self._gate = weights.linear([f"{prefix}.per_layer_input_gate"])
        self._projection = weights.linear([f"{prefix}.per_layer_projection"])
        self._norm = RmsNorm(weights, f"{prefix}.post_per_layer_input_norm", spec.norm)

    def __call__(self, x: Tensor, layer_input: Tensor) -> Tensor:
        admitted = activate_(self._gate.forward(x), self._activation).mul_(layer_input)
        return self._norm(self._projection.forward(admitted)).add_(x)
