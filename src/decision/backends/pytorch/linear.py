"""Matrix products, with the elementwise step that follows fused in where the kernel can do that."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from decision.backends.pytorch.hardware import has_onednn

_ONEDNN_ACTIVATIONS: dict[str, tuple[str, list[float], str]] = {
    "relu": ("relu", [], ""),
    "gelu_pytorch_tanh": ("gelu", [], "tanh"),
}


def activate_(x: Tensor, activation: str) -> Tensor:
    """In place. The names are transformers': silu, relu or gelu_pytorch_tanh."""
    if activation == "gelu_pytorch_tanh":
        activated: Tensor = torch.ops.aten.gelu_(x, approximate="tanh")
        return activated
    return functional.silu(x, inplace=True) if activation == "silu" else x.relu_()


class Linear(nn.Module, ABC):
    @abstractmethod
    def forward(self, x: Tensor) -> Tensor: ...

    def plus(self, x: Tensor, other: Tensor) -> Tensor:
        return self.forward(x).add_(other)

    def activated(self, x: Tensor, activation: str) -> Tensor:
        return activate_(self.forward(x), activation)


class PlainLinear(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = weight, bias

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


class PackedLinear(Linear):
    """oneDNN's product, with the weights reordered once for its kernel, where BLAS reorders them on every call.

    Its fused SiLU and multiplication are not used: they are slower than the product and then a separate pass.
    """

    _TYPICAL_ROWS = 256

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, self._TYPICAL_ROWS)
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")
        return result

    def plus(self, x: Tensor, other: Tensor) -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise.binary(x, other, self.weight, self.bias, "add")
        return result

    def activated(self, x: Tensor, activation: str) -> Tensor:
        if activation not in _ONEDNN_ACTIVATIONS:
            return super().activated(x, activation)
        result: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, *_ONEDNN_ACTIVATIONS[activation])
        return result


def float_linear(weight: Tensor, bias: Tensor | None) -> Linear:
    """The fastest exact product for these weights' device and type."""
    if has_onednn(weight.device) and (weight.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return PackedLinear(weight, bias)
    return PlainLinear(weight, bias)


def replace_linears(model: Any) -> None:
    """Give a transformers model our products, everywhere but in its output matrix."""
    head = model.get_output_embeddings()
    for name in [name for name, layer in model.named_modules() if type(layer) is nn.Linear and layer is not head]:
        layer = model.get_submodule(name)
        model.set_submodule(name, float_linear(layer.weight.data, None if layer.bias is None else layer.bias.data))
