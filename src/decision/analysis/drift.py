"""Whether new rows are answered as the calibration's were. It needs no labels.

A shift counts only if it is both beyond chance and large enough to matter. Rows that got easier are no drift.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from decision.analysis.profiles import FEWEST_ROWS
from decision.core.profile import Profile
from decision.core.scores import Floats, Indices
from decision.support.errors import quote

FALSE_ALARMS = 0.015  # In one look, over all questions and tests.
SMALLEST_SHIFT = 0.05  # As a share of all rows.
UNFAMILIAR = -1.0  # Stands for such a row's probability, so that it ranks below every other.

_MOST_OF_IT = 0.75  # A shift in doubt is told at the lowest probability that shows this much of it.
_FOR_ANSWERS = 0.15  # Of a question's false alarms. The rest is for doubt.


@dataclass(frozen=True)
class Shift:
    """A share of the rows that has changed: the unfamiliar ones, the doubtful ones, or those with one answer."""

    question: str
    kind: Literal["unfamiliar", "doubt", "answer"]
    before: float
    now: float
    p_value: float
    option: str | None = None  # For "answer".
    probability: float | None = None  # For "doubt": the rows are unfamiliar, or answered with at most this.

    def __str__(self) -> str:
        if self.kind == "answer":
            rows = f"are answered {quote(self.option)}"
        elif self.kind == "unfamiliar":
            rows = "are unlike the training rows"
        else:
            rows = f"are unfamiliar or answered with a probability of {self.probability:.3g} or less"
        return f"{self.now:.0%} of the rows for {quote(self.question)} {rows}, against {self.before:.0%} at calibration"


@dataclass(frozen=True)
class QuestionDrift:
    question: str  # Its unordered fingerprint.
    before: Profile
    now: Profile
    shifts: tuple[Shift, ...]

    @property
    def tested(self) -> bool:
        return self.now.rows >= FEWEST_ROWS


def find_drift(reference: Mapping[str, Profile], traffic: Mapping[str, Profile]) -> tuple[QuestionDrift, ...]:
    """For each question that both have."""
    both = [question for question in reference if question in traffic]
    return tuple(
        QuestionDrift(key, reference[key], traffic[key], shifts(reference[key], traffic[key], FALSE_ALARMS / len(both)))
        for key in both
    )


def shifts(before: Profile, now: Profile, level: float) -> tuple[Shift, ...]:
    """If both come from the same traffic, the chance of finding any is at most ``level``."""
    if now.rows < FEWEST_ROWS:
        return ()
    doubt = [each for each in _doubt(before, now) if each.p_value <= level * (1 - _FOR_ANSWERS)]
    return (*doubt, *(each for each in _answers(before, now) if each.p_value <= level * _FOR_ANSWERS))


def doubts(profile: Profile) -> Floats:
    """[rows], rising: the answers' probabilities, after a negative number for each unfamiliar row."""
    return np.sort(np.concatenate([np.full(profile.unfamiliar, UNFAMILIAR), profile.probabilities]))


def _doubt(before: Profile, now: Profile) -> Iterator[Shift]:
    """The size of the shift is the most by which any share of the least sure rows has grown."""
    old, new = doubts(before), doubts(now)
    values, counts = np.unique(np.concatenate([old, new]), return_counts=True)
    was, has_become = (np.searchsorted(each, values, side="right") / len(each) for each in (old, new))
    growth = has_become - was
    if growth.max() < SMALLEST_SHIFT:
        return
    p_value = _rank_test(counts, np.searchsorted(values, new))
    if values[0] == UNFAMILIAR and growth[0] >= max(SMALLEST_SHIFT, growth.max() / 2):
        yield Shift(now.name, "unfamiliar", float(was[0]), float(has_become[0]), p_value)
    else:
        at = np.argmax(growth >= max(SMALLEST_SHIFT, _MOST_OF_IT * growth.max()))
        yield Shift(now.name, "doubt", float(was[at]), float(has_become[at]), p_value, probability=float(values[at]))


def _rank_test(counts: Indices, new: Indices) -> float:
    """The chance that the new rows would rank this low. ``counts`` [values] are all rows', and ``new`` index them.

    Ranks are cubed to weigh the least sure rows most, since that is where rows of a new kind gather.
    """
    total, share = int(counts.sum()), len(new) / int(counts.sum())
    scores = np.add.reduceat(np.linspace(1, 0, total) ** 3, np.cumsum(counts) - counts) / counts  # Ties share theirs.
    scores -= np.average(scores, weights=counts)
    variance = share * (1 - share) * float(counts @ scores**2) * total / (total - 1)
    skew = max(share * (1 - share) * (1 - 2 * share) * float(counts @ scores**3) / variance**1.5, 1e-6)
    standard = float(scores[new].sum()) / math.sqrt(variance)
    normal = 6 / skew * (math.cbrt(1 + skew * standard / 2) - 1) + skew / 6  # After Wilson and Hilferty.
    return math.erfc(normal / math.sqrt(2)) / 2


def _answers(before: Profile, now: Profile) -> Iterator[Shift]:
    options = sorted({*before.answers, *now.answers})
    moved = []
    for option in options:
        old, new = (before.answers.get(option, 0), before.rows), (now.answers.get(option, 0), now.rows)
        shares = old[0] / old[1], new[0] / new[1]
        if abs(shares[1] - shares[0]) >= SMALLEST_SHIFT:
            tail = _fisher(*new, *old) if shares[1] > shares[0] else _fisher(*old, *new)
            # Of two options, one rises exactly as the other falls.
            p_value = min(1.0, tail * (2 if len(options) == 2 else 2 * len(options)))
            moved.append(Shift(now.name, "answer", *shares, p_value, option=option))
    moved.sort(key=lambda each: each.before - each.now)
    yield from moved[:1] if len(options) == 2 else moved


def _fisher(hits: int, rows: int, other_hits: int, other_rows: int) -> float:
    """Fisher's exact test: the chance of ``hits`` or more among ``rows``, if both sets are alike."""

    def log_choose(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    both = hits + other_hits
    every = log_choose(rows + other_rows, both)
    ways = (log_choose(rows, k) + log_choose(other_rows, both - k) for k in range(hits, min(rows, both) + 1))
    return min(1.0, sum(math.exp(each - every) for each in ways))
