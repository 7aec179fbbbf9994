"""Kernels that take a row at a time, in float32: norms, rotary positions, gates, and rounding to int8."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from decision.backends.pytorch.compiled.code import ROUNDER, Array, Code, Value, Variable, power_of_two
from decision.backends.pytorch.compiled.launch import WIDTH_STEP, launch

OFFSET = 128  # Added to rounded activations, which integer products take unsigned.
_TASK_ROWS = 16
_LOG2_E = math.log2(math.e)
_GELU = -2 * math.sqrt(2 / math.pi) * _LOG2_E


def _times_sigmoid(x: Value, exponent: Value) -> Value:
    return x / (power_of_two(exponent.at_most(126)) + 1)


ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "silu": lambda x: _times_sigmoid(x, x * -_LOG2_E),
    "gelu_pytorch_tanh": lambda x: _times_sigmoid(x, x * (x * x * (0.044715 * _GELU) + _GELU)),
}


def _over_rows(kernel: Callable[..., None], rows: int, *arguments: Tensor | float | None, **constants: object) -> None:
    launch(kernel, -(-rows // _TASK_ROWS), rows, *arguments, **constants)


def _rows_of(code: Code, task: Value, rows: Value) -> Iterator[Value]:
    return code.range(task * _TASK_ROWS, ((task + 1) * _TASK_ROWS).at_most(rows))


def require(fits: bool, *tensors: Tensor | None) -> None:
    """A kernel would read past the end of a tensor that is too small."""
    if not fits:
        raise RuntimeError(f"the shapes {[tuple(each.shape) for each in tensors if each is not None]} do not match")


def rms_norm(x: Tensor, scale: Tensor | None, epsilon: float) -> Tensor:
    """Over the last axis."""
    require(scale is None or (scale.shape == x.shape[-1:] and scale.is_contiguous()), x, scale)
    x = x.contiguous()
    out = torch.empty_like(x)
    _over_rows(_rms_norm, x.shape[:-1].numel(), x.shape[-1], x, scale, float(epsilon), out)
    return out


def _rms_norm(
    code: Code, task: Value, rows: Value, width: Value, x: Array, scale: Array | None, epsilon: Value, out: Array
) -> None:
    for row in _rows_of(code, task, rows):
        source, target, squares = x + row * width, out + row * width, Variable(code.constant(0, lanes=WIDTH_STEP))
        for column in code.range(0, width, WIDTH_STEP):
            part = (source + column).load(WIDTH_STEP)
            squares.value += part * part
        mean = squares.value.folded(Value.__add__) / width.cast("sitofp", "float")
        inverse = (code.constant(1) / code.call("sqrt.f32", mean + epsilon)).repeated(WIDTH_STEP)
        for column in code.range(0, width, WIDTH_STEP):
            part = (source + column).load(WIDTH_STEP) * inverse
            (target + column).store(part * (scale + column).load(WIDTH_STEP) if scale else part)


def rotate_(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotate [rows, heads, width] in place, by [rows, 1, half of the channels that turn]."""
    (rows, heads, width), half = x.shape, cos.shape[-1]
    require(cos.shape == sin.shape == (rows, 1, half) and 2 * half <= width and x.stride(2) == 1, x, cos, sin)
    _over_rows(_rotate, rows, heads, x, *x.stride()[:2], cos.contiguous(), sin.contiguous(), half=half)
    return x


def _rotate(
    code: Code,
    task: Value,
    rows: Value,
    heads: Value,
    x: Array,
    row_stride: Value,
    head_stride: Value,
    cosines: Array,
    sines: Array,
    *,
    half: int,
) -> None:
    lanes = math.gcd(half, WIDTH_STEP)
    for row in _rows_of(code, task, rows):
        for column in code.range(0, half, lanes):
            cos, sin = ((each + (row * half + column)).load(lanes) for each in (cosines, sines))
            for head in code.range(0, heads):
                place = x + (row * row_stride + head * head_stride + column)
                first, second = place.load(lanes), (place + half).load(lanes)
                place.store(first * cos - second * sin)
                (place + half).store(second * cos + first * sin)


def gate_(gate: Tensor, up: Tensor, activation: str) -> Tensor:
    """``activation(gate) * up`` for [rows, width], in the place of ``gate``."""
    require(gate.shape == up.shape and gate.stride() == up.stride() and gate.stride(1) == 1, gate, up)
    _over_rows(_gate, *gate.shape, gate.stride(0), gate, up, activation=activation)
    return gate


def _gate(
    code: Code, task: Value, rows: Value, width: Value, stride: Value, gate: Array, up: Array, *, activation: str
) -> None:
    for row in _rows_of(code, task, rows):
        for at in code.range(row * stride, row * stride + width, WIDTH_STEP):
            (gate + at).store(ACTIVATIONS[activation]((gate + at).load(WIDTH_STEP)) * (up + at).load(WIDTH_STEP))


def round_rows(x: Tensor, block: int, smallest: float) -> tuple[Tensor, Tensor]:
    """Each row's blocks turned by a Hadamard matrix and rounded: values from 1 to 255, and scales [rows, 1].

    A row's largest value counts as at least ``smallest``.
    """
    rows, width = x.shape
    require(width % block == 0, x)
    out = x.new_empty(rows, width, dtype=torch.uint8), x.new_empty(rows, 1, dtype=torch.float32)
    _over_rows(_round, rows, width, x.contiguous(), smallest, *out, block=block)
    return out


def _round(
    code: Code,
    task: Value,
    rows: Value,
    width: Value,
    x: Array,
    smallest: Value,
    values: Array,
    scales: Array,
    *,
    block: int,
) -> None:
    turned = code.scratch("float", width)
    for row in _rows_of(code, task, rows):
        (scales + row).store(round_row(x + row * width, width, block, smallest, turned, values + row * width))


def round_row(x: Array, width: Value, block: int, smallest: Value, turned: Array, values: Array) -> Value:
    """For a kernel: writes one row's ``values``, and gives its scale. ``turned`` is room for a row of floats."""
    code = x.code
    largest = Variable(code.constant(0, "i32", block))  # Sizes are compared as bits, so that NaN is the largest.
    for column in code.range(0, width, block):
        part = _hadamard((x + column).load(block))
        (turned + column).store(part)
        largest.value = largest.value.at_least(part.cast("bitcast", "i32") & 0x7FFFFFFF)
    scale = largest.value.folded(Value.at_least).cast("bitcast", "float").at_least(smallest) / 127
    inverse = (code.constant(1) / scale).repeated(block)
    for column in code.range(0, width, block):
        rounded = (turned + column).load(block) * inverse + (ROUNDER + OFFSET)
        (values + column).store(rounded.cast("bitcast", "i32").cast("trunc", "i8"))
    return scale


def _hadamard(x: Value) -> Value:
    """Times Sylvester's matrix, scaled to be its own inverse."""
    for bit in range(x.lanes.bit_length() - 1):
        signs = x.code.vector([-1 if lane >> bit & 1 else 1 for lane in range(x.lanes)])
        x = x * signs + x.shuffled([lane ^ 1 << bit for lane in range(x.lanes)])
    return x * (1 / math.sqrt(x.lanes))
