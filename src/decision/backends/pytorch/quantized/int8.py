"""int8 layers: a scale for each token and each output, after a rotation that spreads outliers.

A few of these models' channels are tens of times larger than the rest, and would set every token's scale. Turning each
block of channels by a Hadamard matrix shares them out. The weights are turned the same way, so the product stays the
same, and nothing has to be fitted on data.
"""

import math
import threading
import weakref
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from decision.backends.pytorch.compiled import int8_product as compiled
from decision.backends.pytorch.compiled import rows as kernels
from decision.backends.pytorch.compiled.launch import takes
from decision.backends.pytorch.linear import Linear
from decision.backends.pytorch.quantized.layer import SMALLEST_RANGE, QuantizedLinear, Rounded

_WIDE = 2048  # Channels. Blocks of 16 bring most of the gain, and from here on blocks of 32 cost little more.
_LARGEST = 127


@cache
def _hadamard(size: int, device: torch.device) -> Tensor:
    """Sylvester's matrix, scaled to be its own inverse."""
    signs = [[(-1) ** (row & column).bit_count() for column in range(size)] for row in range(size)]
    with torch.inference_mode(False):
        return torch.tensor(signs, dtype=torch.float32, device=device) / math.sqrt(size)


def _block(channels: int) -> int:
    return math.gcd(channels, 32 if channels >= _WIDE else 16)


def rotate(x: Tensor) -> Tensor:
    """[..., channels] to a new float32 [rows, channels]."""
    size = _block(x.shape[-1])
    return (x.float().reshape(-1, size) @ _hadamard(size, x.device)).view(-1, x.shape[-1])


def round_to_int8(weight: Tensor) -> Rounded:
    """Rotated weights whose products cannot saturate.

    Without VNNI, the kernel adds each two neighbouring products in 16 bits (vpmaddubsw), and clips what does not fit.
    255 * 128 fits, so a row's scale keeps each pair's sum within 128. That costs half a bit; 7-bit values cost a whole.
    """
    turned = rotate(weight)
    ranges = torch.maximum(turned.abs().amax(dim=1), (turned[:, ::2] + turned[:, 1::2]).abs_().amax(dim=1))
    scales = ranges.clamp_(min=SMALLEST_RANGE).div_(_LARGEST)[:, None]
    return Rounded(turned.div_(scales).round_().to(torch.int8), scales)


def round_tokens(x: Tensor) -> Rounded:
    """Each token rotated and rounded by itself, so that the rest of the batch has no say. Values are offset."""
    if takes(x):
        return Rounded(*kernels.round_rows(x.reshape(-1, x.shape[-1]), _block(x.shape[-1]), SMALLEST_RANGE))
    turned = rotate(x)
    # Two passes, because aminmax and the infinity norm are not vectorised and take ten times as long.
    ranges = torch.maximum(turned.amax(dim=1, keepdim=True), turned.amin(dim=1, keepdim=True).neg_())
    scales = ranges.clamp_(min=SMALLEST_RANGE).div_(_LARGEST)
    signed = turned.mul_(scales.reciprocal()).round_().to(torch.int8)
    return Rounded(signed.view(torch.uint8).add_(kernels.OFFSET), scales)


def _round_for_compiled(x: Tensor) -> Rounded:
    """The same values, in the order in which our own product reads them."""
    rows = x if x.ndim == 2 else x.reshape(-1, x.shape[-1])
    return Rounded(*compiled.round_tokens(rows, _block(x.shape[-1]), SMALLEST_RANGE))


class _LatestInput(threading.local):
    """The last input that was rounded, for a layer that reads what the one before it read."""

    source: Callable[[], Tensor | None] = staticmethod(lambda: None)
    rounded: Rounded
    rounding: Callable[[Tensor], Rounded]

    def round(self, x: Tensor, rounding: Callable[[Tensor], Rounded], *, reuse: bool) -> Rounded:
        if not (reuse and self.source() is x and self.rounding is rounding):
            self.rounded, self.source, self.rounding = rounding(x), weakref.ref(x), rounding
        return self.rounded


_LATEST = _LatestInput()


