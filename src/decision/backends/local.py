"""The backend for a model that runs in this process: a tokenizer in front of an engine."""

from collections.abc import Sequence
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from decision.backends.text.tokenizer import PromptTokenizer, Tokens
from decision.core.errors import DecisionError, ModelError
from decision.core.prompts import Prompt
from decision.core.scores import log_softmax
from decision.core.seams import Backend, Reading, Runtime

Logits: TypeAlias = NDArray[np.float32]

_GROUP_CHARACTERS = 4_000_000  # Of the prompts whose tokens are in memory together.


class Engine(Protocol):
    """Runs a model on token sequences. Raises MemoryError when the device is full, and stays usable."""

    runtime: Runtime

    def label_logits(self, sequences: Sequence[list[int]]) -> Logits:
        """[sequences, labels]: after each sequence, the logits of the label tokens that the engine was built with."""

    def vocabulary_logits(self, sequences: Sequence[list[int]]) -> Logits:
        """[sequences, vocabulary]"""


class LocalBackend(Backend):
    """A prompt's labels are always the first few of those that ``label_ids`` stands for."""

    def __init__(self, tokenizer: PromptTokenizer, engine: Engine, label_ids: Sequence[int]) -> None:
        self.tokenizer = tokenizer
        self.engine = engine
        self.label_ids = list(label_ids)
        self.max_labels = len(label_ids)
        self.runtime = engine.runtime

    def read(self, prompts: Sequence[Prompt]) -> list[Reading | DecisionError]:
        results: list[Reading | DecisionError] = []
        group: list[Prompt] = []
        size = 0
        for prompt in prompts:
            group.append(prompt)
            size += sum(len(message.content) for message in prompt.messages)
            if size >= _GROUP_CHARACTERS:
                results += self._read_group(group)
                group, size = [], 0
        return results + self._read_group(group)

    def count_tokens(self, prompts: Sequence[Prompt]) -> list[int]:
        counts = []
        for tokens in self.tokenizer.encode(prompts):
            if isinstance(tokens, DecisionError):
                raise tokens
            counts.append(len(tokens.ids))
        return counts

    def label_mass(self, prompts: Sequence[Prompt]) -> list[float]:
        pairs = zip(prompts, self.tokenizer.encode(prompts), strict=True)
        readable = [(len(prompt.labels), tokens.ids) for prompt, tokens in pairs if isinstance(tokens, Tokens)]
        if not readable:
            return []
        try:
            logits = self.engine.vocabulary_logits([ids for _, ids in readable])
        except MemoryError:
            return []
        shares = np.exp(log_softmax(logits.astype(np.float64))[:, self.label_ids])
        return [float(row[:count].sum()) for (count, _), row in zip(readable, shares, strict=True)]

    def close(self) -> None:
        del self.engine

    def _read_group(self, prompts: Sequence[Prompt]) -> list[Reading | DecisionError]:
        encoded = self.tokenizer.encode(prompts)
        rows = iter(self._run([tokens.ids for tokens in encoded if isinstance(tokens, Tokens)]))
        results: list[Reading | DecisionError] = []
        for prompt, tokens in zip(prompts, encoded, strict=True):
            if isinstance(tokens, DecisionError):
                results.append(tokens)
            elif isinstance(row := next(rows), DecisionError):
                results.append(row)
            else:
                results.append(Reading(row[: len(prompt.labels)], len(tokens.ids), tokens.warnings))
        return results

    def _run(self, sequences: list[list[int]]) -> list[Logits | ModelError]:
        """Out of memory halves the batch, until only the prompt that does not fit fails."""
        if not sequences:
            return []
        try:
            return list(self.engine.label_logits(sequences))
        except MemoryError:
            pass  # Retried outside the handler, whose traceback keeps the failed pass's tensors alive.
        if len(sequences) == 1:
            size = f"{len(sequences[0]):,} tokens"
            return [ModelError(f"out of memory on a prompt of {size}. Shorten the state, or use a smaller model.")]
        middle = len(sequences) // 2
        return self._run(sequences[:middle]) + self._run(sequences[middle:])
