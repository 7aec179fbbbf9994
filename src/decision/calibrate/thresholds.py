"""Certifying a threshold: fixed-sequence testing (Learn-then-Test) from two starts, on the step grid.

The candidates are chosen without labels and walked from strict to loose. One passes when so few of the rows that it
accepts are wrong that an error rate above the target is ruled out; a walk ends at its first failure.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrin, betainc

from decision.calibrate.copies import Occurrences
from decision.core.scores import Floats, Indices

RISK = 0.05  # The chance that a certificate is wrong.

# Shares of the rows. The early start serves a model that is reliable only at its very top. The late one has more
# rows behind its first test, so an unlucky error near the top does not end the walk.
_EARLY, _LATE = 0.15, 0.40
_DIGITS = 10  # Probabilities that differ only by rounding are ties.
_MOST_LABELS = 100_000  # Beyond this, more labels are no remedy.
_POINTS = 200  # At which copies are weighed, for an estimate of more labels.

Wrong: TypeAlias = NDArray[np.bool_] | Floats  # A fraction for a row whose copies have different labels.
_Tally: TypeAlias = tuple[Floats, Floats]  # At each candidate, the accepted rows and the wrong ones among them.


def certify(
    top: Floats, wrong: Wrong, max_error: float, occurring: Occurrences | None = None, risk: float = RISK
) -> float | None:
    """The lowest top probability at which the error rate is certified, if any. The rows [n] must be independent.

    Where they were picked one a group, ``occurring`` has all rows, and a threshold must pass on those as well.
    """
    ranked, errors = _ranked(top, wrong)

    def tallies(counts: Indices) -> list[_Tally]:
        with_ties = np.searchsorted(-ranked, -ranked[counts - 1], side="right")
        once = with_ties.astype(np.float64), errors[with_ties]
        return [once, occurring.evidence(_just_below(ranked[counts - 1]))] if occurring else [once]

    count = _certified_count(len(top), tallies, max_error, risk)
    return round(float(_just_below(ranked)[count - 1]), _DIGITS + 1) if count else None


def fewest_labels(max_error: float) -> int:
    """How many rows a certificate takes if none of them is wrong."""
    return math.ceil(math.log(RISK) / math.log1p(-max_error))


def rules_out(rows: float, errors: float, rate: float) -> bool:
    """Whether so few errors among so many independent rows rule out a higher rate."""
    return bool(rows and _binomial_tail(np.array(rows), np.array(errors), rate) <= RISK)


def more_labels(
    top: Floats, wrong: Wrong, max_error: float, occurring: Occurrences | None = None, risk: float = RISK
) -> int | None:
    """About how many more rows like these a certificate takes, or None if even the surest are wrong too often."""
    ranked, errors = _ranked(top, wrong)
    have = len(top)
    ends = np.unique(np.append(np.searchsorted(-ranked, -ranked, side="right"), 0))  # Of each run of ties.
    curves = [(ends, ends.astype(np.float64), errors[ends])]  # The rows and the errors that so many independent give.
    if occurring:
        some = ends[: 0 : -math.ceil(len(ends) / _POINTS)][::-1]
        worth, of_those = occurring.evidence(_just_below(ranked[some - 1]))
        curves.append((np.append(0, some), np.append(0, worth), np.append(0, of_those)))
    too_many = [np.interp(ends, at, bad) >= max_error * np.interp(ends, at, rows) for at, rows, bad in curves]
    if have and np.any(too_many, axis=0).all():
        return None
    total = max(have + 1, fewest_labels(max_error))
    most = max(_MOST_LABELS, 10 * total)
    while total <= most:

        def tallies(counts: Indices, scale: float = total / max(have, 1)) -> list[_Tally]:
            found = [[np.interp(counts, at * scale, each * scale) for each in curve] for at, *curve in curves]
            return [(counts.astype(np.float64), np.rint(found[0][1])), *((rows, bad) for rows, bad in found[1:])]

        if _certified_count(total, tallies, max_error, risk):
            return total - have
        total = math.ceil(total * 1.1)
    return None


def _just_below(ranked: Floats) -> Floats:
    return np.subtract(ranked, 0.5 * 10.0**-_DIGITS)


def _ranked(top: Floats, wrong: Wrong) -> tuple[Floats, Floats]:
    """The probabilities from the highest down [n], and the errors among the first 0 to n rows [n + 1]."""
    order = np.argsort(-top, kind="stable")
    return np.round(top[order], _DIGITS), np.append(0.0, np.cumsum(wrong[order]))


def _certified_count(
    total: int, tallies: Callable[[Indices], list[_Tally]], max_error: float, whole_risk: float
) -> int:
    """How many of the surest rows are certified. A candidate count must pass on each of its ``tallies``."""

    def walk(counts: Indices, risk: float) -> tuple[Indices, bool]:
        """The counts that passed, and whether none failed. One that even no error would let pass is skipped."""
        found = tallies(counts)
        could = np.all([_binomial_tail(rows, 0 * rows, max_error) <= risk for rows, _ in found[1:]], axis=0)
        could = np.broadcast_to(could, counts.shape)
        passes = np.all([_binomial_tail(rows, errors, max_error) <= risk for rows, errors in found], axis=0)[could]
        return counts[could][np.logical_and.accumulate(passes)], bool(passes.all())

    if not total:
        return 0
    early = _steps(_EARLY * total, _LATE * total, max_error, whole_risk / 2)
    late = np.append(_steps(_LATE * total, total, max_error, whole_risk), total)
    passed, unbeaten = walk(early, whole_risk / 2)
    # Each walk has half of the risk. One that arrives at the next start unbeaten hands its half on.
    later, _ = walk(late, whole_risk if unbeaten else whole_risk / 2)
    return int(np.append(passed, later).max(initial=0))


def _binomial_tail(rows: Floats, errors: Floats, rate: float) -> Floats:
    """The chance of at most so many errors at this rate. Neither count has to be whole."""
    tail: Floats = betainc(np.maximum(rows - errors, 1e-300), errors + 1, 1 - rate)
    return tail


def _steps(start: float, stop: float, max_error: float, risk: float) -> Indices:
    """The counts in [start, stop) at which one more error becomes allowed. No count before the first could pass."""
    counts = _counts_allowing(1 << math.ceil(stop * max_error).bit_length(), max_error, risk)  # Rounded up, to reuse.
    within: Indices = counts[(counts >= start) & (counts < stop)]
    return within


@lru_cache(maxsize=256)
def _counts_allowing(errors: int, max_error: float, risk: float) -> Indices:
    """The fewest rows that pass with 0, 1, ... ``errors`` - 1 wrong."""
    counts: Indices = np.ceil(bdtrin(np.arange(errors), risk, max_error)).astype(np.intp)
    return counts
