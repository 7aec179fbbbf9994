"""Answers and responses, and their ``/v1/systemone`` wire form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeAlias

import numpy as np

from decision.core.questions import Choice, Noul, Question, QuestionType, as_text
from decision.core.scores import Scores, none_log_odds, probabilities
from decision.support.values import Json

NOUL_KEYS = ("true", "false")  # Yes and no, in an answer set.


@dataclass(frozen=True, kw_only=True)
class _Answer:
    type: ClassVar[str]
    probabilities: Mapping[str, float]  # By option id, in the question's order.
    automate: bool | None = None  # None without an error level or option thresholds.
    reason: str | None = None  # Why the answer is not automated.
    model: str | None = None  # Which of a cascade's models gave it.
    coverage: float | None = None  # The share of such sets that hold the right option.
    answer_set: tuple[str, ...] | None = None  # Most probable first. A noul's keys are "true" and "false".
    coverage_note: str | None = None  # Why the set is every option.

    @property
    def option(self) -> str:
        """The most probable option's id. Ties go to the first."""
        return max(self.probabilities, key=self.probabilities.__getitem__)

    @property
    def probability(self) -> float:
        """The most probable option's probability."""
        return max(self.probabilities.values())

    def _wire(self, **fields: object) -> dict[str, Any]:
        extra: dict[str, object] = {"automate": self.automate, "reason": self.reason, "model": self.model}
        if self.answer_set:
            extra |= {"coverage": self.coverage, "answer_set": [*self.answer_set], "coverage_note": self.coverage_note}
        return {"type": self.type, **fields, **{key: value for key, value in extra.items() if value is not None}}


@dataclass(frozen=True, kw_only=True)
class ChoiceAnswer(_Answer):
    type: ClassVar[QuestionType] = "choice"
    none_probability: float | None = None  # Of "None of the above", if offered. The rest sum to 1 without it.
    is_none: bool = False  # Whether that option won, and the question allows it to.

    @property
    def choice(self) -> str | None:
        """The most probable option. None only for a question with ``allow_none``."""
        return None if self.is_none else self.option

    @property
    def confidence(self) -> float:
        """0 when the options are equally likely, 1 when one is certain."""
        chance = 1 / len(self.probabilities)
        return 1.0 if chance == 1 else max(0.0, (self.probability - chance) / (1 - chance))

    def to_wire(self) -> dict[str, Any]:
        none = {} if self.none_probability is None else {"none_probability": self.none_probability}
        return self._wire(
            choice=self.choice, confidence=self.confidence, probabilities=dict(self.probabilities), **none
        )


@dataclass(frozen=True, kw_only=True)
class NoulAnswer(_Answer):
    type: ClassVar[QuestionType] = "noul"

    @property
    def noul(self) -> float:
        """The probability of yes."""
        return self.probabilities["yes"]

    def to_wire(self) -> dict[str, Any]:
        return self._wire(noul=self.noul)


@dataclass(frozen=True, kw_only=True)
class ScoreAnswer(_Answer):
    type: ClassVar[QuestionType] = "score"
    legend: Mapping[str, Json]

    @property
    def score(self) -> float:
        """The expected level."""
        return sum(level * p for level, p in enumerate(self.probabilities.values()))

    @property
    def confidence(self) -> float:
        """1 when one level is certain, 0 when levels lie as far from the mode as uniform ones from the middle."""
        count, mode = len(self.probabilities), int(self.option)
        if count == 1:
            return 1.0
        spread = sum(p * abs(level - mode) for level, p in enumerate(self.probabilities.values()))
        uniform_spread = sum(abs(level - (count - 1) / 2) for level in range(count)) / count
        return max(0.0, 1 - spread / uniform_spread)

    def to_wire(self) -> dict[str, Any]:
        return self._wire(
            score=self.score,
            confidence=self.confidence,
            legend=dict(self.legend),
            probabilities=dict(self.probabilities),
        )


@dataclass(frozen=True, kw_only=True)
class JoinedAnswer(_Answer):
    """What the answers to a multi, an act and a rank share."""

    @property
    def confidence(self) -> float:
        return self.probability

    def to_wire(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        return {"type": self.type} | {name: list(each) if type(each) is tuple else each for name, each in given.items()}


Answer: TypeAlias = ChoiceAnswer | NoulAnswer | ScoreAnswer | JoinedAnswer


def options_in_set(answer: Answer) -> list[str]:
    """The answer set as option ids."""
    ids = dict(zip(NOUL_KEYS, answer.probabilities, strict=True)) if isinstance(answer, NoulAnswer) else {}
    return [ids.get(key, key) for key in answer.answer_set or ()]


def make_answer(question: Question, weights: Sequence[float]) -> Answer:
    by_option = dict(zip(question.option_ids, weights, strict=True))
    if isinstance(question, Choice):
        return ChoiceAnswer(probabilities=by_option)
    if isinstance(question, Noul):
        return NoulAnswer(probabilities=by_option)
    # Clients refuse a legend value that is null or a number.
    legend = {
        index: level if isinstance(level, str | list | dict) else as_text(level) or index
        for index, level in zip(question.option_ids, question.criteria, strict=True)
    }
    return ScoreAnswer(probabilities=by_option, legend=legend)


def answer_of(question: Question, scores: Scores, temperature: float) -> Answer:
    answer = make_answer(question, probabilities(scores, temperature).tolist())
    if not question.checks_none:
        return answer
    odds = none_log_odds(scores, temperature)
    assert isinstance(answer, ChoiceAnswer)
    assert odds is not None  # A scorer that cannot offer the option has refused the request.
    wins = bool(scores.none > scores.logits.max())  # A tie goes to the listed option.
    return replace(
        answer, none_probability=float(np.exp(-np.logaddexp(0, -odds))), is_none=wins and bool(question.allow_none)
    )


@dataclass(frozen=True, slots=True)
class Notice:
    """A warning about one request, which was answered all the same."""

    code: str  # The same for every warning of a kind, so that a job can count them.
    message: str


@dataclass(frozen=True, kw_only=True)
class Usage:
    input_tokens: int  # Of the whole prompts, however much of them was shared or cached.
    output_tokens: int = 0


@dataclass(frozen=True, kw_only=True)
class Response:
    model: str
    answers: Mapping[str, Answer]
    usage: Usage
    warnings: tuple[Notice, ...] = ()
    # For monitoring: the questions whose head found the state unlike its training rows.
    unfamiliar: frozenset[str] = field(default=frozenset(), repr=False, compare=False)

    def to_wire(self) -> dict[str, Any]:
        wire = {
            "model": self.model,
            "answers": {name: answer.to_wire() for name, answer in self.answers.items()},
            "usage": {"input_tokens": self.usage.input_tokens, "output_tokens": self.usage.output_tokens},
        }
        if self.warnings:
            return {**wire, "warnings": [{"code": w.code, "message": w.message} for w in self.warnings]}
        return wire
