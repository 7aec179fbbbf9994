"""``act``: the action with the lowest expected cost. The model is asked only for the outcome, and never sees a cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from decision.core.answers import JoinedAnswer
from decision.core.compound.parts import Compound, Found, read_number
from decision.core.questions import Choice, Noul, Question
from decision.core.scores import Floats, Indices
from decision.support.errors import InputError, LimitError, quote, within
from decision.support.limits import MAX_ACTIONS
from decision.support.values import Json, plain_json

_SIDES = ("true", "false")


@dataclass(frozen=True, kw_only=True)
class ActAnswer(JoinedAnswer):
    """``probabilities`` are the outcomes', and ``automate`` is about ``answer``."""

    type: ClassVar[str] = "act"
    action: str
    expected_costs: Mapping[str, float]
    answer: str  # The most probable outcome.
    calibration: str  # "validated" where temperatures were fitted for this question, else "unvalidated".
    deferred: bool | None = None  # With an error level: whether the answer is not certified, and so is deferred.
    refused: str | None = None  # The action that was replaced for that.
    max_error: str | None = None  # Why it is always deferred.

    def to_wire(self) -> dict[str, Any]:
        return {**super().to_wire(), "confidence": self.confidence}


@dataclass(frozen=True, kw_only=True)
class Act(Compound):
    """Take the cheapest action. ``criteria`` has the outcomes, which by default are "true" and "false".

    ``costs`` is by action and then outcome, or ``{"wrong": W, "defer": D}`` for an action an outcome. Under an error
    level, its own ``max_error`` or else the model's, an answer that is not certified gets ``defer_action``.
    """

    type: ClassVar[str] = "act"
    costs: Mapping[str, Mapping[str, float] | float]
    criteria: Mapping[str, Json] | Sequence[str] | None = None
    defer_action: str | None = None
    max_error: float | None = None

    def __post_init__(self) -> None:
        self._set("instructions", self.parts[0].instructions)
        self._set("criteria", self.parts[0].criteria)
        if not 2 <= len(self.outcomes) <= MAX_ACTIONS:
            raise InputError(f"an act has 2 to {MAX_ACTIONS} outcomes, not {len(self.outcomes):,}.", ("criteria",))
        with within("costs"):
            self._set("costs", self._read_costs())
        self._read_numbers(float, max_error=(0, 1))
        if self.defer_action is not None:
            self._require_among("defer_action", self.defer_action, self.actions)
        if self.max_error is not None and (error := self.obstacle(automate=True)):
            raise error

    def _read_costs(self) -> dict[str, dict[str, float]]:
        costs = self.costs
        if not isinstance(costs, Mapping) or not costs:
            raise InputError(
                f"expected each action's cost for each outcome, or 'wrong' and 'defer', not {quote(costs)}."
            )
        if "wrong" in costs and costs.keys() <= {"wrong", "defer"} and not isinstance(costs["wrong"], Mapping):
            flat = {key: read_number(value, (key,)) for key, value in costs.items()}
            if "defer" in flat and "defer" in self.outcomes:
                raise InputError("'defer' is an outcome too. Rename it, or give each action's costs.")
            table = {act: {each: flat["wrong"] * (each != act) for each in self.outcomes} for act in self.outcomes}
            return table | ({"defer": dict.fromkeys(self.outcomes, flat["defer"])} if "defer" in flat else {})
        if len(costs) > MAX_ACTIONS + 1:
            raise LimitError(f"{len(costs):,} actions are more than the limit of {MAX_ACTIONS + 1}. Merge some.")
        return {str(plain_json(action)): self._read_row(action, row) for action, row in costs.items()}

    def _read_row(self, action: object, row: object) -> dict[str, float]:
        if not isinstance(action, str) or not action.strip():
            raise InputError(f"{quote(action)} cannot name an action. Use text that is not blank.")
        given = {_key(key): cost for key, cost in row.items()} if isinstance(row, Mapping) else {}
        if given.keys() != set(self.outcomes):
            raise InputError(f"expected a cost for each of {quote(list(self.outcomes))}, not {quote(row)}.", (action,))
        return {outcome: read_number(given[outcome], (action, outcome)) for outcome in self.outcomes}

    @cached_property
    def parts(self) -> tuple[Question, ...]:
        given: Any = self.criteria
        if isinstance(given, list | tuple) and sorted(map(_key, given)) == sorted(_SIDES):
            given = None
        is_noul = given is None or (isinstance(given, Mapping) and given and set(map(_key, given)) <= set(_SIDES))
        kind = Noul if is_noul else Choice
        return (self._own(kind(instructions=self.instructions, criteria=given)),)

    @property
    def outcomes(self) -> tuple[str, ...]:
        return _SIDES if self.parts[0].type == "noul" else self.parts[0].option_ids

    def worded_like(self, question: Question) -> Question:
        """Its part, with the same costs, and with the outcomes in that question's order."""
        criteria: Any = question.criteria
        return replace(self, instructions=question.instructions, criteria=criteria).parts[0]

    def once_known(self, answer: ActAnswer, outcome: int | None) -> ActAnswer:
        """Where a person has given the outcome, or with None has cast doubt on the model's."""
        at = self.deferring if outcome is None else int(self.cost_table[:, outcome].argmin())
        if at is None:
            return answer
        planned, action = answer.refused or answer.action, self.actions[at]
        return replace(answer, action=action, deferred=outcome is None, refused=None if action == planned else planned)

    @property
    def own_max_error(self) -> float | None:
        return self.max_error

    @cached_property
    def actions(self) -> tuple[str, ...]:
        return tuple(self.costs)

    @cached_property
    def cost_table(self) -> Floats:
        """[actions, outcomes]"""
        return np.array([list(row.values()) for row in self.costs.values() if isinstance(row, Mapping)])

    @cached_property
    def deferring(self) -> int | None:
        """The index of the action that leaves the case to a person."""
        names = (name for name in (self.defer_action, "defer", "human") if name in self.actions)
        return next((self.actions.index(name) for name in names if name), None)

    def cheapest(self, p: Floats) -> Indices:
        """[...]: the action for the outcomes' probabilities [..., outcomes]. Ties go to the first."""
        expected = p @ self.cost_table.T
        tied = expected <= expected.min(axis=-1, keepdims=True) + 1e-12 * np.abs(self.cost_table).max()
        first: Indices = tied.argmax(axis=-1)
        return first

    def obstacle(self, *, automate: bool) -> InputError | None:
        if not automate or self.deferring is not None:
            return None
        remedy = "Add the action 'defer', or name one as defer_action."
        return InputError(f"under an error level, an answer that is not certified is deferred. {remedy}", ("costs",))

    def join(self, found: Found) -> ActAnswer:
        (answer,) = found.answers
        p = np.array(list(answer.probabilities.values()))
        cheapest = self.actions[int(self.cheapest(p))]
        deferred = None if answer.automate is None else not answer.automate
        action = self.actions[self.deferring] if deferred and self.deferring is not None else cheapest
        return ActAnswer(
            action=action,
            expected_costs=dict(zip(self.actions, (self.cost_table @ p).round(6).tolist(), strict=True)),
            answer=self.outcomes[int(p.argmax())],
            probabilities=dict(zip(self.outcomes, p.tolist(), strict=True)),
            calibration="validated" if found.calibrated else "unvalidated",
            deferred=deferred,
            refused=None if action == cheapest else cheapest,
            max_error="no threshold is certified at this error level" if answer.reason == "uncertified" else None,
            automate=answer.automate,
            reason=answer.reason,
        )


def _key(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)
