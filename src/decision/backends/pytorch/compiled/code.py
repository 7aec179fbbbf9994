"""Writing LLVM's assembly language with Python's operators.

A kernel is a Python function that runs once. Arithmetic on its ``Value``s writes instructions, and a loop over
``code.range`` writes a loop, where an ordinary Python loop is unrolled.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count
from typing import TypeAlias

Operand: TypeAlias = "Value | float"

# Each operator's instruction for floats and for integers. "contract" lets a product and a sum become one instruction.
_INSTRUCTIONS = {
    "+": ("fadd contract", "add"),
    "-": ("fsub contract", "sub"),
    "*": ("fmul contract", "mul"),
    "/": ("fdiv", "udiv"),
    "&": ("", "and"),
    "^": ("", "xor"),
    "<<": ("", "shl"),
    ">>": ("", "lshr"),
    "<": ("fcmp olt", "icmp slt"),
}


def _type(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


@dataclass(frozen=True)
class Value:
    """A number, or a vector of them. A number beside a vector is repeated in each lane."""

    code: "Code"
    kind: str  # LLVM's name for a lane's type: float, double, i1, i8, i16, i32 or i64.
    lanes: int
    name: str

    def __str__(self) -> str:
        return f"{_type(self.kind, self.lanes)} {self.name}"

    def _pair(self, other: Operand) -> tuple["Value", "Value"]:
        other = other if isinstance(other, Value) else self.code.constant(other, self.kind, self.lanes)
        lanes = max(self.lanes, other.lanes)
        return self.repeated(lanes), other.repeated(lanes)

    def _apply(self, operator: str, other: Operand) -> "Value":
        left, right = self._pair(other)
        instruction = _INSTRUCTIONS[operator][self.kind != "float"]
        return self.code.value(
            "i1" if operator == "<" else self.kind, left.lanes, f"{instruction} {left}, {right.name}"
        )

    def __add__(self, other: Operand) -> "Value":
        return self._apply("+", other)

    def __sub__(self, other: Operand) -> "Value":
        return self._apply("-", other)

    def __mul__(self, other: Operand) -> "Value":
        return self._apply("*", other)

    def __truediv__(self, other: Operand) -> "Value":
        """Integers must not be negative, and are rounded down."""
        return self._apply("/", other)

    def __and__(self, other: Operand) -> "Value":
        return self._apply("&", other)

    def __xor__(self, other: Operand) -> "Value":
        return self._apply("^", other)

    def __lshift__(self, other: Operand) -> "Value":
        return self._apply("<<", other)

    def __rshift__(self, other: Operand) -> "Value":
        return self._apply(">>", other)

    def __lt__(self, other: Operand) -> "Value":
        return self._apply("<", other)

    def __gt__(self, other: Operand) -> "Value":
        left, right = self._pair(other)
        return right < left

    def where(self, condition: "Value", other: Operand) -> "Value":
        """As in PyTorch: this value where the condition holds, and ``other`` elsewhere."""
        left, right = self._pair(other)
        return self.code.value(self.kind, left.lanes, f"select {condition}, {left}, {right}")

    def unless(self, condition: "Value", other: Operand) -> "Value":
        left, right = self._pair(other)
        return right.where(condition, left)

    def at_least(self, other: Operand) -> "Value":
        """NaN stays NaN."""
        return self.unless(self < other, other)

    def at_most(self, other: Operand) -> "Value":
        """NaN stays NaN."""
        return self.unless(self > other, other)

    def cast(self, instruction: str, kind: str) -> "Value":
        return self.code.value(kind, self.lanes, f"{instruction} {self} to {_type(kind, self.lanes)}")

    def as_bytes(self) -> "Value":
        """Of a vector of 32-bit lanes."""
        return self.code.value("i8", 4 * self.lanes, f"bitcast {self} to {_type('i8', 4 * self.lanes)}")

    def shuffled(self, order: Sequence[int], other: "Value | None" = None) -> "Value":
        """The lanes of ``other`` are numbered after this one's."""
        lanes = self.code.vector(order, "i32")
        return self.code.value(self.kind, len(order), f"shufflevector {self}, {other or self}, {lanes}")

    def repeated(self, lanes: int) -> "Value":
        if lanes == self.lanes:
            return self
        first = f"insertelement {_type(self.kind, lanes)} poison, {self}, i32 0"
        return self.code.value(self.kind, lanes, first).shuffled([0] * lanes)

    def folded(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """All lanes combined in pairs, to one number."""
        if self.lanes > 3 and self.lanes % 2 == 0:
            half = self.lanes // 2
            return combine(self.shuffled(range(half)), self.shuffled(range(half, self.lanes))).folded(combine)
        lanes = [self.code.value(self.kind, 1, f"extractelement {self}, i32 {lane}") for lane in range(self.lanes)]
        return reduce(combine, lanes)


@dataclass(frozen=True)
class Array:
    """An address, and the kind of the numbers there. bf16 is read and written as float."""

    code: "Code"
    kind: str
    address: str

    def __add__(self, offset: "Value | int") -> "Array":
        index = offset if isinstance(offset, Value) else f"i64 {offset}"
        moved = self.code.value("ptr", 1, f"getelementptr {self._stored}, ptr {self.address}, {index}")
        return replace(self, address=moved.name)

    @property
    def _stored(self) -> str:
        return "i16" if self.kind == "bf16" else self.kind

    def load(self, lanes: int = 1) -> Value:
        read = self.code.value(self._stored, lanes, f"load {_type(self._stored, lanes)}, ptr {self.address}, align 1")
        return (read.cast("zext", "i32") << 16).cast("bitcast", "float") if self.kind == "bf16" else read

    def store(self, value: Value) -> None:
        if self.kind == "bf16":  # To the nearest, and ties to even.
            bits = value.cast("bitcast", "i32")
            value = ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).cast("trunc", "i16")
        self.code.write(f"store {value}, ptr {self.address}, align 1")

    def prefetch(self) -> None:
        """Into the second-level cache. Any address will do: one that is not in use is ignored."""
        self.code.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.code.write(f"call void @llvm.prefetch.p0(ptr {self.address}, i32 0, i32 2, i32 1)")