class _RoundingLinear(QuantizedLinear):
    def __init__(self, bias: Tensor | None, like: Tensor, *, shares_input: bool) -> None:
        """``shares_input`` promises that a tensor which the layer before also read has not been changed since."""
        super().__init__(bias, like)
        self._shares_input = shares_input

    def forward(self, x: Tensor) -> Tensor:
        product = self._product(self.rounded(x), None)
        return (product if x.ndim == 2 else product.view(*x.shape[:-1], product.shape[1])).to(x.dtype)

    def plus(self, x: Tensor, other: Tensor) -> Tensor:
        if other.dtype != torch.float32 or other.ndim != 2:
            return super().plus(x, other)
        return self._product(self.rounded(x), other)

    def rounded(self, x: Tensor) -> Rounded:
        return _LATEST.round(x, round_tokens, reuse=self._shares_input)

    @abstractmethod
    def _product(self, tokens: Rounded, other: Tensor | None) -> Tensor:
        """[rows, outputs] in float32."""


class CompiledInt8Linear(_RoundingLinear):
    """Our own integer product, for the sizes and processors that it ``suits``."""

    def __init__(self, rounded: Rounded, bias: Tensor | None, like: Tensor, *, shares_input: bool = False) -> None:
        super().__init__(bias, like, shares_input=shares_input)
        self.packed = compiled.pack(rounded.values, rounded.scales[:, 0], bias)
        self._width = rounded.values.shape[1]

    def after_gate(self, x: Tensor, inputs: Sequence[Linear], activation: str, other: Tensor | None) -> Tensor:
        pair = [layer for layer in inputs if isinstance(layer, CompiledInt8Linear)]
        if len(pair) != 2 or x.dtype != torch.float32:
            return super().after_gate(x, inputs, activation, other)
        for layer in pair:
            layer._require_width(x)
        inner = compiled.multiply(*_round_for_compiled(x), [layer.packed for layer in pair], activation, None)
        self._require_width(inner)
        return self._product(_round_for_compiled(inner), other)

    def rounded(self, x: Tensor) -> Rounded:
        self._require_width(x)
        return _LATEST.round(x, _round_for_compiled, reuse=self._shares_input)

    def _require_width(self, x: Tensor) -> None:
        """Tokens and weights may be padded to whole groups, after which the product cannot tell near widths apart."""
        if x.shape[-1] != self._width:
            raise RuntimeError(f"the shapes do not match: {tuple(x.shape)} for a layer of {self._width} inputs")

    def _product(self, tokens: Rounded, other: Tensor | None) -> Tensor:
        return compiled.multiply(*tokens, [self.packed], None, other)


class Int8Linear(_RoundingLinear):
    """oneDNN's integer product."""

    _TYPICAL_ROWS = 256

    def __init__(self, rounded: Rounded, bias: Tensor | None, like: Tensor, *, shares_input: bool = False) -> None:
        super().__init__(bias, like, shares_input=shares_input)
        self.values = self._pack(rounded.values)
        self.scales = rounded.scales[:, 0]
        # What the activations' offset adds to each output. Given a zero point, oneDNN works it out on every call.
        self._correction = rounded.values.sum(dim=1, dtype=torch.int32) * self.scales * -kernels.OFFSET
        self._no_zero_point = torch.zeros(1, dtype=torch.long)

    def _product(self, tokens: Rounded, other: Tensor | None) -> Tensor:
        product = self._multiply(tokens.values)
        if other is None:
            product.mul_(tokens.scales)
        else:
            torch.addcmul(other, product, tokens.scales, out=product)
        return product if self.bias is None else product.add_(self.bias)

    def _pack(self, values: Tensor) -> Tensor:
        packed: Tensor = torch.ops.onednn.qlinear_prepack(values, [self._TYPICAL_ROWS, values.shape[1]])
        return packed

    def _multiply(self, tokens: Tensor) -> Tensor:
        weights = self.values, self.scales, self._no_zero_point, self._correction
        product: Tensor = torch.ops.onednn.qlinear_pointwise.default(
            tokens, 1.0, 0, *weights, 1.0, 0, torch.float32, "none", [], ""
        )
        return product


class EmulatedInt8Linear(Int8Linear):
    """The same sums in float32, off x86."""

    def _pack(self, values: Tensor) -> Tensor:
        return values

    def _multiply(self, tokens: Tensor) -> Tensor:
        return functional.linear(tokens.float(), self.values.float()).mul_(self.scales).add_(self._correction)


def int8_layer(outputs: int, inputs: int, *, emulated: bool) -> type[Int8Linear | CompiledInt8Linear]:
    """All three make the same sums."""
    if emulated:
        return EmulatedInt8Linear
    return CompiledInt8Linear if compiled.suits(outputs, inputs) else Int8Linear
