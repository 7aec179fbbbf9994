"""T5's layers. Each part reads the stream through a norm of its own, and adds its result to the stream."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from decision.backends.pytorch.compiled import attention as compiled
from decision.backends.pytorch.compiled.launch import WIDTH_STEP, instruction_set
from decision.backends.pytorch.fast.norms import RmsNorm
from decision.backends.pytorch.fast.specs import NormSpec
from decision.backends.pytorch.fast.tuning import compiled_attention_suits
from decision.backends.pytorch.quantized.weights import QuantizedWeights
from decision.backends.pytorch.t5.rows import Rows
from decision.backends.pytorch.weights import Weights

FEED_FORWARDS = ("relu", "gated-gelu")  # As a config names them.


def norm_of(weights: Weights, name: str, config: Any) -> RmsNorm:
    return RmsNorm(weights, name, NormSpec(config.layer_norm_epsilon))


class SelfAttention:
    """The encoder's. To a score it adds a number that each head has learned for the key's distance from the query."""

    def __init__(self, weights: Weights, name: str, config: Any) -> None:
        self._farthest = farthest = config.relative_attention_max_distance
        one_way = config.relative_attention_num_buckets // 2
        # The nearest distances have a bucket each. The others' buckets widen geometrically.
        exact, offsets = one_way // 2, torch.arange(-farthest, farthest + 1)
        wide = (offsets.abs().clamp(min=exact) / exact).log() / math.log(farthest / exact) * (one_way - exact)
        buckets = offsets.abs().clamp(max=exact).add(wide.long()).clamp(max=one_way - 1) + one_way * (offsets > 0)
        self._by_offset = weights.tensor(name)[buckets].T  # [heads, offsets]
        whole_vectors = config.d_kv % WIDTH_STEP == 0 and instruction_set() is not None
        can_compile = whole_vectors and compiled_attention_suits(weights.placement)
        self._compiled_bias = compiled.distance_bias(self._by_offset) if can_compile else None

    def over(self, rows: Rows) -> Callable[[Tensor], Tensor]:
        """Takes queries, keys and values [rows, 3, heads, head width], and gives [rows, heads, head width]."""
        unpadded = all(bucket.mask is None for bucket in rows.buckets)
        return self._by_spans(rows) if self._compiled_bias is not None and unpadded else self._by_buckets(rows)

    def _by_spans(self, rows: Rows) -> Callable[[Tensor], Tensor]:
        spans = [
            compiled.Span(start, each.length, start, start + each.length)
            for each in rows.buckets
            for start in range(each.rows.start, each.rows.stop, each.length)
        ]
        everywhere = np.repeat([[0], [len(rows.tokens)]], len(rows.tokens), axis=1)
        sight = compiled.Sight(spans, everywhere, 1)

        def attend(projected: Tensor) -> Tensor:
            keys_values = projected[:, 1:].permute(1, 2, 0, 3).split_with_sizes([span.length for span in spans], dim=2)
            return compiled.attend(projected[:, 0], keys_values, sight, 1.0, self._compiled_bias)

        return attend

    def _by_buckets(self, rows: Rows) -> Callable[[Tensor], Tensor]:
        length = rows.buckets[0].length
        offsets = torch.arange(1 - length, length, device=self._by_offset.device)
        line = self._by_offset[:, offsets.clamp_(-self._farthest, self._farthest) + self._farthest]
        longest = line.unfold(1, length, 1).flip(1).contiguous()[None]  # [1, heads, queries, keys]
        biases = [bucket.masked(longest[:, :, : bucket.length, : bucket.length]) for bucket in rows.buckets]

        def attend(projected: Tensor) -> Tensor:
            mixed = []
            for bucket, bias in zip(rows.buckets, biases, strict=True):
                query, keys, values = bucket.of(projected).permute(2, 0, 3, 1, 4)
                by_head = scaled_dot_product_attention(query, keys, values, bias, scale=1.0)
                mixed.append(by_head.transpose(1, 2).flatten(0, 1))
            return torch.cat(mixed)

        return attend


class FeedForward:
    def __init__(self, weights: Weights, prefix: str, config: Any) -> None:
        self._norm = norm_of(weights, f"{prefix}.layer_norm", config)
        parts = ("wi", "wo") if config.feed_forward_proj == "relu" else ("wi_0", "wi_1", "wo")
        *self._inputs, self._output = (weights.linear([f"{prefix}.DenseReluDense.{part}"]) for part in parts)

    def __call__(self, x: Tensor) -> Tensor:
        if len(self._inputs) == 1:
            return self._output.plus(self._inputs[0].forward(self._norm(x)).relu_(), x)
        return self._output.after_gate(self._norm(x), self._inputs, "gelu_pytorch_tanh", x)


class EncoderLayer:
    def __init__(self, weights: Weights, prefix: str, config: Any) -> None:
        self._heads, attention = config.num_heads, f"{prefix}.layer.0.SelfAttention"
        self._norm = norm_of(weights, f"{prefix}.layer.0.layer_norm", config)
        self._inputs = weights.linear([f"{attention}.{part}" for part in "qkv"])
        self._output = weights.linear([f"{attention}.o"])
        self._feed_forward = FeedForward(weights, f"{prefix}.layer.1", config)

    def __call__(self, x: Tensor, attend: Callable[[Tensor], Tensor]) -> Tensor:
        mixed = attend(self._inputs.forward(self._norm(x)).unflatten(1, (3, self._heads, -1)))
        return self._feed_forward(self._output.plus(mixed.flatten(1), x))


class FoldedReading:
    """One query's attention over the encoder's states, whose keys and values are never made.

    q · (K s) is (Kᵀ q) · s, and a mean of V s is V times the mean of s. So K and V multiply a row for each head, and
    not one for each token. That spares a seventh of all the model's arithmetic.
    """

    def __init__(self, weights: Weights, prefix: str, heads: int) -> None:
        # [heads, head width, width]
        self._keys, self._values = (
            torch.unflatten(weights.tensor(f"{prefix}.{part}.weight"), 0, (heads, -1)) for part in "kv"
        )

    def __call__(self, query: Tensor, states: Tensor, rows: Rows) -> Tensor:
        """[sequences, heads, head width], in and out."""
        asks, means = (query.transpose(0, 1) @ self._keys).transpose(0, 1), []  # [sequences, heads, width]
        for bucket in rows.buckets:
            own = bucket.of(states)
            scores = (asks[bucket.sequences] @ own.mT)[:, :, None]
            means.append(bucket.masked(scores)[:, :, 0].softmax(2) @ own)
        return (torch.cat(means).transpose(0, 1) @ self._values.mT).transpose(0, 1)


class ProjectedReading:
    """The same attention for 8-bit weights, whose recipes round each state and multiply it."""

    def __init__(self, weights: Weights, prefix: str, heads: int) -> None:
        self._heads, self._keys_values = heads, weights.linear([f"{prefix}.k", f"{prefix}.v"])

    def __call__(self, query: Tensor, states: Tensor, rows: Rows) -> Tensor:
        projected, mixed = self._keys_values.forward(states).unflatten(1, (2, self._heads, -1)), []
        for bucket in rows.buckets:
            keys, values = bucket.of(projected).permute(2, 0, 3, 1, 4)
            mask = None if bucket.mask is None else bucket.mask[:, None]
            mixed.append(scaled_dot_product_attention(query[bucket.sequences, :, None], keys, values, mask, scale=1.0))
        return torch.cat(mixed)[:, :, 0]


class FirstStepLayer:
    """A decoder layer at its first token. That token sees only itself, so its self-attention gives its own value."""

    def __init__(self, weights: Weights, prefix: str, config: Any) -> None:
        own, across = f"{prefix}.layer.0.SelfAttention", f"{prefix}.layer.1.EncDecAttention"
        self._heads = config.num_heads
        self._norms = [norm_of(weights, f"{prefix}.layer.{index}.layer_norm", config) for index in range(2)]
        self._value, self._own_output, self._query, self._output = (
            weights.linear([name]) for name in (f"{own}.v", f"{own}.o", f"{across}.q", f"{across}.o")
        )
        reading = ProjectedReading if isinstance(weights, QuantizedWeights) else FoldedReading
        self._read = reading(weights, across, config.num_heads)
        self._feed_forward = FeedForward(weights, f"{prefix}.layer.2", config)

    def __call__(self, x: Tensor, states: Tensor, rows: Rows) -> Tensor:
        """``x`` is [sequences, width], and ``states`` are the encoder's, [rows, width]."""
        x = self._own_output.plus(self._value.forward(self._norms[0](x)), x)
        query = self._query.forward(self._norms[1](x)).unflatten(1, (self._heads, -1))
        return self._feed_forward(self._output.plus(self._read(query, states, rows).flatten(1), x))
