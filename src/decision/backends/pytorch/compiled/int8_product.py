"""The int8 matrix product, with VNNI or without."""

from collections.abc import Sequence

import torch
from torch import Tensor

from decision.backends.pytorch.compiled import narrow, product
from decision.backends.pytorch.compiled.code import Value
from decision.backends.pytorch.compiled.launch import WIDTH_STEP, instruction_set
from decision.backends.pytorch.compiled.product import Method, Packed, Panel, Task, TileSums
from decision.backends.pytorch.compiled.rows import OFFSET, require, round_rows

_MOST_INPUTS = 12_288  # Beyond this, two panels outgrow a core's cache.


def _with_vnni(task: Task) -> TileSums:
    code = task.tokens.code

    def start(panel: Panel, lane: int) -> Value:
        return (panel.facts + panel.column + lane).load(code.lanes)

    return product.sums_in_registers(task, start, lambda *values: code.call("x86.avx512.vpdpbusd.512", *values))


_NARROW = Method(narrow.LANES, narrow.NarrowSums, narrow.GROUP)
_METHODS: dict[str | None, Method] = {"AVX2": _NARROW, "AVX512 VNNI": Method(32, _with_vnni)}


def suits(outputs: int, inputs: int) -> bool:
    """Not where there are Intel's matrix units, which only oneDNN uses."""
    method = None if torch.cpu._is_amx_tile_supported() else _METHODS.get(instruction_set())
    return method is not None and outputs % method.panel == 0 and inputs % WIDTH_STEP == 0 and inputs <= _MOST_INPUTS


def pack(values: Tensor, scales: Tensor, bias: Tensor | None) -> Packed:
    """From int8 [outputs, inputs]."""
    require(scales.shape == values.shape[:1] and (bias is None or bias.shape == scales.shape), values, scales, bias)
    method, words = _METHODS[instruction_set()], values.contiguous().view(torch.int32)
    if method is _NARROW:
        panels, facts = narrow.pack(words)
    else:
        panels = words.view(-1, method.panel, words.shape[1]).mT.contiguous()
        facts = values.sum(dim=1, dtype=torch.int32) * -OFFSET  # The sums start here, to cancel the tokens' offset.
    return Packed(panels, None if bias is None else bias.float(), scales.contiguous(), facts)


def round_tokens(x: Tensor, block: int, smallest: float) -> tuple[Tensor, Tensor]:
    """As ``round_rows``, with the values as ``multiply`` reads them."""
    if _METHODS[instruction_set()] is _NARROW:
        return narrow.round_tiles(x, block, smallest)
    values, scales = round_rows(x, block, smallest)
    return values.view(torch.int32), scales


def multiply(
    tokens: Tensor, scales: Tensor, layers: Sequence[Packed], activation: str | None, other: Tensor | None
) -> Tensor:
    """As ``product.multiply``, for what ``round_tokens`` gives."""
    method, rows, steps = _METHODS[instruction_set()], scales.shape[0], layers[0].values.shape[1]
    require(tokens.shape == (narrow.tiles_shape(rows, steps) if method is _NARROW else (rows, steps)), tokens)
    return product.multiply(method, tokens, rows, scales, layers, activation, other)
