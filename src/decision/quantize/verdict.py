"""Whether quantising is safe: the accuracy that it loses, against a limit. Imports no torch."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from decision.analysis.compare.paired import accuracy_change_interval, design_effect, tango_interval
from decision.analysis.compare.pairing import Pairs
from decision.analysis.intervals import Interval
from decision.analysis.slices import slice_rows
from decision.core.scores import Floats, Indices

Verdict: TypeAlias = Literal["safe", "not_safe", "too_few_rows"]

_DEFAULT_LIMIT = 0.01
_LEVEL = 0.95
_FEWEST_FOR_A_QUESTION = 10  # A benchmark's one-off questions are judged only together.
_MULTIPLES = np.geomspace(1.1, 100, 48)


@dataclass(frozen=True)
class Loss:
    """The accuracy lost over some decisions. Without labels it is the most that can be: every changed answer."""

    limit: float
    labelled: bool
    decisions: int
    drop: float
    interval: Interval
    verdict: Verdict
    question: str | None = None  # Where it is one question's, with an interval widened for the number of questions.
    enough: int | None = None  # About how many decisions like these would show it to be safe.


def judge_loss(pairs: Pairs, max_drop: float | None) -> Loss:
    """The loss that decides the verdict."""
    limit = _DEFAULT_LIMIT if max_drop is None else max_drop
    answered = ~pairs.both_failed  # Two failures would pass for an unchanged answer.
    whole = _loss(pairs, np.flatnonzero(answered), limit, _LEVEL)
    # A gain on one question must not hide a loss on another.
    asked = {name: rows[answered[rows]] for name, rows in slice_rows(pairs.run, pairs.after, "question").items()}
    asked = {name: rows for name, rows in asked.items() if len(rows) >= _FEWEST_FOR_A_QUESTION and len(asked) > 1}
    each = [_loss(pairs, rows, limit, 1 - (1 - _LEVEL) / len(asked), name) for name, rows in asked.items()]
    if whole.verdict != "not_safe" and (broken := [loss for loss in each if loss.interval.low > limit]):
        return max(broken, key=lambda loss: loss.drop)
    return whole


def _loss(pairs: Pairs, rows: Indices, limit: float, level: float, question: str | None = None) -> Loss:
    groups, labelled = pairs.after.group, rows[pairs.after.labelled[rows]]
    at_most = loss_of(-(~pairs.same[rows]).astype(np.float64), groups[rows], limit, level, question, labelled=False)
    if not len(labelled):
        return at_most
    measured = loss_of(pairs.accuracy_changes[labelled], groups[labelled], limit, level, question, labelled=True)
    # A few labels must not leave open what many unchanged answers settle.
    return at_most if (measured.verdict, at_most.verdict) == ("too_few_rows", "safe") else measured


def loss_of(
    changes: Floats,
    groups: Indices,
    limit: float,
    level: float = _LEVEL,
    question: str | None = None,
    *,
    labelled: bool,
) -> Loss:
    """``changes`` [rows] are -1 from right to wrong, 1 from wrong to right, and otherwise 0."""
    low, high = accuracy_change_interval(changes, groups, level)
    drop, interval = 0.0 - float(changes.mean()), Interval(0.0 - high, 0.0 - low)
    if not labelled:
        interval = interval._replace(low=max(0.0, interval.low))
    if interval.high <= limit:
        return Loss(limit, labelled, len(changes), drop, interval, "safe", question)
    # Without labels any changed answer is a "loss", so that there is one shows nothing.
    if drop > limit and interval.low > (0 if labelled else limit):
        return Loss(limit, labelled, len(changes), drop, interval, "not_safe", question)
    counts = np.array([(changes > 0).sum(), (changes < 0).sum(), len(changes)]) / design_effect(changes, groups)
    enough = (
        times
        for times in _MULTIPLES
        if -tango_interval(times * counts[0], times * counts[1], times * counts[2], level)[0] <= limit
    )
    needed = next((int(float(f"{times * len(changes):.2g}")) for times in enough), None)
    return Loss(limit, labelled, len(changes), drop, interval, "too_few_rows", question, needed)
