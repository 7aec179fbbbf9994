"""Embedding models: an option's score is the similarity of its text to the state."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from decision.core.encoding import TextEncoder, Vectors
from decision.core.provenance import Provenance
from decision.core.questions import Question
from decision.core.requests import Request
from decision.core.scores import Scores
from decision.core.seams import Hidden, Scored
from decision.scorers.encoders import EncoderScorer, uncalibrated
from decision.scorers.option_texts import option_texts, state_text
from decision.support.errors import DecisionError, LimitError, or_raise, within

SCALE = 20.0  # From cosines to logits, as sentence-transformers' ranking loss has it.
_OPTIONS_KEPT = 16_384

_NO_TEXTS = (
    "compares the state with each option's text, and never reads the question, so it cannot choose among bare "
    "answers such as yes, no or 3. Describe each answer differently, label some rows for decision train, or use an "
    "NLI model, such as facebook/bart-large-mnli."
)
_UNTRAINED = (
    "is a plain encoder, which answers nothing until it is trained. Run decision train on labelled rows first, or "
    "use an embedding model, such as sentence-transformers/all-MiniLM-L6-v2."
)


class EmbeddingScorer(EncoderScorer):
    reading = "embedding"
    caveat = uncalibrated("the similarity of the state to their texts")

    def __init__(self, name: str, encoder: TextEncoder, provenance: Callable[[], Provenance]) -> None:
        super().__init__(name, encoder, provenance)
        self._options: dict[str, Vectors] = {}  # By fingerprint.

    def embed(self, texts: Sequence[str]) -> list[Hidden | DecisionError]:
        """Each text's sentence embedding as [1, width], after the model's own prompt, pooling and normalisation.

        ``state_text`` and ``option_text`` give the texts of states and options. Equal texts are read once, and one
        that is longer than the window is pooled from several, with a warning.
        """
        distinct = list(dict.fromkeys(texts))
        found = dict(zip(distinct, self.encoder.pooled(distinct), strict=True))
        return [found[text] for text in texts]

    def option_vectors(self, name: str, question: Question) -> Vectors:
        """[options, width]: times a state's direction, these are its logits. A question is embedded once."""
        if (vectors := self._options.get(question.fingerprint)) is not None:
            return vectors
        if (texts := option_texts(question)) is None:
            raise self.cannot_answer(name, _NO_TEXTS)
        with within("questions", name):
            vectors = SCALE * _directions(np.concatenate([or_raise(each).states for each in self.embed(texts)]))
        while self._options and sum(map(len, self._options.values())) > _OPTIONS_KEPT:
            del self._options[next(iter(self._options))]
        self._options[question.fingerprint] = vectors
        return vectors

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        results: dict[int, Scored | DecisionError] = {}
        asked: dict[int, tuple[str, dict[str, Vectors]]] = {}
        for index, request in enumerate(requests):
            try:
                options = {name: self.option_vectors(name, each) for name, each in request.questions.items()}
                asked[index] = state_text(request.state), options
            except DecisionError as error:
                results[index] = error
        for (index, (_, options)), found in zip(asked.items(), self.embed([t for t, _ in asked.values()]), strict=True):
            if isinstance(found, DecisionError):
                results[index] = found.under("state")
                continue
            state = _directions(found.states)[0]
            scores = {name: Scores((vectors @ state).astype(np.float64)) for name, vectors in options.items()}
            results[index] = Scored(scores, found.tokens, found.warnings)
        return [results[index] for index in range(len(requests))]

    def prompt_tokens(self, request: Request) -> list[int]:
        """The state is read once, whatever the questions."""
        with suppress(LimitError):  # Scoring refuses it.
            return self.count_tokens([state_text(request.state)])
        return [0]

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return self.encoder.count_tokens(texts)


class PlainEncoderScorer(EmbeddingScorer):
    """A masked-word model's mean state suits a head, but its similarities mean little."""

    def option_vectors(self, name: str, question: Question) -> Vectors:
        raise self.cannot_answer(name, _UNTRAINED)


def _directions(vectors: Vectors) -> Vectors:
    result: Vectors = vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=1, keepdims=True)), np.float32(1e-12))
    return result
