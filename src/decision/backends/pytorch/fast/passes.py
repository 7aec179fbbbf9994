"""What the layers need to know about one pass: its rows, and which earlier tokens each row follows."""

from typing import Protocol

from torch import Tensor

from decision.backends.pytorch.fast.scan import Scan
from decision.backends.pytorch.fast.specs import AttentionSpec

# Added to each token of a prompt that takes long rotary frequencies, so that it shares nothing with a short one.
LONG_PROMPT = 2**32


class Pass(Protocol):
    tokens: Tensor  # [rows]
    positions: Tensor  # [rows], as in each row's prompt alone
    answer_rows: Tensor  # [answers]

    def store(self, layer: int, key_value: Tensor, spec: AttentionSpec) -> None:
        """Take the keys and values [rows, 2, kv heads, width] of an attention layer."""

    def attend(self, layer: int, query: Tensor, spec: AttentionSpec, *, answers_only: bool) -> Tensor:
        """Attention over that layer's keys for the queries [rows or answers, heads, width], in the same shape."""

    def recur(self, layer: int, scan: Scan, inputs: Tensor, rates: Tensor) -> Tensor:
        """A linear layer: [rows, channels] and [rows, 2, heads] to [rows, heads, value width]."""
