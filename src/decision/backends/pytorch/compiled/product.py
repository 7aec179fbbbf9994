"""What our matrix products share: their tasks, and the scales, bias, gate and residual that they apply before writing.

A task multiplies two panels of the weights by tiles of the tokens' rows. How it makes a tile's sums is a ``Method``.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from decision.backends.pytorch.compiled.code import Array, Code, Value, Variable
from decision.backends.pytorch.compiled.launch import launch
from decision.backends.pytorch.compiled.rows import ACTIVATIONS, require

ROWS = 6  # In a tile. Their sums fill most of the registers.

_TASKS_A_THREAD = 8
_LINE = 16  # The words in a line of the cache.


class Packed(NamedTuple):
    values: Tensor  # [panels, steps, a panel's outputs], in 32-bit words: one float, or four inputs in int8
    bias: Tensor | None  # [outputs]
    scales: Tensor | None = None  # [outputs], for int8
    facts: Tensor | None = None  # What else its method has worked out beforehand.


class Panel:
    def __init__(self, arrays: Sequence[Array], index: Value, steps: Value, width: int) -> None:
        values, self._bias, self._scales, self.facts = arrays
        self.index, self.width, self.column, self.words = index, width, index * width, values + index * steps * width

    def finish(self, total: Value, lane: int, token_scale: Value | None) -> Value:
        if token_scale:
            total = total.cast("sitofp", "float") * (self._scales + self.column + lane).load(total.lanes) * token_scale
        return total + (self._bias + self.column + lane).load(total.lanes) if self._bias else total


class Task(NamedTuple):
    panels: Sequence[Panel]
    tokens: Array
    rows: Value
    steps: Value
    fetch: Callable[[], None]  # Asks for more of the next task's weights.
    steps_a_fetch: int


TileSums: TypeAlias = Callable[[Value], Array]  # From a tile's number: [ROWS, two panels' outputs]


class Method(NamedTuple):
    panel: int  # Outputs whose weights lie together.
    begin: Callable[[Task], TileSums]
    steps_a_fetch: int = 1  # The steps in one turn of its innermost loop, which must divide their number.


def multiply(
    method: Method,
    tokens: Tensor,
    rows: int,
    scales: Tensor | None,
    layers: Sequence[Packed],
    activation: str | None,
    other: Tensor | None,
) -> Tensor:
    """One layer's product, or ``activation(first) * second`` of two, plus ``other``. The caller checks ``tokens``."""
    first, last = layers[0], layers[-1]
    panels, steps, panel = shape = first.values.shape
    out = tokens.new_empty(rows, panels * panel, dtype=torch.float32)
    fits = last.values.shape == shape and panel == method.panel and (other is None or other.shape == out.shape)
    require(fits, first.values, last.values, out, other)
    pairs, tiles, threads = panels if activation else -(-panels // 2), -(-rows // ROWS), torch.get_num_threads()
    # Rows are cut into parts only as far as every thread needs work, since each part reads the weights again.
    part_tiles = max(1, tiles * pairs // (_TASKS_A_THREAD * threads)) if threads > 1 else tiles
    parts = -(-tiles // max(1, part_tiles))
    arrays = tokens, scales, out, None if other is None else other.contiguous()
    sizes = rows, steps, panels, parts, -(-threads // max(1, parts))
    launch(_multiply, pairs * parts, *arrays, *sizes, *first, *last, method=method, activation=activation)
    return out


def _multiply(
    code: Code,
    task: Value,
    tokens: Array,
    scales: Array | None,
    out: Array,
    other: Array | None,
    rows: Value,
    steps: Value,
    panel_count: Value,
    parts: Value,
    pairs_ahead: Value,
    *weights: Array,
    method: Method,
    activation: str | None,
) -> None:
    width, pair = method.panel, task / parts
    # A last panel with no partner is taken twice: both write the same result to the same place.
    indices = (pair, pair) if activation else (pair * 2, (pair * 2 + 1).at_most(panel_count - 1))
    panels = [Panel(own, index, steps, width) for own, index in zip((weights[:4], weights[4:]), indices, strict=True)]
    columns = [(panel, lane) for panel in panels for lane in range(0, width, code.lanes)]
    half, outputs = len(columns) // 2, panel_count * width
    written = columns[:half] if activation else columns
    tiles, part = (rows + (ROWS - 1)) / ROWS, task - pair * parts
    first_tile, stop_tile = tiles * part / parts, tiles * (part + 1) / parts
    # The weights come from main memory. Each tile asks for its share of those that this thread is likely to need next.
    fetched = Variable(pairs_ahead * steps * (width if activation else 2 * width))
    between = code.constant(width * method.steps_a_fetch, "i64")
    pace = (between / (stop_tile - first_tile).at_least(1) + 1).at_most(_LINE)

    def fetch() -> None:
        for panel in panels:
            (panel.words + fetched.value).prefetch()
        fetched.value += pace

    sums_of = method.begin(Task(panels, tokens, rows, steps, fetch, method.steps_a_fetch))
    for tile in code.range(first_tile, stop_tile):
        start, stop = tile * ROWS, ((tile + 1) * ROWS).at_most(rows)
        for row in code.range(start, stop):
            for panel, lane in written:
                for array in filter(None, (out, other)):
                    (array + (row * outputs + panel.column + lane)).prefetch()
        sums = sums_of(tile)
        for row in code.range(start, stop):
            scale, own = (scales + row).load() if scales else None, sums + (row - start) * (2 * width)
            totals = [(own + at).load(code.lanes) for at in range(0, 2 * width, code.lanes)]
            found = [panel.finish(total, lane, scale) for (panel, lane), total in zip(columns, totals, strict=True)]
            if activation:
                found = [
                    ACTIVATIONS[activation](gate) * up for gate, up in zip(found[:half], found[half:], strict=True)
                ]
            for (panel, lane), vector in zip(written, found, strict=True):
                place = row * outputs + panel.column + lane
                (out + place).store(vector + (other + place).load(code.lanes) if other else vector)


def sums_in_registers(
    task: Task, start: Callable[[Panel, int], Value], add_products: Callable[[Value, Value, Value], Value]
) -> TileSums:
    """For tokens [rows, steps]. ``add_products`` takes a sum, a token's word in every lane, and the weights' words."""
    code = task.tokens.code
    columns = [(panel, lane) for panel in task.panels for lane in range(0, panel.width, code.lanes)]
    results = code.scratch(task.tokens.kind, ROWS * len(columns) * code.lanes)

    def of_tile(tile: Value) -> Array:
        sources = [task.tokens + (tile * ROWS + row).at_most(task.rows - 1) * task.steps for row in range(ROWS)]
        sums = [[Variable(start(*column)) for column in columns] for _ in sources]
        for first in code.range(0, task.steps, task.steps_a_fetch):
            task.fetch()
            for ahead in range(task.steps_a_fetch):
                weights = [panel.words + first * panel.width + (ahead * panel.width + lane) for panel, lane in columns]
                vectors = [each.load(code.lanes) for each in weights]
                for source, row_sums in zip(sources, sums, strict=True):
                    word = (source + first + ahead).load().repeated(code.lanes)
                    for total, vector in zip(row_sums, vectors, strict=True):
                        total.value = add_products(total.value, word, vector)
        for at, total in enumerate(each for row_sums in sums for each in row_sums):
            (results + at * code.lanes).store(total.value)
        return results

    return of_tile