class Variable:
    """A value that a loop changes. LLVM keeps it in a register."""

    def __init__(self, first: Value) -> None:
        self._lanes, self._place = first.lanes, first.code.scratch(first.kind, first.lanes)
        self.value = first

    @property
    def value(self) -> Value:
        return self._place.load(self._lanes)

    @value.setter
    def value(self, value: Value) -> None:
        self._place.store(value)


class Code:
    """The body of one function."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes  # The floats in one of the processor's vectors.
        self.declarations: set[str] = set()
        self._numbers = count()
        self._allocations: list[str] = []
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join([*self._allocations, *self._lines])

    def write(self, line: str) -> None:
        self._lines.append(line)

    def value(self, kind: str, lanes: int, instruction: str) -> Value:
        name = f"%v{next(self._numbers)}"
        self.write(f"{name} = {instruction}")
        return Value(self, kind, lanes, name)

    def constant(self, number: float, kind: str = "float", lanes: int = 1) -> Value:
        text = _literal(number, kind)
        return Value(self, kind, lanes, text if lanes == 1 else f"splat ({kind} {text})")

    def vector(self, numbers: Sequence[float], kind: str = "float") -> Value:
        return Value(self, kind, len(numbers), f"<{', '.join(f'{kind} {_literal(n, kind)}' for n in numbers)}>")

    def joined(self, numbers: Sequence[Value]) -> Value:
        """A vector of them."""
        vector = Value(self, numbers[0].kind, len(numbers), "poison")
        for lane, number in enumerate(numbers):
            vector = self.value(vector.kind, vector.lanes, f"insertelement {vector}, {number}, i32 {lane}")
        return vector

    def call(self, intrinsic: str, *arguments: Value, gives: tuple[str, int] | None = None) -> Value:
        """One of LLVM's functions. ``gives`` is its result's kind and lanes, where not those of its first argument."""
        kind, lanes = gives or (arguments[0].kind, arguments[0].lanes)
        head = f"{_type(kind, lanes)} @llvm.{intrinsic}"
        self.declarations.add(f"declare {head}({', '.join(_type(each.kind, each.lanes) for each in arguments)})")
        return self.value(kind, lanes, f"call {head}({', '.join(map(str, arguments))})")

    def assembly(self, lines: Sequence[str], *arrays: Array) -> None:
        """x86 instructions, to which ``$0`` is the first array's address. They may change memory and ymm0 to ymm15."""
        text, addresses = "\\0A".join(lines), ", ".join(f"ptr {each.address}" for each in arrays)
        constraints = ",".join([*"r" * len(arrays), *(f"~{{ymm{at}}}" for at in range(16)), "~{memory}"])
        self.write(f'call void asm sideeffect "{text}", "{constraints}"({addresses})')

    def array_at(self, address: Value, kind: str) -> Array:
        return Array(self, kind, address.cast("inttoptr", "ptr").name)

    def scratch(self, kind: str, size: Value | int) -> Array:
        """Room on the stack. A size that is not known until the kernel runs must be asked for outside any loop."""
        if isinstance(size, Value):
            return Array(self, kind, self.value("ptr", 1, f"alloca {kind}, {size}, align 64").name)
        name = f"%v{next(self._numbers)}"
        self._allocations.append(f"{name} = alloca [{size} x {kind}], align 64")
        return Array(self, kind, name)

    def range(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """Gives one value, which stands for each of the range's in turn."""
        index = Variable(start if isinstance(start, Value) else self.constant(start, "i64"))
        again = f"loop{next(self._numbers)}"
        self.write(f"br label %{again}\n{again}:")
        with self.when((current := index.value) < stop, then=again):
            yield current
            index.value = current + step

    @contextmanager
    def when(self, condition: Value, then: str | None = None) -> Iterator[None]:
        """``then`` is the label at which to go on afterwards, if not the next instruction."""
        number = next(self._numbers)
        self.write(f"br {condition}, label %yes{number}, label %past{number}\nyes{number}:")
        yield
        self.write(f"br label %{then or f'past{number}'}\npast{number}:")


def _literal(number: float, kind: str) -> str:
    if kind != "float":
        return str(int(number))
    (single,) = struct.unpack("f", struct.pack("f", number))  # LLVM takes a float as the bits of an equal double.
    return f"0x{struct.pack('>d', single).hex()}"


# 2 ** f for f from -0.5 to 0.5, within 1e-7 of its size. Highest power first.
_POWER_OF_TWO = (0.00132647273, 0.00967151305, 0.0555073375, 0.240222421, 0.693146978, 1.0)
ROUNDER = 1.5 * 2**23  # Adding this rounds a float to an integer, which is then in the sum's lowest bits.


def power_of_two(x: Value) -> Value:
    """For ``x`` up to 126. Zero below -100, because denormal numbers are slow."""
    shifted = x + ROUNDER
    fraction, series = x - (shifted - ROUNDER), x.code.constant(_POWER_OF_TWO[0], lanes=x.lanes)
    for coefficient in _POWER_OF_TWO[1:]:
        series = series * fraction + coefficient
    whole = ((shifted.cast("bitcast", "i32") + 127) << 23).cast("bitcast", "float")
    return (series * whole).unless(x < -100, 0)


def transposed(vectors: list[Value]) -> list[Value]:
    """A square matrix. Interleaving its two halves' rows, once for each bit of their number, turns it."""
    lanes, half = len(vectors), len(vectors) // 2
    orders = [[start + lane // 2 + lane % 2 * lanes for lane in range(lanes)] for start in (0, half)]
    for _ in range(lanes.bit_length() - 1):
        vectors = [vectors[row].shuffled(order, vectors[row + half]) for row in range(half) for order in orders]
    return vectors
