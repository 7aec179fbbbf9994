"""The scorer of an exported folder, whose graph answers all of its questions in one pass."""

from collections.abc import Sequence

import numpy as np

from decision.core.encoding import TextEncoder
from decision.core.provenance import Provenance
from decision.core.questions import Question, option_places
from decision.core.requests import Request
from decision.core.scores import Scores
from decision.core.seams import Hidden, Scored, Scorer, ScorerInfo
from decision.scorers.adapted import UNFAMILIAR
from decision.scorers.option_texts import state_text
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
        texts = [self._text(request) for request in requests]
        distinct = list(dict.fromkeys(text for text in texts if isinstance(text, str)))
        found = dict(zip(distinct, self._encoder.pooled(distinct), strict=True))
        return [
            self._scored(request, found[text]) if isinstance(text, str) else text
            for request, text in zip(requests, texts, strict=True)
        ]

    def prompt_tokens(self, request: Request) -> list[int]:
        return self._encoder.count_tokens([state_text(request.state)])

    def close(self) -> None:
        self._encoder.close()

    def _text(self, request: Request) -> str | DecisionError:
        for name, question in request.questions.items():
            if question.unordered_fingerprint not in self._places:
                own = ", ".join(map(quote, list(self.info.stored_questions)[:8]))
                fault = f"{self.info.name} answers only the questions that it was exported with ({own}), word for word"
                return InputError(f"{fault}. Leave the questions out, or export again.", ("questions", name))
        try:
            return state_text(request.state)
        except DecisionError as error:
            return error

    def _scored(self, request: Request, found: Hidden | DecisionError) -> Scored | DecisionError:
        if isinstance(found, DecisionError):
            return found.under("state")
        vector, scores, unfamiliar = found.states[0].astype(np.float64), {}, []
        for name, question in request.questions.items():
            own, start = self._places[question.unordered_fingerprint]
            logits = vector[start : start + len(own.options)]
            scores[name] = Scores(
                logits if question.fingerprint == own.fingerprint else logits[option_places(question, own)]
            )
            unfamiliar += [name] * int(vector[start + len(own.options)])
        warnings = (*found.warnings, UNFAMILIAR) if unfamiliar else found.warnings
        return Scored(scores, found.tokens, warnings, frozenset(unfamiliar))
