"""A compound question and its parts.

``parse_questions`` puts the parts in its place, so scorers, heads, runs and calibrations meet only plain questions.
Each part points back at its ``whole``, by which ``wholes_of`` finds the user's questions again.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, TypeAlias, TypeVar

from decision.core.answers import Answer, JoinedAnswer
from decision.core.questions import Question
from decision.core.scores import Scores, Temperatures
from decision.support.errors import InputError, LimitError, quote, suggest
from decision.support.limits import MAX_QUESTIONS
from decision.support.values import Json, digest

Kind: TypeAlias = type[int] | type[float]
Part = TypeVar("Part", bound=Question)


@dataclass(frozen=True)
class Found:
    """What is known of one compound question's parts, in their order."""

    answers: Sequence[Answer]  # A rank has none, since its candidates' probabilities do not sum to 1.
    scores: Sequence[Scores]
    temperatures: Temperatures
    calibrated: bool  # Whether temperatures were fitted for the first part.


@dataclass(frozen=True, kw_only=True)
class Compound:
    type: ClassVar[str]
    instructions: Json = None

    @cached_property
    def parts(self) -> tuple[Question, ...]:
        raise NotImplementedError

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides its answer."""
        return digest(self.to_wire())

    @property
    def own_max_error(self) -> float | None:
        """An error level that holds for this question, whatever the model's."""
        return None

    def join(self, found: Found) -> JoinedAnswer:
        raise NotImplementedError

    def obstacle(self, *, automate: bool) -> InputError | None:
        """Why it cannot be answered as it stands. ``automate`` is whether an error level is in force."""
        return None

    def to_wire(self) -> dict[str, Json]:
        given = {each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default}
        return {"type": self.type, **given}

    def named_parts(self, name: str) -> dict[str, Question]:
        return {name + part.suffix: part for part in self.parts}

    def _own(self, part: Part, suffix: str = "") -> Part:
        object.__setattr__(part, "whole", self)
        object.__setattr__(part, "suffix", suffix)
        return part

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _read_numbers(self, kind: Kind, **bounds: tuple[float, float]) -> None:
        for name, (low, high) in bounds.items():
            if (value := getattr(self, name)) is not None:
                self._set(name, read_number(value, (name,), kind, low, high))

    def _require_among(self, field: str, value: object, known: Sequence[str]) -> None:
        if not isinstance(value, str) or value not in known:
            raise InputError(f"{quote(value)} is unknown. {suggest(str(value), known)}", (field,))


def read_number(
    value: Any,
    path: tuple[str, ...],
    kind: Kind = float,
    low: float = -math.inf,
    high: float = math.inf,
) -> float:
    """It may come as text, since all of a question in a YAML file is read so."""
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if abs(number) < 1e300 and low <= number <= high and kind(number) == number:
        return kind(number)
    span = f" from {low:,} to {high:,}" if high < math.inf else f" of {low:,} or more" if low > -math.inf else ""
    raise InputError(f"expected a {'whole' if kind is int else 'finite'} number{span}, not {quote(value)}.", path)


def parts_of(asked: Mapping[str, Question | Compound]) -> dict[str, Question]:
    """The questions that a model is asked, by name. The tag ``late`` of ``tags`` is ``tags.late``."""
    questions: dict[str, Question] = {}
    for name, each in asked.items():
        parts = each.named_parts(name) if isinstance(each, Compound) else {name: each}
        if twice := parts.keys() & questions.keys():
            raise InputError(f"{quote(min(twice))} names both a question and a tag. Rename one.", ("questions",))
        questions |= parts
        if len(questions) > MAX_QUESTIONS:
            fault = f"with each tag as one, they are more than the limit of {MAX_QUESTIONS:,}. Split them."
            raise LimitError(fault, ("questions",))
    return questions


def wholes_of(questions: Mapping[str, Question]) -> dict[str, Question | Compound]:
    """The reverse of ``parts_of``. Parts that lack some of their fellows stay as they are."""
    asked: dict[str, Question | Compound] = {}
    joined: set[str] = set()
    for name, question in questions.items():
        if name in joined:
            continue
        own = name.removesuffix(question.suffix)
        if (whole := question.whole) and (parts := whole.named_parts(own).keys()) <= questions.keys():
            asked[own] = whole
            joined |= parts
        else:
            asked[name] = question
    return asked
