"""The backend for a model that runs in this process: a tokenizer in front of an engine."""

from collections.abc import Callable, Iterator, Sequence, Sized
from functools import partial
from typing import Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from decision.backends.text.tokenizer import PromptTokenizer, Tokens
from decision.core.media import Media
from decision.core.prompts import Prompt
from decision.core.scores import log_softmax
from decision.core.seams import TEXT_ONLY, Backend, Hidden, Layers, Reading, Runtime
from decision.support.errors import DecisionError, InputError, ModelError, or_raise
from decision.support.limits import MAX_IMAGES

Logits: TypeAlias = NDArray[np.float32]
Forward: TypeAlias = Callable[[Sequence[list[int]]], Logits]
Result = TypeVar("Result")
Ids = TypeVar("Ids", bound=Sized)

_GROUP_CHARACTERS = 4_000_000  # Of the prompts whose tokens are in memory together.


class Engine(Protocol):
    """Runs a model on token sequences. Raises MemoryError when the device is full, and stays usable.

    One that reads images is also given ``Pictured`` sequences, and raises InputError for an image that is damaged.
    """

    runtime: Runtime

    def label_logits(self, sequences: Sequence[list[int]]) -> Logits:
        """[sequences, labels]: after each sequence, the logits of the label tokens that the engine was built with."""

    def vocabulary_logits(self, sequences: Sequence[list[int]]) -> Logits:
        """[sequences, vocabulary]"""


@runtime_checkable
class OpenEngine(Protocol):
    """An engine that also shows its hidden states, which heads need.

    One with an encoder has ``pooled`` too: how many of its layers are the encoder's.
    """

    depth: int

    def hidden_states(self, sequences: Sequence[list[int]], layers: Sequence[int]) -> Logits:
        """[sequences, layers, width]"""


class LocalBackend(Backend):
    """A prompt's labels are always the first few of those that ``label_ids`` stands for."""

    def __init__(
        self, tokenizer: PromptTokenizer, engine: Engine, label_ids: list[int], image_obstacle: str | None = TEXT_ONLY
    ) -> None:
        self.tokenizer = tokenizer
        self.engine = engine
        self.label_ids = label_ids
        self.max_labels = len(label_ids)
        self.runtime = engine.runtime
        self._image_obstacle = image_obstacle
        self.hears_audio = not image_obstacle and bool(tokenizer.vision and tokenizer.vision.hearing)
        if isinstance(engine, OpenEngine):
            self.layers = Layers(engine.depth, getattr(engine, "pooled", 0))

    def read(self, prompts: Sequence[Prompt]) -> list[Reading | DecisionError]:
        def reading(prompt: Prompt, tokens: Tokens, row: Logits) -> Reading:
            return Reading(row[: len(prompt.labels)], len(tokens.ids), tokens.warnings)

        return list(self._results(prompts, self.engine.label_logits, reading))

    def image_obstacle(self) -> str | None:
        return self._image_obstacle

    def hidden_states(self, prompts: Sequence[Prompt], layers: Sequence[int]) -> list[Hidden | DecisionError]:
        if not isinstance(self.engine, OpenEngine):
            return super().hidden_states(prompts, layers)
        forward = partial(self.engine.hidden_states, layers=layers)
        return list(self._results(prompts, forward, lambda _, t, row: Hidden(row, len(t.ids), t.warnings)))

    def count_tokens(self, prompts: Sequence[Prompt]) -> list[int]:
        return [len(or_raise(tokens).ids) for tokens in self.tokenizer.encode(prompts)]

    def label_mass(self, prompts: Sequence[Prompt]) -> list[float]:
        pairs = zip(prompts, self.tokenizer.encode(prompts), strict=True)
        readable = [(len(prompt.labels), tokens.ids) for prompt, tokens in pairs if isinstance(tokens, Tokens)]
        if not readable:
            return []
        try:
            logits = self.engine.vocabulary_logits([ids for _, ids in readable])
        except (MemoryError, InputError):
            return []
        shares = np.exp(log_softmax(logits.astype(np.float64))[:, self.label_ids])
        return [float(row[:count].sum()) for (count, _), row in zip(readable, shares, strict=True)]

    def close(self) -> None:
        del self.engine

    def _results(
        self, prompts: Sequence[Prompt], forward: Forward, result: Callable[[Prompt, Tokens, Logits], Result]
    ) -> Iterator[Result | DecisionError]:
        for group in _groups(prompts):
            encoded = self.tokenizer.encode(group)
            rows = iter(run_halving(forward, [tokens.ids for tokens in encoded if isinstance(tokens, Tokens)]))
            for prompt, tokens in zip(group, encoded, strict=True):
                if isinstance(tokens, DecisionError):
                    yield tokens
                else:
                    yield row if isinstance(row := next(rows), DecisionError) else result(prompt, tokens, row)


class IsolatedBackend(LocalBackend):
    """For ``--deterministic``. Reads each prompt by itself, because a batch's shape decides the order of the sums."""

    def read(self, prompts: Sequence[Prompt]) -> list[Reading | DecisionError]:
        read = super().read
        return [read([prompt])[0] for prompt in prompts]

    def hidden_states(self, prompts: Sequence[Prompt], layers: Sequence[int]) -> list[Hidden | DecisionError]:
        read = super().hidden_states
        return [read([prompt], layers)[0] for prompt in prompts]


def shared_length(sequences: Sequence[list[int]]) -> int:
    """How many first tokens they all have in common, leaving each at least one of its own to be read at."""
    first, last = min(sequences), max(sequences)  # What these two share, all share.
    most = min(map(len, sequences)) - 1
    return next((at for at in range(most) if first[at] != last[at]), most)


def _groups(prompts: Sequence[Prompt]) -> Iterator[list[Prompt]]:
    group: list[Prompt] = []
    images: set[Media] = set()  # Their features are in memory together too.
    size = 0
    for prompt in prompts:
        if len(images.union(prompt.images)) > MAX_IMAGES:
            yield group
            group, images, size = [], set(), 0
        group.append(prompt)
        images.update(prompt.images)
        size += sum(len(message.content) for message in prompt.messages)
        if size >= _GROUP_CHARACTERS:
            yield group
            group, images, size = [], set(), 0
    yield group


def run_halving(forward: Callable[[list[Ids]], Logits], sequences: list[Ids]) -> list[Logits | DecisionError]:
    """Out of memory, or a damaged image, halves the batch, until only the prompts at fault fail."""
    if not sequences:
        return []
    try:
        return list(forward(sequences))
    except InputError as error:
        if len(sequences) == 1:
            return [error.under("images")]
    except MemoryError:
        pass  # Retried outside the handler, whose traceback keeps the failed pass's tensors alive.
    if len(sequences) == 1:
        size = f"{len(sequences[0]):,} tokens"
        return [ModelError(f"out of memory on a prompt of {size}. Shorten the state, or use a smaller model.")]
    middle = len(sequences) // 2
    return run_halving(forward, sequences[:middle]) + run_halving(forward, sequences[middle:])
