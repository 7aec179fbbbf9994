"""Engines for a checkpoint that has no output matrix: a small head of its own scores the options from hidden states."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from decision.backends.local import Engine, Logits, OpenEngine
from decision.support.errors import InputError

_PREFIX_TOKENS = 2**21  # Of the beginnings of prompts that are in memory together.


class ReadoutEngine(ABC):
    def __init__(self, backbone: Engine) -> None:
        assert isinstance(backbone, OpenEngine)
        self.backbone, self.runtime, self.depth = backbone, backbone.runtime, backbone.depth
        self.hidden_states = backbone.hidden_states

    @abstractmethod
    def label_logits(self, sequences: Sequence[list[int]]) -> Logits:
        """[sequences, at least as many as any has options]"""

    def vocabulary_logits(self, sequences: Sequence[list[int]]) -> Logits:
        raise InputError("this model predicts no next token.")

    def _last_states(self, sequences: Sequence[list[int]]) -> Logits:
        """[sequences, width], after the final norm and in float32."""
        return self.hidden_states(sequences, [self.depth])[:, 0]


class MatrixEngine(ReadoutEngine):
    """d3's: an option's logit is one row of a matrix [codes, width] times the last token's state."""

    def __init__(self, backbone: Engine, rows: Logits) -> None:
        super().__init__(backbone)
        self._rows = rows

    def label_logits(self, sequences: Sequence[list[int]]) -> Logits:
        return self._last_states(sequences) @ self._rows.T


@dataclass(frozen=True)
class Projection:
    weight: Logits  # [head width, width]
    bias: Logits

    def __call__(self, states: Logits) -> Logits:
        return states @ self.weight.T + self.bias


class PointerEngine(ReadoutEngine):
    """kev's: an option's logit is the scaled product of a query at the last token and a key at the option's end.

    The model is causal, so a token's state is the last one of the prompt up to there. Those beginnings are read as
    prompts of their own, and the fast path's prefix tree then computes each token once.
    """

    def __init__(self, backbone: Engine, query: Projection, key: Projection, option_end: int) -> None:
        super().__init__(backbone)
        self._query, self._key, self._option_end = query, key, option_end

    def label_logits(self, sequences: Sequence[list[int]]) -> Logits:
        ends = [[*(at for at, token in enumerate(ids, 1) if token == self._option_end), len(ids)] for ids in sequences]
        states, waiting, size = [], list[list[int]](), 0
        for ids, end in ((ids, end) for ids, its_ends in zip(sequences, ends, strict=True) for end in its_ends):
            if waiting and size + end > _PREFIX_TOKENS:
                states.append(self._last_states(waiting))
                waiting, size = [], 0
            waiting.append(ids[:end])
            size += end
        found = np.split(np.concatenate([*states, self._last_states(waiting)]), np.cumsum(list(map(len, ends)))[:-1])
        logits = np.zeros((len(sequences), max(map(len, ends)) - 1), np.float32)
        for row, each in zip(logits, found, strict=True):
            query = self._query(each[-1])
            row[: len(each) - 1] = self._key(each[:-1]) @ query / len(query) ** 0.5
        return logits
