"""Embedding models: an option's score is the similarity of its text to the state."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from decision.core.compound.multi import Tag
from decision.core.encoding import TextEncoder, Vectors, unit
from decision.core.provenance import Provenance
from decision.core.questions import Question
from decision.core.requests import Request
from decision.core.scores import Floats
from decision.core.seams import Hidden, Scored
from decision.scorers.encoders import EncoderScorer, VectorReader, score_vectors, state_tokens, uncalibrated
from decision.scorers.option_texts import option_texts
from decision.support.errors import DecisionError, or_raise, within

SCALE = 20.0  # From cosines to logits, as sentence-transformers' ranking loss has it.
_OPTIONS_KEPT = 16_384

_NO_TEXTS = (
    "compares the state with each option's text, and never reads the question, so it cannot choose among bare "
    "answers such as yes, no or 3. Describe each answer differently, label some rows for decision train, or use an "
    "NLI model, such as facebook/bart-large-mnli."
)
_NO_TAGS = (
    "gives similarities, which do not say where a tag begins to apply. Label some rows for decision train, or use an "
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
        self._keeping = threading.Lock()

    @staticmethod
    def relevance(logits: Floats) -> Floats:
        """So that a candidate's score is (1 + cosine) / 2."""
        return 2 * np.arctanh(np.clip(logits / SCALE, -1 + 1e-9, 1 - 1e-9))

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
            raise self.cannot_answer(name, _NO_TAGS if isinstance(question, Tag) else _NO_TEXTS)
        with within("questions", name):
            vectors = SCALE * unit(np.concatenate([or_raise(each).states for each in self.embed(texts)]))
        with self._keeping:
            while self._options and sum(map(len, self._options.values())) > _OPTIONS_KEPT:
                del self._options[next(iter(self._options))]
            self._options[question.fingerprint] = vectors
        return vectors

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        return score_vectors(self.encoder, requests, self._reader)

    def prompt_tokens(self, request: Request) -> list[int]:
        return state_tokens(self.encoder, request)

    def _reader(self, name: str, question: Question) -> VectorReader:
        options = self.option_vectors(name, question)
        return VectorReader(lambda state: options @ unit(state))


class PlainEncoderScorer(EmbeddingScorer):
    """A masked-word model's mean state suits a head, but its similarities mean little."""

    def option_vectors(self, name: str, question: Question) -> Vectors:
        raise self.cannot_answer(name, _UNTRAINED)
