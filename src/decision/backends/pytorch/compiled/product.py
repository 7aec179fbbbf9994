"""The int8 matrix product. Its scales, bias, gate and residual are applied in the registers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from decision.backends.pytorch.compiled.code import Array, Code, Value, Variable
from decision.backends.pytorch.compiled.launch import instruction_set, launch
from decision.backends.pytorch.compiled.rows import ACTIVATIONS, OFFSET, require

_STEP = 4  # Inputs that one instruction multiplies and adds, in each lane.
_MOST_INPUTS = 12_288  # Beyond this, two panels outgrow a core's cache.
_TASKS_A_THREAD = 8


def _in_one_step(total: Value, tokens: Value, weights: Value) -> Value:
    return total.code.call("x86.avx512.vpdpbusd.512", total, tokens, weights)


def _in_three_steps(total: Value, tokens: Value, weights: Value) -> Value:
    """Neighbouring products are first added in 16 bits, which the recipe keeps from overflowing."""
    code = total.code
    pairs = code.call("x86.avx2.pmadd.ub.sw", tokens.as_bytes(), weights.as_bytes(), gives=("i16", 16))
    return total + code.call("x86.avx2.pmadd.wd", pairs, code.constant(1, "i16", 16), gives=("i32", 8))


class _Tiling(NamedTuple):
    panel: int  # Outputs whose weights lie together. A task multiplies by two panels.
    rows: int  # In a tile. Their sums fill most of the registers.
    add_products: Callable[[Value, Value, Value], Value]


_TILINGS = {"AVX2": _Tiling(8, 5, _in_three_steps), "AVX512 VNNI": _Tiling(32, 6, _in_one_step)}


def _tiling() -> _Tiling:
    return _TILINGS[instruction_set() or ""]


def suits(outputs: int, inputs: int) -> bool:
    """Not where there are Intel's matrix units, which only oneDNN uses."""
    processor = instruction_set() in _TILINGS and not torch.cpu._is_amx_tile_supported()
    return processor and outputs % _tiling().panel == 0 and inputs % _STEP == 0 and inputs <= _MOST_INPUTS


class Packed(NamedTuple):
    values: Tensor  # [panels, steps, a panel's outputs], with a step's inputs in each 32-bit word
    scales: Tensor  # [outputs], as are the rest
    starts: Tensor  # Of the sums. They cancel the tokens' offset.
    bias: Tensor | None


