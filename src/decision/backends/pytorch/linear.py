"""Matrix products, with the elementwise step that follows fused in where the kernel can do that."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from decision.backends.pytorch.compiled import float_product
from decision.backends.pytorch.compiled import rows as kernels
from decision.backends.pytorch.compiled.launch import takes
from decision.backends.pytorch.hardware import has_onednn


def activate_(x: Tensor, activation: str) -> Tensor:
    """In place. The names are transformers': silu or gelu_pytorch_tanh."""
    if activation == "silu":
        return functional.silu(x, inplace=True)
    activated: Tensor = torch.ops.aten.gelu_(x, approximate="tanh")
    return activated


def gate_(gate: Tensor, up: Tensor, activation: str) -> Tensor:
    """``activation(gate) * up`` for [rows, width]. It overwrites ``gate``."""
    if takes(gate):
        return kernels.gate_(gate, up, activation).contiguous()
    activated = activate_(gate, activation)
    return activated.mul_(up) if activated.is_contiguous() else activated * up


class Linear(nn.Module, ABC):
    @abstractmethod
    def forward(self, x: Tensor) -> Tensor: ...

    def plus(self, x: Tensor, other: Tensor) -> Tensor:
        return self.forward(x).add_(other)

    def after_gate(self, x: Tensor, inputs: Sequence["Linear"], activation: str, other: Tensor | None) -> Tensor:
        """A gated MLP that ends in this layer, plus ``other``. ``inputs`` give the gate and up, apart or joined."""
        products = [layer.forward(x) for layer in inputs]
        gate, up = products if len(products) == 2 else products[0].chunk(2, dim=1)
        inner = gate_(gate, up, activation)
        return self.forward(inner) if other is None else self.plus(inner, other)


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


class CompiledLinear(Linear):
    """Our own float32 product, for the sizes and processors that it ``suits``."""

    def __init__(self, parts: Sequence[Tensor], bias: Tensor | None) -> None:
        """Its outputs are those of all the ``parts``, side by side."""
        super().__init__()
        self.packed, self.bias = float_product.pack(parts, bias), bias
        # transformers asks a layer's weight which type its input should have.
        self.weight = self.packed.values.new_empty(0)

    def forward(self, x: Tensor) -> Tensor:
        product = float_product.multiply(x if x.ndim == 2 else x.reshape(-1, x.shape[-1]), [self.packed], None, None)
        return product if x.ndim == 2 else product.view(*x.shape[:-1], product.shape[1])

    def plus(self, x: Tensor, other: Tensor) -> Tensor:
        return float_product.multiply(x, [self.packed], None, other) if x.ndim == 2 else super().plus(x, other)

    def after_gate(self, x: Tensor, inputs: Sequence[Linear], activation: str, other: Tensor | None) -> Tensor:
        pair = [layer.packed for layer in inputs if isinstance(layer, CompiledLinear)]
        if len(pair) != 2:
            return super().after_gate(x, inputs, activation, other)
        return float_product.multiply(float_product.multiply(x, pair, activation, None), [self.packed], None, other)


def packs_weights(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether ``float_linear`` makes its own copy of such weights, and keeps nothing of the tensor that it is given."""
    return has_onednn(device) and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())


def float_linear(weight: Tensor, bias: Tensor | None) -> Linear:
    """The fastest exact product for these weights' device and type."""
    if weight.dtype == torch.float32 and float_product.suits(weight):
        return CompiledLinear([weight], bias)
    if packs_weights(weight.device, weight.dtype):
        return PackedLinear(weight, bias)
    return PlainLinear(weight, bias)


def replace_linears(model: Any) -> None:
    """Give a transformers model our products, everywhere but in its output matrix."""
    head = model.get_output_embeddings()
    for name in [name for name, layer in model.named_modules() if type(layer) is nn.Linear and layer is not head]:
        layer = model.get_submodule(name)
        model.set_submodule(name, float_linear(layer.weight.data, None if layer.bias is None else layer.bias.data))
