"""A cascade: a second model answers the questions that the first is unsure of.

It is a scorer like any other, so it can be evaluated, calibrated and resumed as a whole. Its scores are
log-probabilities with each model's own temperatures already applied.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decision.core.answers import Notice
from decision.core.decider import Decider
from decision.core.provenance import CascadeStep, Provenance
from decision.core.requests import Request
from decision.core.scores import Scores, Temperatures, log_probabilities, none_log_odds
from decision.core.seams import Scored, Scorer, ScorerInfo
from decision.core.state_recipe import StateRecipe
from decision.support.errors import DecisionError


@dataclass(frozen=True)
class Member:
    """One of the two models, whose scores come out under its temperatures."""

    scorer: Scorer
    temperatures: Temperatures
    fitted_on: tuple[str, ...] = ()  # State hashes of the rows that gave these temperatures.
    state_recipe: StateRecipe | None = None  # Its calibration's, or else its adapter's.

    @classmethod
    def of(cls, decider: Decider) -> "Member":
        fitted_on = decider.calibration.fitted_on if decider.calibration else ()
        return cls(decider.scorer, decider.temperatures, fitted_on, decider.state_recipe)

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        if self.state_recipe:
            requests = [self.state_recipe.applied_to(request) for request in requests]
        pairs = zip(requests, self.scorer.score_or_refuse(requests), strict=True)
        return [self._calibrated(request, each) if isinstance(each, Scored) else each for request, each in pairs]

    def _calibrated(self, request: Request, scored: Scored) -> Scored:
        scores = {
            name: _under(scored.scores[name], self.temperatures.of(question))
            for name, question in request.questions.items()
        }
        return Scored(scores, scored.input_tokens, scored.warnings, scored.unfamiliar)


def _under(scores: Scores, temperature: float) -> Scores:
    return Scores(log_probabilities(scores, temperature), none=none_log_odds(scores, temperature))


class CascadeScorer(Scorer):
    def __init__(self, first: Member, second: Member, below: float) -> None:
        one, other = first.scorer.info, second.scorer.info
        caveats = (each.scorer.info.uncalibrated for each in (first, second) if not each.fitted_on)
        self.info = ScorerInfo(
            f"{one.name} then {other.name}",
            one.runtime,
            max(one.concurrency, other.concurrency),
            questions_with_heads=one.questions_with_heads | other.questions_with_heads,
            stored_questions=one.stored_questions or other.stored_questions,
            trained_on=one.trained_on | other.trained_on,
            state_recipe=first.state_recipe or second.state_recipe,
            checks_none=other.checks_none,  # What the first refuses goes on.
            uncalibrated=next(filter(None, caveats), None),
            heads_only_rank=any(each.scorer.info.heads_only_rank for each in (first, second) if not each.fitted_on),
            members=(one.name, other.name),
            members_calibrated_on=frozenset(first.fitted_on + second.fitted_on),
            hears_audio=other.hears_audio,
        )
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
            self._joined(request, first, next(seconds)) if rest.questions else first
            for request, first, rest in zip(requests, firsts, rests, strict=True)
        ]

    def image_obstacle(self) -> str | None:
        """Any request may reach the second model, and one that the first refuses always does."""
        return self._second.scorer.image_obstacle()

    def prompt_tokens(self, request: Request) -> list[int]:
        try:
            return self._first.scorer.prompt_tokens(request)
        except DecisionError:
            return self._second.scorer.prompt_tokens(request)

    def letter_mass(self, requests: Sequence[Request]) -> list[float]:
        return self._first.scorer.letter_mass(requests)

    def is_alive(self) -> bool:
        return self._first.scorer.is_alive() and self._second.scorer.is_alive()

    def close(self) -> None:
        with closing(self._second.scorer):
            self._first.scorer.close()

    def _unsure(self, first: Scored, name: str) -> bool:
        if name not in first.scores or name in first.unfamiliar:
            return True
        scores = first.scores[name]
        best = scores.logits.max()
        if scores.none is not None:  # The share of the likeliest of all that the model was offered.
            best = max(best, scores.none) - np.logaddexp(0, scores.none)
        return bool(np.exp(best) < self._below)

    def _joined(self, request: Request, first: Scored, second: Scored | DecisionError) -> Scored | DecisionError:
        if isinstance(second, DecisionError):  # Falling back on the unsure answer would hide the fault.
            return second.at(self._second.scorer.info.name)
        scores = {**first.scores, **second.scores}
        return Scored(
            {name: scores[name] for name in request.questions},
            first.input_tokens + second.input_tokens,
            tuple(dict.fromkeys(first.warnings + second.warnings + self._unlike_seconds(request))),
            second.unfamiliar,
            frozenset(second.scores),
        )

    def _unlike_seconds(self, request: Request) -> tuple[Notice, ...]:
        """The warning about the second model's recipe, where that is not the one which the cascade declares."""
        recipe, declared = self._second.state_recipe, self.info.state_recipe
        if recipe and declared and not recipe.makes_states_like(declared) and (notice := recipe.mismatch(request)):
            return (Notice(notice.code, f"{self._second.scorer.info.name}: {notice.message}"),)
        return ()


def _passed_on(error: DecisionError) -> Scored:
    return Scored({}, 0, (Notice("first_model_failed", f"the first model failed, so the second answered: {error}"),))