def pack(values: Tensor, scales: Tensor, bias: Tensor | None) -> Packed:
    """From int8 [outputs, inputs]."""
    words = values.contiguous().view(torch.int32).view(-1, _tiling().panel, values.shape[1] // _STEP)
    starts = values.sum(dim=1, dtype=torch.int32) * -OFFSET
    require(scales.shape == starts.shape and (bias is None or bias.shape == starts.shape), values, scales, bias)
    return Packed(words.mT.contiguous(), scales.contiguous(), starts, None if bias is None else bias.float())


def multiply(
    tokens: Tensor, scales: Tensor, layers: Sequence[Packed], activation: str | None, other: Tensor | None
) -> Tensor:
    """For what ``round_rows`` gives: one layer's product, or ``activation(first) * second`` of two. Plus ``other``."""
    (rows, inputs), first, (panel, tile_rows, _) = tokens.shape, layers[0], _tiling()
    panels, out = len(first.values), scales.new_empty(rows, len(first.scales))
    fits = all(each.values.shape == (panels, inputs // _STEP, panel) for each in layers) and scales.shape == (rows, 1)
    require(fits and (other is None or other.shape == out.shape), tokens, first.values, layers[-1].values, other)
    pairs, tiles, threads = panels if activation else -(-panels // 2), -(-rows // tile_rows), torch.get_num_threads()
    # Rows are cut into parts only as far as every thread needs work, since each part reads the weights again.
    part_tiles = max(1, tiles * pairs // (_TASKS_A_THREAD * threads)) if threads > 1 else tiles
    parts = -(-tiles // max(1, part_tiles))
    arrays = tokens.contiguous(), scales.contiguous(), out, None if other is None else other.contiguous()
    sizes = rows, inputs, panels, parts, -(-threads // max(1, parts))
    launch(_multiply, pairs * parts, *arrays, *sizes, *first, *layers[-1], activation=activation)
    return out


class _Panel:
    def __init__(self, arrays: Sequence[Array], index: Value, inputs: Value) -> None:
        self._values, self._scales, self._starts, self._bias = arrays
        self._lanes, width = index.code.lanes, _tiling().panel
        self.column, self.size = index * width, inputs * (width // _STEP)
        self.words = self._values + index * self.size

    def start(self, lane: int) -> Value:
        return (self._starts + self.column + lane).load(self._lanes)

    def finish(self, total: Value, lane: int, token_scale: Value) -> Value:
        product = total.cast("sitofp", "float") * (self._scales + self.column + lane).load(self._lanes) * token_scale
        return product + (self._bias + self.column + lane).load(self._lanes) if self._bias else product


def _multiply(
    code: Code,
    task: Value,
    tokens: Array,
    scales: Array,
    out: Array,
    other: Array | None,
    rows: Value,
    inputs: Value,
    panel_count: Value,
    parts: Value,
    pairs_ahead: Value,
    *weights: Array,
    activation: str | None,
) -> None:
    width, tile_rows, add_products = _tiling()
    pair, lanes, outputs = task / parts, range(0, width, code.lanes), panel_count * width
    # A last panel with no partner is taken twice, and so is a last row: both write the same result to the same place.
    indices = (pair, pair) if activation else (pair * 2, (pair * 2 + 1).at_most(panel_count - 1))
    panels = [_Panel(arrays, index, inputs) for arrays, index in zip((weights[:4], weights[4:]), indices, strict=True)]
    columns = [(panel, lane) for panel in panels for lane in lanes]
    written = columns[: len(lanes)] if activation else columns
    tiles, part = (rows + (tile_rows - 1)) / tile_rows, task - pair * parts
    first_tile, stop_tile = tiles * part / parts, tiles * (part + 1) / parts
    # The weights come from main memory. Each tile asks for its share of those that this thread is likely to need next.
    ahead = pairs_ahead * panels[0].size * (1 if activation else 2)
    pace = (code.constant(width, "i64") / (stop_tile - first_tile).at_least(1) + 1).at_most(code.lanes)
    fetched = Variable(ahead)
    for tile in code.range(first_tile, stop_tile):
        own = [(tile * tile_rows + row).at_most(rows - 1) for row in range(tile_rows)]
        for row in own:
            for panel, lane in written:
                for array in filter(None, (out, other)):
                    (array + (row * outputs + panel.column + lane)).prefetch()
        sources = [replace(tokens + row * inputs, kind="i32") for row in own]
        sums = [[Variable(panel.start(lane)) for panel, lane in columns] for _ in own]
        for step in code.range(0, inputs / _STEP):
            vectors = [(panel.words + step * width + lane).load(code.lanes) for panel, lane in columns]
            for panel in panels:
                (panel.words + fetched.value).prefetch()
            fetched.value += pace
            for source, row_sums in zip(sources, sums, strict=True):
                word = (source + step).load().repeated(code.lanes)
                for total, vector in zip(row_sums, vectors, strict=True):
                    total.value = add_products(total.value, word, vector)
        for row, row_sums in zip(own, sums, strict=True):
            scale = (scales + row).load().repeated(code.lanes)
            found = [p.finish(total.value, lane, scale) for (p, lane), total in zip(columns, row_sums, strict=True)]
            if activation:
                found = [ACTIVATIONS[activation](found[i]) * found[len(lanes) + i] for i in range(len(lanes))]
            for (panel, lane), vector in zip(written, found, strict=True):
                place = row * outputs + panel.column + lane
                (out + place).store(vector + (other + place).load(code.lanes) if other else vector)
