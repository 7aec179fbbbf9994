"""Integer sums without VNNI, kept in 16 bits for as long as they provably fit.

AVX2 multiplies bytes and adds neighbours in one instruction. Widening each result takes two more, where adding it in 16
bits takes one. Such an addition wraps, so a group of them is exact if its total fits, and the total is at most the
product of the tokens' and the weights' lengths in that group (Cauchy-Schwarz). Both are known beforehand. The few
groups that might not fit are widened at every step, so the sums are those of any other integer product.

A step is four neighbouring inputs. A group's steps lie evenly spread over the row, since outliers lie close together.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import torch
from torch import Tensor
from torch.nn import functional

from decision.backends.pytorch.compiled.code import Array, Code, Value, Variable
from decision.backends.pytorch.compiled.launch import launch
from decision.backends.pytorch.compiled.product import ROWS, Task
from decision.backends.pytorch.compiled.rows import OFFSET, require, round_row

GROUP = 6  # Steps. Over 97% of such groups fit in the models that were measured, and with eight as few as 72%.
LANES = 8

_NARROW = 2 * LANES  # A vector's lanes of 16 bits. An output has two, each for two inputs of a step.
_LIMIT = (2**15 - 1) ** 2
_OFFSETS = OFFSET * 0x01010101 - 2**32  # One in each byte of a word.
_GROUP_WORDS = ROWS * GROUP + 1


def pack(words: Tensor) -> tuple[Tensor, Tensor]:
    """From [outputs, steps]: the weights [panels, steps by group, LANES], and limits for tokens [panels, groups]."""
    missing = -words.shape[1] % GROUP
    words = functional.pad(words, (0, missing)) if missing else words
    lengths = words.new_empty(panels := len(words) // LANES, groups := words.shape[1] // GROUP)
    launch(_measure_panel, panels, words, lengths, groups)
    by_group = words.view(panels, LANES, GROUP, groups).permute(0, 3, 2, 1)
    return by_group.contiguous().flatten(1, 2), _LIMIT // lengths.clamp_(min=1)


def _measure_panel(code: Code, panel: Value, words: Array, lengths: Array, groups: Value) -> None:
    steps = groups * GROUP
    _measure(words + panel * steps * LANES, LANES, steps, 0, lengths + panel * groups, None)


def round_tiles(x: Tensor, block: int, smallest: float) -> tuple[Tensor, Tensor]:
    """As ``round_rows``, but the values are words [tiles, groups * (ROWS * GROUP + 1)].

    A tile has its groups, each [ROWS, GROUP], and then their lengths. A last tile repeats the last row.
    """
    rows, width = x.shape
    require(width % block == 0, x)
    tiles, groups = -(-rows // ROWS), -(-width // (4 * GROUP))
    words = x.new_empty(tiles, groups * _GROUP_WORDS, dtype=torch.int32)
    scales = x.new_empty(rows, 1, dtype=torch.float32)
    launch(_round_tile, tiles, rows, width, groups, x.contiguous(), smallest, words, scales, block=block)
    return words, scales


def _round_tile(
    code: Code,
    tile: Value,
    rows: Value,
    width: Value,
    groups: Value,
    x: Array,
    smallest: Value,
    words: Array,
    scales: Array,
    *,
    block: int,
) -> None:
    turned, values = code.scratch("float", width), code.scratch("i8", width * ROWS)
    for at in code.range(0, ROWS):
        row = (tile * ROWS + at).at_most(rows - 1)
        (scales + row).store(round_row(x + row * width, width, block, smallest, turned, values + at * width))
    words += tile * groups * _GROUP_WORDS
    _measure(replace(values, kind="i32"), ROWS, width / 4, _OFFSETS, words + groups * (ROWS * GROUP), words)


def _measure(words: Array, rows: int, steps: Value, offsets: int, lengths: Array, arranged: Array | None) -> None:
    """For each group of [rows, steps], the largest squared length of what one 16-bit lane multiplies.

    Steps past a row's end repeat its last, and meet weights of zero.
    """
    code = words.code
    for group in code.range(0, groups := (steps + (GROUP - 1)) / GROUP):
        own = [(groups * step + group).at_most(steps - 1) for step in range(GROUP)]
        largest = Variable(code.constant(0, "i32", 2))
        for row in code.range(0, rows):
            found = code.joined([(words + row * steps + step).load() for step in own])
            if arranged:
                (arranged + (group * rows + row) * GROUP).store(found)
            signed = (found ^ offsets).as_bytes().cast("sext", "i16")
            parts = (signed.shuffled(range(at, at + 8)) for at in range(0, 4 * GROUP, 8))
            squares = reduce(add, (code.call("x86.sse2.pmadd.wd", each, each, gives=("i32", 4)) for each in parts))
            largest.value = largest.value.at_least(squares.shuffled([0, 1]) + squares.shuffled([2, 3]))
        (lengths + group).store(largest.value.folded(Value.at_least))


def tiles_shape(rows: int, steps: int) -> tuple[int, int]:
    return -(-rows // ROWS), -(-steps // GROUP) * _GROUP_WORDS


class NarrowSums:
    """A task's products with two of ``pack``'s panels."""

    def __init__(self, task: Task) -> None:
        code, groups = task.tokens.code, task.steps / GROUP
        self._code, self._task, self._groups = code, task, groups
        self._sums, self._ones = code.scratch("i32", ROWS * 2 * LANES), code.scratch("i16", _NARROW)
        self._limits = code.scratch("i32", groups)
        # What the tokens' offset adds to the two panels' lanes: in each group, and in one step.
        self._of_groups, self._of_step = code.scratch("i16", groups * (2 * _NARROW)), code.scratch("i16", 2 * _NARROW)
        self._ones.store(code.constant(1, "i16", _NARROW))
        for group in code.range(0, groups):
            one, other = ((panel.facts + (panel.index * groups + group)).load() for panel in task.panels)
            (self._limits + group).store(one.at_most(other))
            _sum_offsets(self._of_groups + group * (2 * _NARROW), self._weights(group * GROUP), GROUP)

    def __call__(self, tile: Value) -> Array:
        """[ROWS, 2, LANES], from the words that ``round_tiles`` gave."""
        code, size, arranged = self._code, ROWS * GROUP, self._task.tokens + tile * self._groups * _GROUP_WORDS
        lengths = arranged + self._groups * size
        self._sums.store(code.constant(0, "i32", ROWS * 2 * LANES))
        for group in code.range(0, self._groups):
            words, too_long = arranged + group * size, (lengths + group).load() > (self._limits + group).load()
            self._task.fetch()
            with code.when(too_long ^ 1):
                self._add(words, self._weights(group * GROUP), self._of_groups + group * (2 * _NARROW), GROUP)
            with code.when(too_long):
                for step in code.range(0, GROUP):  # The recipe keeps one step within bounds.
                    _sum_offsets(self._of_step, weights := self._weights(group * GROUP + step), 1)
                    self._add(words + step, weights, self._of_step, 1)
        return self._sums

    def _weights(self, step: Value) -> list[Array]:
        return [panel.words + step * LANES for panel in self._task.panels]

    def _add(self, words: Array, weights: Sequence[Array], offsets: Array, steps: int) -> None:
        """In assembly language, because it needs all 16 registers, and in LLVM's own order it would spill some."""
        lines, totals = [], [(row, panel, f"%ymm{row * 2 + panel}") for row in range(ROWS) for panel in range(2)]
        for step in range(steps):
            lines += [f"vmovdqu {step * 32}($1), %ymm12", f"vmovdqu {step * 32}($2), %ymm13"]
            for row, panel, total in totals:
                lines += [f"vpbroadcastd {(row * GROUP + step) * 4}($0), %ymm14"] * (panel == 0)
                product = f"vpmaddubsw %ymm{12 + panel}, %ymm14"
                if step:
                    lines += [f"{product}, %ymm15", f"vpaddw %ymm15, {total}, {total}"]
                else:
                    lines += [f"{product}, {total}", f"vpsubw {panel * 32}($3), {total}, {total}"]
        lines.append("vmovdqu ($5), %ymm15")
        for at, (_, _, total) in enumerate(totals):
            place = f"{at * 32}($4)"
            lines += [f"vpmaddwd %ymm15, {total}, {total}", f"vpaddd {place}, {total}, {total}"]
            lines.append(f"vmovdqu {total}, {place}")
        self._code.assembly(lines, words, *weights, offsets, self._sums, self._ones)


def _sum_offsets(place: Array, weights: Sequence[Array], steps: int) -> None:
    code = place.code
    offset = code.constant(_OFFSETS, "i32", LANES).as_bytes()
    for index, panel in enumerate(weights):
        vectors = ((panel + step * LANES).load(LANES).as_bytes() for step in range(steps))
        products = (code.call("x86.avx2.pmadd.ub.sw", offset, each, gives=("i16", _NARROW)) for each in vectors)
        (place + index * _NARROW).store(reduce(add, products))
