"""The int8 matrix product. Its scales, bias, gate and residual are applied before anything is written."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from decision.backends.pytorch.compiled import narrow
from decision.backends.pytorch.compiled.code import Array, Code, Value, Variable
from decision.backends.pytorch.compiled.launch import WIDTH_STEP, instruction_set, launch
from decision.backends.pytorch.compiled.rows import ACTIVATIONS, OFFSET, require, round_rows

_ROWS = narrow.ROWS  # VNNI has twice the registers, and each holds twice the sums.
_MOST_INPUTS = 12_288  # Beyond this, two panels outgrow a core's cache.
_TASKS_A_THREAD = 8
_PANELS = {"AVX2": narrow.LANES, "AVX512 VNNI": 32}  # Outputs whose weights lie together. A task takes two panels.


def _panel() -> int:
    return _PANELS[instruction_set() or ""]


def _is_narrow() -> bool:
    return instruction_set() == "AVX2"


def suits(outputs: int, inputs: int) -> bool:
    """Not where there are Intel's matrix units, which only oneDNN uses."""
    processor = instruction_set() in _PANELS and not torch.cpu._is_amx_tile_supported()
    return processor and outputs % _panel() == 0 and inputs % WIDTH_STEP == 0 and inputs <= _MOST_INPUTS


class Packed(NamedTuple):
    values: Tensor  # [panels, steps, a panel's outputs], with a step's four inputs in each 32-bit word
    scales: Tensor  # [outputs], as is the bias
    facts: Tensor  # With VNNI, the sums' starts [outputs], which cancel the tokens' offset. Without, their limits.
    bias: Tensor | None


def pack(values: Tensor, scales: Tensor, bias: Tensor | None) -> Packed:
    """From int8 [outputs, inputs]."""
    require(scales.shape == values.shape[:1] and (bias is None or bias.shape == scales.shape), values, scales, bias)
    words = values.contiguous().view(torch.int32)
    if _is_narrow():
        panels, facts = narrow.pack(words)
    else:
        panels, facts = (
            words.unflatten(0, (-1, _panel())).mT.contiguous(),
            values.sum(dim=1, dtype=torch.int32) * -OFFSET,
        )
    return Packed(panels, scales.contiguous(), facts, None if bias is None else bias.float())


def round_tokens(x: Tensor, block: int, smallest: float) -> tuple[Tensor, Tensor]:
    """As ``round_rows``, with the values as ``multiply`` reads them."""
    if _is_narrow():
        return narrow.round_tiles(x, block, smallest)
    values, scales = round_rows(x, block, smallest)
    return values.view(torch.int32), scales


