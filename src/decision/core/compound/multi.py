"""``multi``: which of some tags apply. Each tag is asked as a yes or no."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from decision.core.answers import JoinedAnswer
from decision.core.compound.parts import Compound, Found
from decision.core.compound.tag_sets import Rules, choose_tags, set_probability
from decision.core.questions import Choice, Noul, Option, Question, as_text
from decision.support.errors import InputError, LimitError, quote
from decision.support.limits import MAX_QUESTIONS, MAX_SCORED_TAGS
from decision.support.values import Json, digest

_OBJECTIVES = ("threshold", "exact", "iou", "f1")


def joined_names(names: Sequence[str], among: Iterable[str] = ()) -> str:
    """For one cell of a table, from which they can be read again. ``among`` are all that it could hold."""
    is_plain = not (names and any(";" in name for name in (*names, *among)))
    return "; ".join(names) if is_plain else json.dumps(list(names), ensure_ascii=False)


@dataclass(frozen=True, kw_only=True)
class MultiAnswer(JoinedAnswer):
    """``probabilities`` has each tag's own, so they need not sum to 1. ``automate`` is about the whole set."""

    type: ClassVar[str] = "multi"
    selected: tuple[str, ...]  # The most probable first.
    set_confidence: float  # The probability that exactly these apply, were the tags independent.
    threshold: float | None = None  # Either this, or the next two.
    objective: str | None = None
    expected_score: float | None = None
    constraints_applied: Mapping[str, Json] | None = None
    certified_tags: Mapping[str, bool] | None = None  # With an error level: the yes or no of those that are certified.

    @property
    def option(self) -> str:
        return joined_names(self.selected, self.probabilities)

    @property
    def probability(self) -> float:
        return self.set_confidence


@dataclass(frozen=True, kw_only=True)
class Multi(Compound):
    """Select any number of tags. ``criteria`` maps each tag to a description or None, or is a list of tags.

    The set has the tags that reach ``threshold`` (0.5), or the best expected ``objective``: "exact", "iou" or "f1".
    ``min`` and ``max`` bound its size. An ``exclusive`` tag is selected only alone, and ``fallback`` if no other is.
    """

    type: ClassVar[str] = "multi"
    criteria: Mapping[str, Json] | Sequence[str]
    objective: str = "threshold"
    threshold: float | None = None
    min: int | None = None
    max: int | None = None
    exclusive: Sequence[str] = ()
    fallback: str | None = None
    fallback_threshold: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.criteria, Mapping | list | tuple) or not self.criteria:
            fault = f"a multi needs one or more tags, as an object or a list, not {quote(self.criteria)}."
            raise InputError(fault, ("criteria",))
        self._set("instructions", self._listed.instructions)
        self._set("criteria", self._listed.criteria)
        self._require_among("objective", self.objective, _OBJECTIVES)
        if len(self.tags) > (limit := MAX_SCORED_TAGS if self.objective in ("iou", "f1") else MAX_QUESTIONS):
            raise LimitError(
                f"{len(self.tags):,} tags are more than the limit of {limit:,}. Split them.", ("criteria",)
            )
        self._read_numbers(float, threshold=(-math.inf, math.inf), fallback_threshold=(0, 1))
        self._read_numbers(int, min=(0, math.inf if self.objective == "threshold" else len(self.tags)))
        self._read_numbers(int, max=(self.min or 0, math.inf))
        self._check_constraints()
        if len({part.fingerprint for part in self.parts}) < len(self.tags):
            raise InputError("two tags have the same description, which is all that a model reads.", ("criteria",))

    def _check_constraints(self) -> None:
        if self.threshold is not None and self.objective != "threshold":
            raise InputError(f"the objective {quote(self.objective)} takes none. Remove one.", ("threshold",))
        if not isinstance(self.exclusive, list | tuple):
            raise InputError(f"expected a list of tags, not {quote(self.exclusive)}.", ("exclusive",))
        self._set("exclusive", tuple(self.exclusive))
        for tag in self.exclusive:
            self._require_among("exclusive", tag, self.tags)
        if self.fallback is not None:
            self._require_among("fallback", self.fallback, self.tags)
        elif self.fallback_threshold is not None:
            raise InputError("it needs a fallback. Name that tag, or remove this.", ("fallback_threshold",))

    @cached_property
    def _listed(self) -> Choice:
        return Choice(instructions=self.instructions, criteria=self.criteria)

    @property
    def tags(self) -> tuple[str, ...]:
        return self._listed.option_ids

    @cached_property
    def parts(self) -> tuple[Question, ...]:
        lead = f"{asked}\n" if (asked := as_text(self.instructions)) else ""
        return tuple(
            self._own(Tag(instructions=f'{lead}Does this apply: "{tag.description or tag.id}"?', tag=tag), f".{tag.id}")
            for tag in self._listed.options
        )

    @cached_property
    def rules(self) -> Rules:
        return Rules(
            self.objective,
            0.5 if self.threshold is None else self.threshold,
            self.min or 0,
            max(len(self.tags), self.min or 0) if self.max is None else self.max,
            tuple(sorted({self.tags.index(tag) for tag in self.exclusive})),
            None if self.fallback is None else self.tags.index(self.fallback),
            self.fallback_threshold,
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides the set, to which its threshold is bound. The order of the tags does not."""
        wording = sorted(zip(self.tags, (part.fingerprint for part in self.parts), strict=True))
        rules = self.rules._asdict() | {"exclusive": sorted(set(self.exclusive)), "fallback": self.fallback}
        return digest([self.type, wording, rules])

    def join(self, found: Found) -> MultiAnswer:
        by_tag = dict(zip(self.tags, found.answers, strict=True))
        p = [answer.probabilities["yes"] for answer in found.answers]
        chosen, by_threshold = choose_tags(p, self.rules), self.objective == "threshold"
        certified = {tag: answer.option == "yes" for tag, answer in by_tag.items() if answer.automate}
        return MultiAnswer(
            selected=tuple(self.tags[tag] for tag in chosen.tags),
            probabilities=dict(zip(self.tags, p, strict=True)),
            set_confidence=set_probability(p, chosen.tags),
            threshold=self.rules.threshold if by_threshold else None,
            objective=None if by_threshold else self.objective,
            expected_score=None if by_threshold else chosen.score,
            constraints_applied=self._constraints(chosen.kind),
            certified_tags=None if found.answers[0].automate is None else certified,
        )

    def _constraints(self, chosen: str) -> dict[str, Any] | None:
        applied = {"exclusive": list(self.exclusive), "fallback": self.fallback, "chosen": chosen}
        if self.fallback is None:
            return applied if self.exclusive else None
        if self.fallback_threshold is not None:
            return {**applied, "fallback_threshold": self.fallback_threshold, "fallback_threshold_source": "request"}
        least = self.rules.threshold if self.objective == "threshold" else None
        return {**applied, "fallback_threshold": least, "fallback_threshold_source": "default"}


@dataclass(frozen=True, kw_only=True)
class Tag(Noul):
    """One tag's yes or no. Encoders, which follow no instructions, read ``tag`` itself."""

    tag: Option = field(compare=False)
