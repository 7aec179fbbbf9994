"""Attention over keys that lie in many tensors, read where they are, in float32 and with no mask in memory.

A vector's lanes are queries. So keys and values are read a number at a time, in any layout, and the softmax's maxima
and sums never cross lanes. A task is one tile of queries, among them those of all the heads that share their keys.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decision.backends.pytorch.compiled.code import Array, Code, Value, Variable, power_of_two, transposed
from decision.backends.pytorch.compiled.launch import launch, vector_lanes

_VECTORS = (
    3  # Of queries in a tile. With half as many keys at a time as a vector has lanes, the sums fill the registers.
)
_BLOCK_KEYS = 64  # Whose scores are held at a time.
_NOWHERE = 2**30  # A position past any prompt's end.
_LOG2_E = math.log2(math.e)


class Span(NamedTuple):
    """Keys at consecutive positions, and the consecutive queries that may see them."""

    start: int
    length: int
    first_query: int
    stop_query: int


class Sight:
    """Which keys each query sees. Made once for all the layers that see alike."""

    def __init__(self, spans: Sequence[Span], bounds: NDArray[np.int64], group: int) -> None:
        """``bounds`` [2, queries] has the first and last position that each sees. ``group`` heads share their keys."""
        self.spans, self.queries, self.group = spans, bounds.shape[1], group
        tile = _VECTORS * vector_lanes()
        self.tiles = -(-self.queries * group // tile)
        # The last tile is filled with repeats of its last lane. They write to the same place, and before it.
        query, head = np.divmod(np.arange(self.tiles * tile).clip(max=self.queries * group - 1), group)
        lanes = np.stack([query, head, *bounds[:, query]]).reshape(4, self.tiles, tile)
        self.lanes = torch.from_numpy(np.ascontiguousarray(lanes.swapaxes(0, 1), np.int32))


def distance_bias(by_distance: Tensor) -> Tensor:
    """For ``attend``, from [heads, 2 R + 1]: the bias for keys from R or more before a query to R or more after."""
    tile = _VECTORS * vector_lanes()
    return torch.nn.functional.pad(by_distance.float().flip(1) * _LOG2_E, (tile, tile), "replicate").contiguous()


def attend(
    query: Tensor, keys_values: Sequence[Tensor], sight: Sight, scale: float | None, bias: Tensor | None = None
) -> Tensor:
    """[queries, heads, width], in and out. ``keys_values`` has [2, kv heads, length, width] for each span.

    With a ``bias`` from ``distance_bias``, each head has its own keys, and a query's position is its row.
    """
    (queries, heads, width), table = query.shape, list[int]()
    fits = queries == sight.queries and heads % sight.group == 0 and query.stride(2) == 1
    for span, each in zip(sight.spans, keys_values, strict=True):
        *strides, step = each.stride()
        fits &= (each.shape, each.dtype, step) == ((2, heads // sight.group, span.length, width), query.dtype, 1)
        table += (*span, each.data_ptr(), *strides)
    if not fits or (bias is not None and (len(bias), sight.group) != (heads, 1)):
        raise RuntimeError(f"the queries {tuple(query.shape)} do not match their keys")
    out = torch.empty_like(query, memory_format=torch.contiguous_format)
    spans = torch.from_numpy(np.array(table, np.int64)), len(keys_values)
    factor, tasks = (width**-0.5 if scale is None else scale) * _LOG2_E, sight.tiles * heads // sight.group
    sizes = sight.tiles, sight.group, *query.stride()[:2], heads, 0 if bias is None else bias.shape[1]
    launch(_attend, tasks, query, out, sight.lanes, *spans, bias, factor, *sizes, width=width)
    return out


def _attend(
    code: Code,
    task: Value,
    query: Array,
    out: Array,
    all_lanes: Array,
    spans: Array,
    span_count: Value,
    bias: Array | None,
    factor: Value,
    *sizes: Value,
    width: int,
) -> None:
    tiles, group, row_stride, head_stride, heads, bias_width = sizes
    tile, kv_head = _Tile(code, width), task / tiles
    number = (kv_head + 1) * tiles - task - 1  # Later queries see more keys, and long tasks should start first.
    rows, row_heads, firsts, lasts = (all_lanes + (number * 4 + part) * tile.size for part in range(4))

    def place(lane: Value, by_row: Value, by_head: Value | int) -> Value:
        row, head = ((each + lane).load().cast("sext", "i64") for each in (rows, row_heads))
        return row * by_row + (kv_head * group + head) * by_head

    tile.read(lambda lane: query + place(lane, row_stride, head_stride), factor)
    for index in code.range(0, span_count):
        fields = [(spans + (index * 8 + field)).load() for field in range(8)]
        start, length, first_query, stop_query = (each.cast("trunc", "i32") for each in fields[:4])
        address, to_values, by_head, by_key = fields[4:]
        # For each lane, the first and the last of this span's keys that it sees.
        row = rows.load(tile.size)
        related = (row > first_query - 1) & (row < stop_query)
        first = (firsts.load(tile.size) - start).at_least(0).where(related, _NOWHERE)
        last = (lasts.load(tile.size) - start).at_most(length - 1).where(related, -1)
        tile.firsts.store(first)
        tile.lasts.store(last)
        stop = last.folded(Value.at_least).cast("sext", "i64") + 1
        for block in code.range(first.folded(Value.at_most).cast("sext", "i64"), stop, _BLOCK_KEYS):
            keys = code.array_at(address, query.kind) + (kv_head * by_head + block * by_key)
            count, behind = (stop - block).at_most(_BLOCK_KEYS), number * tile.size - fields[0] - block
            biases = _Biases(bias + kv_head * bias_width, bias_width, behind) if bias else None
            fading = tile.weigh(tile.score(*tile.widened(keys, by_key, count), block, count, biases), count)
            tile.mix(*tile.widened(keys + to_values, by_key, count), count, fading)
    tile.write(lambda lane: out + place(lane, heads * width, width))


class _Biases(NamedTuple):
    line: Array  # One head's, from ``distance_bias``.
    width: Value
    behind: Value  # How far the block's first key lies behind the tile's first query.

    def of(self, key: Value, tile: int) -> Array:
        """Those of each of the tile's queries for one of the block's keys."""
        return self.line + (self.behind - key + self.width / 2).at_least(0).at_most(self.width - tile)


class _Tile:
    """A task's queries and its running softmax. Each matrix has a column for each query."""

    def __init__(self, code: Code, width: int) -> None:
        self._code, self._width, self._lanes, self._depth = code, width, code.lanes, code.lanes // 2
        self.size = _VECTORS * code.lanes
        self._columns = range(0, self.size, code.lanes)
        self._queries, self._mixed = (code.scratch("float", width * self.size) for _ in range(2))
        self._scores, self._wide = (code.scratch("float", _BLOCK_KEYS * each) for each in (self.size, width))
        self.firsts, self.lasts = (code.scratch("i32", self.size) for _ in range(2))
        self._zero = code.constant(0, lanes=code.lanes)
        # Finite, so that a lane that has seen no key yet does not take infinity from infinity.
        self._maxima = [Variable(code.constant(-3e38, lanes=code.lanes)) for _ in self._columns]
        self._totals = code.scratch("float", self.size)
        self._totals.store(code.constant(0, lanes=self.size))

    def read(self, row_of: Callable[[Value], Array], factor: Value) -> None:
        for column in self._code.range(0, self.size, self._lanes):
            rows = [row_of(column + lane) for lane in range(self._lanes)]
            for channel in self._code.range(0, self._width, self._lanes):
                corner = channel * self.size + column
                for step, vector in enumerate(transposed([(row + channel).load(self._lanes) for row in rows])):
                    (self._queries + corner + step * self.size).store(vector * factor)
                    (self._mixed + corner + step * self.size).store(self._zero)

    def write(self, row_of: Callable[[Value], Array]) -> None:
        """From the last lane to the first, since a repeat of a query has had the bias of another position."""
        for back in self._code.range(0, self.size, self._lanes):
            column = self._code.constant(self.size - self._lanes, "i64") - back
            rows = [row_of(column + lane) for lane in range(self._lanes)]
            inverse = self._code.constant(1) / (self._totals + column).load(self._lanes)
            for channel in self._code.range(0, self._width, self._lanes):
                corner = self._mixed + (channel * self.size + column)
                vectors = [(corner + step * self.size).load(self._lanes) * inverse for step in range(self._lanes)]
                for row, vector in zip(rows[::-1], transposed(vectors)[::-1], strict=True):
                    (row + channel).store(vector)

    def widened(self, rows: Array, stride: Value, count: Value) -> tuple[Array, Value]:
        """A block of keys or values in float32, and its stride."""
        if rows.kind == "float":
            return rows, stride
        for key in self._code.range(0, count):
            for channel in range(0, self._width, self._lanes):
                (self._wide + key * self._width + channel).store((rows + key * stride + channel).load(self._lanes))
        return self._wide, self._code.constant(self._width, "i64")

    def score(self, keys: Array, stride: Value, block: Value, count: Value, biases: _Biases | None) -> list[Value]:
        """Keeps the block's scores, as powers of two, and gives the maxima so far."""
        code, maxima = self._code, [Variable(each.value) for each in self._maxima]
        for key in code.range(0, count, self._depth):
            rows = [keys + (key + step).at_most(count - 1) * stride for step in range(self._depth)]
            sums = [[Variable(self._zero) for _ in self._columns] for _ in rows]
            for channel in code.range(0, self._width):
                self._add_products(sums, [row + channel for row in rows], self._queries + channel * self.size)
            for step, row_sums in enumerate(sums):
                for column, total in zip(self._columns, row_sums, strict=True):
                    (self._scores + key * self.size + (step * self.size + column)).store(total.value)
        bounds = [[(each + column).load(self._lanes) for each in (self.firsts, self.lasts)] for column in self._columns]
        for key in code.range(0, count):
            index = (block + key).cast("trunc", "i32").repeated(self._lanes)
            line = biases.of(key, self.size) if biases else None
            for column, (first, last), maximum in zip(self._columns, bounds, maxima, strict=True):
                place = self._scores + key * self.size + column
                score = place.load(self._lanes) + (line + column).load(self._lanes) if line else place.load(self._lanes)
                place.store(score := score.unless(index < first, -math.inf).unless(index > last, -math.inf))
                maximum.value = maximum.value.at_least(score)
        return [each.value for each in maxima]

    def weigh(self, maxima: list[Value], count: Value) -> list[Value]:
        """Turns the scores into weights, and gives the factors by which the earlier blocks' weights shrink."""
        fading = [power_of_two(old.value - new) for old, new in zip(self._maxima, maxima, strict=True)]
        totals = [Variable(self._zero) for _ in self._columns]
        for key in self._code.range(0, count):
            for column, maximum, total in zip(self._columns, maxima, totals, strict=True):
                place = self._scores + key * self.size + column
                place.store(weight := power_of_two(place.load(self._lanes) - maximum))
                total.value += weight
        for index, column in enumerate(self._columns):
            self._maxima[index].value = maxima[index]
            place = self._totals + column
            place.store(place.load(self._lanes) * fading[index] + totals[index].value)
        return fading

    def mix(self, values: Array, stride: Value, count: Value, fading: list[Value]) -> None:
        for channel in self._code.range(0, self._width, self._depth):
            corner, steps = self._mixed + channel * self.size, range(self._depth)
            places = [[corner + (step * self.size + column) for column in self._columns] for step in steps]
            sums = [[Variable(p.load(self._lanes) * f) for p, f in zip(row, fading, strict=True)] for row in places]
            for key in self._code.range(0, count):
                row = values + (key * stride + channel)
                self._add_products(sums, [row + step for step in steps], self._scores + key * self.size)
            for row_places, row_sums in zip(places, sums, strict=True):
                for place, total in zip(row_places, row_sums, strict=True):
                    place.store(total.value)

    def _add_products(self, sums: list[list[Variable]], numbers: list[Array], line: Array) -> None:
        """Adds to each row of sums its number times the line, which has a value for each query."""
        vectors = [(line + column).load(self._lanes) for column in self._columns]
        for row, place in zip(sums, numbers, strict=True):
            number = place.load().repeated(self._lanes)
            for total, vector in zip(row, vectors, strict=True):
                total.value += number * vector
