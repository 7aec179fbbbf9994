"""The MLX engine: a shared prefix is computed once, and what branches from it runs as one batch."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import mlx.core as mx
import numpy as np
from mlx.utils import tree_map
from mlx_lm.models.cache import make_prompt_cache

from decision.backends.checkpoint import Checkpoint
from decision.backends.local import Logits, shared_length
from decision.backends.mlx.model import load
from decision.core.seams import Runtime
from decision.support.errors import InputError

Cache: TypeAlias = list[Any]  # A layer's keys and values, or its convolution and recurrent states.
Rows: TypeAlias = dict[int, list[int]]  # Token sequences, by their place in the call.

_PRECISIONS = {"float32": mx.float32, "bf16": mx.bfloat16, "float16": mx.float16}
_DEEPEST_SHARING = 8  # Each level keeps a copy of the cache alive.


@dataclass(frozen=True)
class Budget:
    pass_tokens: int = 1024  # Padding included.
    batch_rows: int = 16  # Each has its own copy of the recurrent state,
    batch_context: int = 32768  # and of the prefix's keys and values.
    least_saving: int = 48  # Tokens that sharing must spare to be worth a pass of its own.


class MlxEngine:
    def __init__(
        self,
        checkpoint: Checkpoint,
        label_ids: Sequence[int],
        device: str = "auto",
        precision: str = "auto",
        budget: Budget | None = None,
    ) -> None:
        if device == "mps" and not mx.metal.is_available():
            raise InputError("MLX finds no Apple GPU here. Use --device cpu.", ("device",))
        self._device = mx.Device(mx.cpu) if device == "cpu" else mx.default_device()
        on_cpu = self._device.type == mx.cpu
        dtype = _PRECISIONS.get(precision, mx.float32 if on_cpu else None)
        with checkpoint.loading("weights"), mx.stream(self._device):
            self._model = load(checkpoint, label_ids, dtype)
        self._budget = budget or Budget()
        self._stem: tuple[list[int], Cache] | None = None  # What every prompt so far began with: the system text.
        name = next(name for name, each in _PRECISIONS.items() if each == self._model.dtype)
        self.runtime = Runtime("mlx", "cpu" if on_cpu else "gpu", name, fast_kernels=not on_cpu)
        self.tokens_computed = 0  # Without padding.

    def label_logits(self, sequences: Sequence[list[int]]) -> Logits:
        return self._logits(sequences, self._model.labels)

    def vocabulary_logits(self, sequences: Sequence[list[int]]) -> Logits:
        return self._logits(sequences, self._model.vocabulary)

    def _logits(self, sequences: Sequence[list[int]], head: Callable[[mx.array], mx.array]) -> Logits:
        results: dict[int, Logits] = {}
        try:
            with mx.stream(self._device):
                stem, cache = self._stem_for(sequences)
                for places, last in self._branches(dict(enumerate(sequences)), len(stem), cache, 0):
                    results.update(zip(places, np.array(head(last).astype(mx.float32)), strict=True))
        except RuntimeError as error:
            if not any(sign in str(error).lower() for sign in ("malloc", "insufficient memory", "out of memory")):
                raise
            mx.clear_cache()
            raise MemoryError from None
        return np.stack([results[place] for place in range(len(sequences))])

    def _stem_for(self, sequences: Sequence[list[int]]) -> tuple[list[int], Cache]:
        earlier = [[*self._stem[0], -1]] if self._stem else []
        tokens = sequences[0][: min(shared_length([*sequences, *earlier]), self._budget.pass_tokens)]
        if self._stem is None or self._stem[0] != tokens:  # A recurrent state cannot be cut back, so start again.
            self._stem = tokens, self._extended(make_prompt_cache(self._model.whole), tokens)
        return self._stem

    def _branches(self, rows: Rows, done: int, cache: Cache, depth: int) -> Iterator[tuple[list[int], mx.array]]:
        """The body's output at the last token of each row. ``cache`` holds their first ``done`` tokens."""
        tails: Rows = {}
        waiting = _parted(rows, done)
        for group in waiting:
            shared = shared_length(list(group.values()))
            if (shared - done) * (len(group) - 1) >= self._budget.least_saving and depth < _DEEPEST_SHARING:
                prefix = next(iter(group.values()))[done:shared]
                yield from self._branches(group, shared, self._extended(cache, prefix), depth + 1)
            elif len(parts := _parted(group, shared)) > 1:
                waiting += parts  # Two states that begin with the same word must each still be computed only once.
            else:
                tails |= {place: tokens[done:] for place, tokens in group.items()}
        for places in self._batches(tails, done):
            yield places, self._last_outputs([tails[place] for place in places], _copies(cache, len(places)))

    def _batches(self, tails: Rows, done: int) -> Iterator[list[int]]:
        batch: list[int] = []
        for place in sorted(tails, key=lambda place: len(tails[place])):
            rows, length = len(batch) + 1, len(tails[place])
            full = rows > self._budget.batch_rows or rows * (done + length) > self._budget.batch_context
            if batch and (full or length > 2 * len(tails[batch[0]]) + self._budget.least_saving):
                yield batch
                batch = []
            batch.append(place)
        if batch:
            yield batch

    def _extended(self, cache: Cache, tokens: list[int]) -> Cache:
        if not tokens:
            return cache
        cache = _copies(cache, 1)
        step = self._budget.pass_tokens
        for start in range(0, len(tokens), step):
            self._model.body(mx.array([tokens[start : start + step]]), cache=cache)
            mx.eval([layer.state for layer in cache])  # MLX is lazy, so the last layer's output is never computed.
        self.tokens_computed += len(tokens)
        return cache

    def _last_outputs(self, tails: list[list[int]], cache: Cache) -> mx.array:
        """[tails, width]. Padding comes after a row's last token, where neither attention nor a recurrence looks."""
        longest = max(map(len, tails))
        padded = mx.array([tokens + tokens[-1:] * (longest - len(tokens)) for tokens in tails])
        step = max(1, self._budget.pass_tokens // len(tails))
        last: dict[int, mx.array] = {}
        for start in range(0, longest, step):
            outputs = self._model.body(padded[:, start : start + step], cache=cache)
            for row, tokens in enumerate(tails):
                if start < len(tokens) <= start + step:
                    last[row] = outputs[row, len(tokens) - 1 - start]
            mx.eval(list(last.values()), [layer.state for layer in cache])
        self.tokens_computed += sum(map(len, tails))
        return mx.stack([last[row] for row in range(len(tails))])


def _parted(rows: Rows, at: int) -> list[Rows]:
    parts: defaultdict[int, Rows] = defaultdict(dict)
    for place, tokens in rows.items():
        parts[tokens[at]][place] = tokens
    return list(parts.values())


def _copies(cache: Cache, count: int) -> Cache:
    """A cache for ``count`` rows that each go on from ``cache``, which they leave as it is."""

    def repeated(part: object) -> object:
        return mx.repeat(part, count, axis=0) if isinstance(part, mx.array) else part

    return [type(layer).from_state(tree_map(repeated, layer.state)) for layer in cache]
