"""The scorer of an exported folder, whose graph answers all of its questions in one pass."""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from decision.core.encoding import TextEncoder
from decision.core.provenance import Provenance
from decision.core.questions import Question, option_places
from decision.core.requests import Request
from decision.core.seams import Scored, Scorer, ScorerInfo
from decision.scorers.encoders import VectorReader, score_vectors, state_tokens
from decision.support.errors import DecisionError, InputError, quote


class ExportedScorer(Scorer):
    def __init__(self, info: ScorerInfo, encoder: TextEncoder, provenance: Provenance) -> None:
        """The encoder's vector holds, for each of the stored questions in turn, its logits and then 1 if unfamiliar."""
        self.info, self._encoder, self._provenance = info, encoder, provenance
        self._places: dict[str, tuple[Question, int]] = {}  # By unordered fingerprint: the question, and its start.
        start = 0
        for question in info.stored_questions.values():
            self._places[question.unordered_fingerprint] = question, start
            start += len(question.options) + 1

    @property
    def provenance(self) -> Provenance:
        return self._provenance

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        return score_vectors(self._encoder, requests, self._reader)

    def prompt_tokens(self, request: Request) -> list[int]:
        return state_tokens(self._encoder, request)

    def close(self) -> None:
        self._encoder.close()

    def _reader(self, name: str, question: Question) -> VectorReader:
        if question.unordered_fingerprint not in self._places:
            names = ", ".join(map(quote, list(self.info.stored_questions)[:8]))
            fault = f"{self.info.name} answers only the questions that it was exported with ({names}), word for word"
            raise InputError(f"{fault}. Leave the questions out, or export again.", ("questions", name))
        own, start = self._places[question.unordered_fingerprint]
        return VectorReader(itemgetter(start + np.array(option_places(question, own))), start + len(own.options))
