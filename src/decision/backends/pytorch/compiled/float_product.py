"""The float32 matrix product for AVX2, where it is faster than oneDNN's, and most of all on few rows."""

from collections.abc import Sequence

import torch
from torch import Tensor

from decision.backends.pytorch.compiled import product
from decision.backends.pytorch.compiled.code import Array, Code, Value, transposed
from decision.backends.pytorch.compiled.launch import instruction_set, launch
from decision.backends.pytorch.compiled.product import Method, Packed, Task, TileSums
from decision.backends.pytorch.compiled.rows import require

_PANEL = 8
_MOST_INPUTS = 4096  # Each task reads all the tokens, which beyond this outgrow the shared cache.


def _begin(task: Task) -> TileSums:
    zero = task.tokens.code.constant(0, lanes=_PANEL)
    return product.sums_in_registers(task, lambda *_: zero, lambda total, token, weights: total + token * weights)


_METHOD = Method(_PANEL, _begin, 4)


def suits(weight: Tensor) -> bool:
    outputs, inputs = weight.shape
    whole = outputs % _PANEL == inputs % _PANEL == 0 and inputs <= _MOST_INPUTS
    plain = type(weight) is Tensor and weight.is_cpu and weight.dtype in (torch.float32, torch.bfloat16)
    return whole and plain and instruction_set() == "AVX2"


def pack(parts: Sequence[Tensor], bias: Tensor | None) -> Packed:
    """From several [outputs, inputs], one below the other, as float32. Nothing of those tensors is kept."""
    panels, inputs = [len(part) // _PANEL for part in parts], parts[0].shape[1]
    alike = all(suits(part) and part.shape[1] == inputs for part in parts)
    require(alike and (bias is None or bias.shape == (sum(panels) * _PANEL,)), *parts, bias)
    values = parts[0].new_empty(sum(panels), inputs, _PANEL, dtype=torch.float32)
    for part, own in zip(parts, values.split(panels), strict=True):
        launch(_pack_panel, len(own), part.contiguous(), own, inputs)
    return Packed(values, None if bias is None else bias.float().contiguous())


def _pack_panel(code: Code, panel: Value, weight: Array, values: Array, inputs: Value) -> None:
    start = panel * inputs * _PANEL
    for column in code.range(0, inputs, _PANEL):
        rows = [(weight + (start + inputs * row + column)).load(_PANEL) for row in range(_PANEL)]
        for step, vector in enumerate(transposed(rows)):
            (values + (start + (column + step) * _PANEL)).store(vector)


def multiply(x: Tensor, layers: Sequence[Packed], activation: str | None, other: Tensor | None) -> Tensor:
    """As ``product.multiply``, for [rows, inputs]."""
    rows, inputs = x.shape
    require(x.is_cpu and x.dtype == torch.float32 and inputs == layers[0].values.shape[1], x, layers[0].values)
    return product.multiply(_METHOD, x.contiguous(), rows, None, layers, activation, other)
