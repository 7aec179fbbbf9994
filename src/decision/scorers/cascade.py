"""A cascade: a second model answers the questions that the first is unsure of.

It is a scorer like any other, so it can be evaluated, calibrated and resumed as a whole. Its scores are
log-probabilities with each model's own temperatures already applied.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decision.core.answers import Notice
from decision.core.provenance import CascadeStep, Provenance
from decision.core.requests import Request
from decision.core.scores import Scores, Temperatures, log_probabilities
from decision.core.seams import Runtime, Scored, Scorer
from decision.support.errors import DecisionError


@dataclass(frozen=True)
class Member:
    scorer: Scorer
    temperatures: Temperatures
    fitted_on: tuple[str, ...] = ()  # State hashes of the rows that gave these temperatures.

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        results = self.scorer.score_or_refuse(requests)
        return [self._tempered(request, result) for request, result in zip(requests, results, strict=True)]

    def _tempered(self, request: Request, result: Scored | DecisionError) -> Scored | DecisionError:
        if isinstance(result, DecisionError):
            return result
        scores = {
            name: Scores(log_probabilities(result.scores[name], self.temperatures.of(question)))
            for name, question in request.questions.items()
        }
        return Scored(scores, result.input_tokens, result.warnings, result.unfamiliar)


class CascadeScorer(Scorer):
    def __init__(self, first: Member, second: Member, below: float) -> None:
        self.members = first.scorer.name, second.scorer.name
        self.name = " then ".join(self.members)
        self.trained_on = first.scorer.trained_on | second.scorer.trained_on
        self.tempered_on = frozenset(first.fitted_on + second.fitted_on)
        self.headed = first.scorer.headed | second.scorer.headed
        self.width = max(first.scorer.width, second.scorer.width)
        self._first = first
        self._second = second
        self._below = below

    @cached_property
    def provenance(self) -> Provenance:
        step = CascadeStep(
            to=self._second.scorer.provenance,
            below=self._below,
            first_temperatures=self._first.temperatures,
            second_temperatures=self._second.temperatures,
        )
        return self._first.scorer.provenance.model_copy(update={"cascade": step})

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        # A request that the first model fails on, such as one too long for it, goes on whole.
        firsts = [each if isinstance(each, Scored) else _passed_on(each) for each in self._first.score(requests)]
        rests = [
            request.asking({name: q for name, q in request.questions.items() if self._unsure(first, name)})
            for request, first in zip(requests, firsts, strict=True)
        ]
        seconds = iter(self._second.score([rest for rest in rests if rest.questions]))
        return [
            self._joined(request.questions, first, next(seconds)) if rest.questions else first
            for request, first, rest in zip(requests, firsts, rests, strict=True)
        ]

    def image_obstacle(self) -> str | None:
        """Any request may reach the second model, and one that the first refuses always does."""
        return self._second.scorer.image_obstacle()

    def runtime(self) -> Runtime:
        return self._first.scorer.runtime()

    def prompt_tokens(self, request: Request) -> list[int]:
        try:
            return self._first.scorer.prompt_tokens(request)
        except DecisionError:
            return self._second.scorer.prompt_tokens(request)

    def letter_mass(self, requests: Sequence[Request]) -> list[float]:
        return self._first.scorer.letter_mass(requests)

    def close(self) -> None:
        with closing(self._second.scorer):
            self._first.scorer.close()

    def _unsure(self, first: Scored, name: str) -> bool:
        if name not in first.scores or name in first.unfamiliar:
            return True
        return bool(np.exp(first.scores[name].logits.max()) < self._below)

    def _joined(
        self, names: Mapping[str, object], first: Scored, second: Scored | DecisionError
    ) -> Scored | DecisionError:
        if isinstance(second, DecisionError):  # Falling back on the unsure answer would hide the fault.
            return second.at(self._second.scorer.name)
        scores = {**first.scores, **second.scores}
        return Scored(
            {name: scores[name] for name in names},
            first.input_tokens + second.input_tokens,
            tuple(dict.fromkeys(first.warnings + second.warnings)),
            second.unfamiliar,
            frozenset(second.scores),
        )


def _passed_on(error: DecisionError) -> Scored:
    return Scored({}, 0, (Notice("first_model_failed", f"the first model failed, so the second answered: {error}"),))
