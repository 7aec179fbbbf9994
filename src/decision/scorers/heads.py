"""Trained heads: a question is answered from the model's hidden state, with no options in the prompt."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from decision.core.encoding import unit
from decision.core.marks import render_with_images
from decision.core.prompts import Message, Prompt
from decision.core.questions import Question
from decision.core.requests import Request
from decision.core.seams import Hidden, Layers, Scorer
from decision.scorers.embeddings import EmbeddingScorer
from decision.scorers.encoders import EncoderScorer, state_tokens
from decision.scorers.familiarity import Float, crowding_of, damped, distances, in_parts
from decision.scorers.letters import LetterScorer
from decision.scorers.option_texts import state_text
from decision.support.errors import DecisionError, InputError, ModelError

Vectors: TypeAlias = NDArray[np.float32]

SHARPNESS = 2.0  # Of the kernel, and part of the stored format.
_MOST_NONE_ROWS = 4096


def standardised(states: Vectors, centre: Vectors, spread: Vectors) -> Vectors:
    return unit((states - centre) / spread)


def closeness(similarities: NDArray[Float]) -> NDArray[Float]:
    """A Gaussian kernel, from the cosines of points and anchors, which it overwrites."""
    similarities -= 1
    similarities *= SHARPNESS
    return np.exp(similarities, out=similarities)


@dataclass(frozen=True, eq=False)
class Kernel:
    """The curved part of a head: each training row adds to the logits, the more the closer the state lies to it."""

    anchors: Vectors  # [rows, width]: training rows, standardised
    votes: Vectors  # [rows, options]

    def logits(self, features: Vectors) -> Vectors:
        return np.concatenate([self.logits_from(self.similarities(part)) for part in in_parts(features)])

    def similarities(self, features: Vectors) -> NDArray[np.float64]:
        """[rows, anchors]. In float64, so that in float32 no row's logits depend on its batch."""
        return features.astype(np.float64) @ self._in_float64[0].T

    def logits_from(self, similarities: NDArray[np.float64]) -> Vectors:
        """It overwrites them."""
        return (closeness(similarities) @ self._in_float64[1]).astype(np.float32)

    @cached_property
    def _in_float64(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return self.anchors.astype(np.float64), self.votes.astype(np.float64)


@dataclass(frozen=True, eq=False)
class Head:
    layer: int
    max_distance: float  # A state that lies further from the examples is unfamiliar.
    centre: Vectors  # [width]
    spread: Vectors  # [width]
    weight: Vectors  # [options, width]
    bias: Vectors  # [options]
    damping: Vectors  # [directions, width]
    examples: Vectors  # [rows, width]: training rows, standardised and damped
    kernel: Kernel | None = None  # Only on sentence embeddings. Its anchors stand for the two above, which are empty.
    crowding: Vectors | None = None  # [anchors], with a kernel
    none_rows: Vectors | None = None  # [rows, width]: rows that fit no option, placed as the examples are
    none_crowding: Vectors | None = None  # [those rows]

    def answer(self, states: Vectors) -> tuple[Vectors, NDArray[np.bool_]]:
        """From [rows, width] at this head's layer: the logits [rows, options], and which rows are unfamiliar."""
        logits, far = zip(*map(self._answer, in_parts(states)), strict=True)
        return np.concatenate(logits), np.concatenate(far)

    def with_none_rows(self, states: Vectors) -> Self:
        """From [rows, width] that fit no option. A state is then also unfamiliar if it lies nearer to one of them."""
        if not len(states):
            return replace(self, none_rows=None, none_crowding=None)
        points = np.unique(self._placed(standardised(states, self.centre, self.spread)), axis=0).astype(np.float32)
        points = points[np.linspace(0, len(points) - 1, min(len(points), _MOST_NONE_ROWS), dtype=np.intp)]
        crowding = crowding_of(points, self.kernel.anchors) if self.kernel else np.zeros(len(points), np.float32)
        return replace(self, none_rows=points, none_crowding=crowding)

    def _placed(self, features: Vectors) -> Vectors:
        return features if self.kernel else damped(features, self.damping)

    def _answer(self, states: Vectors) -> tuple[Vectors, NDArray[np.bool_]]:
        features = standardised(states, self.centre, self.spread)
        # Not a matrix product, whose rounding would make a row's logits depend on its batch.
        logits, points = np.einsum("rw,ow->ro", features, self.weight) + self.bias, self._placed(features)
        if self.kernel:
            assert self.crowding is not None
            similarities = self.kernel.similarities(features)
            distance = distances((similarities - self.crowding).astype(np.float32))
            logits += self.kernel.logits_from(similarities)
        else:
            distance = distances(points @ self.examples.T)
        far = distance > self.max_distance
        if self.none_rows is not None and self.none_crowding is not None:
            far |= distance > 1 - (points @ self.none_rows.T - self.none_crowding).max(axis=1)
        return logits, far


Heads: TypeAlias = Mapping[str, tuple[str, Head]]  # By fingerprint, each with its question's name in training.
Wanted: TypeAlias = Sequence[tuple[Request, Question, int]]  # Each state, with a question and a layer.


class StateReader(ABC):
    """Reads the hidden states that heads are fitted on and answer from."""

    scorer: Scorer
    layers: Layers
    rows_at_once: ClassVar[int]  # As many as it reads well together.

    @staticmethod
    def of(scorer: Scorer) -> "StateReader":
        if isinstance(scorer, EmbeddingScorer):
            return _SentenceReader(scorer)
        if isinstance(scorer, EncoderScorer):
            raise InputError(
                f"{scorer.info.name} gives scores, and no embedding for a head to read. Calibrate it as it is, or "
                "train an embedding model, as with --model auto."
            )
        if not isinstance(scorer, LetterScorer) or scorer.backend.layers is None:
            raise InputError(
                f"a head reads the model's hidden states, and {scorer.info.name} offers none on the "
                f"{scorer.info.runtime.backend} backend. Use an embedding model, or a local language model."
            )
        return _LayerReader(scorer, scorer.backend.layers)

    @abstractmethod
    def read(self, wanted: Wanted) -> list[Hidden | DecisionError]:
        """Each hidden state as [1, width]. Equal prompts are read once."""

    @abstractmethod
    def count_tokens(self, request: Request, asked: Sequence[tuple[Question, int]]) -> list[int]:
        """Of the prompts that are read for these questions and layers."""


class _SentenceReader(StateReader):
    """An embedding model's one "layer" is the state's embedding, which all questions share."""

    scorer: EmbeddingScorer
    layers = Layers(depth=1, pooled=1)
    rows_at_once = 512  # Only texts of equal length share a batch.

    def __init__(self, scorer: EmbeddingScorer) -> None:
        self.scorer = scorer

    def read(self, wanted: Wanted) -> list[Hidden | DecisionError]:
        texts = [self._text(request) for request, _, _ in wanted]
        found = iter(self.scorer.embed([text for text in texts if isinstance(text, str)]))
        return [next(found) if isinstance(text, str) else text for text in texts]

    def count_tokens(self, request: Request, asked: Sequence[tuple[Question, int]]) -> list[int]:
        return state_tokens(self.scorer.encoder, request)

    def _text(self, request: Request) -> str | DecisionError:
        try:
            return self.scorer.refusal(request) or state_text(request.state)
        except DecisionError as error:
            return error


class _LayerReader(StateReader):
    """A language model's layers."""

    scorer: LetterScorer
    rows_at_once = 64

    def __init__(self, scorer: LetterScorer, layers: Layers) -> None:
        self.scorer, self.layers = scorer, layers

    def read(self, wanted: Wanted) -> list[Hidden | DecisionError]:
        prompts: dict[int, Prompt] = {}
        results: dict[int, Hidden | DecisionError] = {}
        # All the layers of one kind are read together, since that lets a state's prompts share their prefix.
        kinds: defaultdict[bool, list[int]] = defaultdict(list)
        for index, (request, question, layer) in enumerate(wanted):
            try:
                prompts[index] = self._prompt(request, question, layer)
                kinds[layer <= self.layers.pooled].append(index)
            except DecisionError as error:
                results[index] = error
        for indices in kinds.values():
            layers = sorted({wanted[index][2] for index in indices})
            distinct = list(dict.fromkeys(prompts[index] for index in indices))
            found = dict(zip(distinct, self.scorer.backend.hidden_states(distinct, layers), strict=True))
            for index in indices:
                results[index] = _at_layer(found[prompts[index]], layers.index(wanted[index][2]))
        return [results[index] for index in range(len(wanted))]

    def count_tokens(self, request: Request, asked: Sequence[tuple[Question, int]]) -> list[int]:
        return self.scorer.backend.count_tokens([self._prompt(request, *each) for each in asked])

    def _prompt(self, request: Request, question: Question, layer: int) -> Prompt:
        """An encoder's layers read the state alone, so all questions share one pass. The rest see the question too."""
        if refusal := self.scorer.refusal(request):
            raise refusal
        prompt_format = self.scorer.readout.format
        text = render_with_images(prompt_format, request.state, request.images)
        if layer <= self.layers.pooled:
            return Prompt((Message("user", text),), ())
        return replace(prompt_format.render(text, question, ()), images=request.images)


def _at_layer(found: Hidden | DecisionError, row: int) -> Hidden | DecisionError:
    if isinstance(found, DecisionError):
        return found
    if not np.isfinite(found.states[row]).all():
        return ModelError("the model gave a hidden state that is not finite. Try --precision float32.")
    return Hidden(found.states[row : row + 1], found.tokens, found.warnings)