def multiply(
    tokens: Tensor, scales: Tensor, layers: Sequence[Packed], activation: str | None, other: Tensor | None
) -> Tensor:
    """Of ``round_tokens``: one layer's product, or ``activation(first) * second`` of two. Plus ``other``."""
    (rows, _), first, last, is_narrow = scales.shape, layers[0], layers[-1], _is_narrow()
    panels, steps, panel = shape = first.values.shape
    out = scales.new_empty(rows, panels * panel)
    fits = tokens.shape == (narrow.tiles_shape(rows, steps) if is_narrow else (rows, steps))
    fits &= last.values.shape == shape and panel == _panel() and (other is None or other.shape == out.shape)
    require(fits, tokens, first.values, last.values, other)
    pairs, tiles, threads = panels if activation else -(-panels // 2), -(-rows // _ROWS), torch.get_num_threads()
    # Rows are cut into parts only as far as every thread needs work, since each part reads the weights again.
    part_tiles = max(1, tiles * pairs // (_TASKS_A_THREAD * threads)) if threads > 1 else tiles
    parts = -(-tiles // max(1, part_tiles))
    arrays = tokens, scales, out, None if other is None else other.contiguous()
    sizes = rows, steps, panels, parts, -(-threads // max(1, parts))
    launch(_multiply, pairs * parts, *arrays, *sizes, *first, *last, activation=activation)
    return out


class _Panel:
    def __init__(self, arrays: Sequence[Array], index: Value, steps: Value) -> None:
        values, self._scales, self.facts, self._bias = arrays
        self._lanes, self.index = index.code.lanes, index
        self.column, self.size = index * _panel(), steps * _panel()
        self.words = values + index * self.size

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
    steps: Value,
    panel_count: Value,
    parts: Value,
    pairs_ahead: Value,
    *weights: Array,
    activation: str | None,
) -> None:
    pair, lanes, outputs = task / parts, range(0, _panel(), code.lanes), panel_count * _panel()
    # A last panel with no partner is taken twice, and so is a last row: both write the same result to the same place.
    indices = (pair, pair) if activation else (pair * 2, (pair * 2 + 1).at_most(panel_count - 1))
    panels = [_Panel(arrays, index, steps) for arrays, index in zip((weights[:4], weights[4:]), indices, strict=True)]
    columns = [(panel, lane) for panel in panels for lane in lanes]
    written = columns[: len(lanes)] if activation else columns
    tiles, part = (rows + (_ROWS - 1)) / _ROWS, task - pair * parts
    first_tile, stop_tile = tiles * part / parts, tiles * (part + 1) / parts
    # The weights come from main memory. Each tile asks for its share of those that this thread is likely to need next.
    fetched = Variable(pairs_ahead * panels[0].size * (1 if activation else 2))
    turn = _panel() * (narrow.GROUP if _is_narrow() else 1)  # A panel's words from one request to the next.
    pace = (code.constant(turn, "i64") / (stop_tile - first_tile).at_least(1) + 1).at_most(16)

    def fetch() -> None:
        for panel in panels:
            (panel.words + fetched.value).prefetch()
        fetched.value += pace

    in_16_bits = _narrow_sums(panels, steps) if _is_narrow() else None
    for tile in code.range(first_tile, stop_tile):
        own = [(tile * _ROWS + row).at_most(rows - 1) for row in range(_ROWS)]
        for row in own:
            for panel, lane in written:
                for array in filter(None, (out, other)):
                    (array + (row * outputs + panel.column + lane)).prefetch()
        results: Iterable[tuple[Value, list[Value]]]
        if in_16_bits:
            results = _each_row(in_16_bits.of_tile(tokens, tile, fetch), tile, rows)
        else:
            results = zip(own, _vnni_sums([tokens + row * steps for row in own], columns, steps, fetch), strict=True)
        for row, sums in results:
            scale = (scales + row).load().repeated(code.lanes)
            found = [panel.finish(total, lane, scale) for (panel, lane), total in zip(columns, sums, strict=True)]
            if activation:
                found = [ACTIVATIONS[activation](found[i]) * found[len(lanes) + i] for i in range(len(lanes))]
            for (panel, lane), vector in zip(written, found, strict=True):
                place = row * outputs + panel.column + lane
                (out + place).store(vector + (other + place).load(code.lanes) if other else vector)


def _narrow_sums(panels: Sequence[_Panel], steps: Value) -> narrow.NarrowSums:
    groups = steps / narrow.GROUP
    limits = [panel.facts + panel.index * groups for panel in panels]
    return narrow.NarrowSums(steps.code, [panel.words for panel in panels], limits, groups)


def _each_row(sums: Array, tile: Value, rows: Value) -> Iterator[tuple[Value, list[Value]]]:
    """A loop over a tile's sums in memory, which compiles in a fraction of the time that it takes unrolled."""
    for row in sums.code.range(0, (rows - tile * _ROWS).at_most(_ROWS)):
        yield tile * _ROWS + row, [(sums + (row * 2 + panel) * narrow.LANES).load(narrow.LANES) for panel in range(2)]


def _vnni_sums(
    rows: Sequence[Array], columns: Sequence[tuple[_Panel, int]], steps: Value, each_step: Callable[[], None]
) -> list[list[Value]]:
    code = steps.code
    sums = [[Variable((panel.facts + panel.column + lane).load(code.lanes)) for panel, lane in columns] for _ in rows]
    for step in code.range(0, steps):
        vectors = [(panel.words + step * _panel() + lane).load(code.lanes) for panel, lane in columns]
        each_step()
        for row, row_sums in zip(rows, sums, strict=True):
            word = (row + step).load().repeated(code.lanes)
            for total, vector in zip(row_sums, vectors, strict=True):
                total.value = code.call("x86.avx512.vpdpbusd.512", total.value, word, vector)
    return [[total.value for total in row_sums] for row_sums in sums]
