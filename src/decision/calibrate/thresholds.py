"""Certifying a threshold: fixed-sequence testing (Learn-then-Test) from two starts, on the step grid.

The candidates are chosen without labels and walked from strict to loose. One passes when so few of the rows that it
accepts are wrong that an error rate above the target is ruled out; a walk ends at its first failure.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, bdtrin

from decision.core.scores import Floats, Indices

RISK = 0.05  # The chance that a certificate is wrong.

# Shares of the rows. The early start serves a model that is reliable only at its very top. The late one has more
# rows behind its first test, so an unlucky error near the top does not end the walk.
_EARLY, _LATE = 0.15, 0.40
_DIGITS = 10  # Probabilities that differ only by rounding are ties.
_MOST_LABELS = 100_000  # Beyond this, more labels are no remedy.


def certify(top: Floats, wrong: NDArray[np.bool_], max_error: float) -> float | None:
    """The lowest top probability at which the error rate is certified, if any. The rows [n] must be independent."""
    ranked, errors = _ranked(top, wrong)

    def accept(counts: Indices) -> tuple[Indices, Indices]:
        with_ties = np.searchsorted(-ranked, -ranked[counts - 1], side="right")
        return with_ties, errors[with_ties]

    count = _certified_count(len(top), accept, max_error)
    return round(float(ranked[count - 1]) - 0.5 * 10**-_DIGITS, _DIGITS + 1) if count else None


def fewest_labels(max_error: float) -> int:
    """How many rows a certificate takes if none of them is wrong."""
    return math.ceil(math.log(RISK) / math.log1p(-max_error))


def more_labels(top: Floats, wrong: NDArray[np.bool_], max_error: float) -> int | None:
    """About how many more rows like these a certificate takes, or None if even the surest are wrong too often."""
    ranked, errors = _ranked(top, wrong)
    have = len(top)
    ends = np.unique(np.append(np.searchsorted(-ranked, -ranked, side="right"), 0))  # Of each run of ties.
    if have and (errors[ends] >= max_error * ends).all():
        return None
    total = max(have + 1, fewest_labels(max_error))
    most = max(_MOST_LABELS, 10 * total)
    while total <= most:

        def accept(counts: Indices, scale: float = total / max(have, 1)) -> tuple[Indices, Indices]:
            return counts, np.rint(np.interp(counts, ends * scale, errors[ends] * scale)).astype(np.intp)

        if _certified_count(total, accept, max_error):
            return total - have
        total = math.ceil(total * 1.1)
    return None


def _ranked(top: Floats, wrong: NDArray[np.bool_]) -> tuple[Floats, Indices]:
    """The probabilities from the highest down [n], and the errors among the first 0 to n rows [n + 1]."""
    order = np.argsort(-top, kind="stable")
    return np.round(top[order], _DIGITS), np.append(0, np.cumsum(wrong[order]))


def _certified_count(total: int, accept: Callable[[Indices], tuple[Indices, Indices]], max_error: float) -> int:
    """How many of the surest rows are certified. ``accept`` gives the rows and the errors at each candidate count."""

    def walk(counts: Indices, risk: float) -> Indices:
        accepted, errors = accept(counts)
        passed: Indices = counts[np.logical_and.accumulate(bdtr(errors, accepted, max_error) <= risk)]
        return passed

    if not total:
        return 0
    early = _steps(_EARLY * total, _LATE * total, max_error, RISK / 2)
    late = np.append(_steps(_LATE * total, total, max_error, RISK), total)
    passed = walk(early, RISK / 2)
    # Each walk has half of the risk. One that arrives at the next start unbeaten hands its half on.
    later = walk(late, RISK if len(passed) == len(early) else RISK / 2)
    return int(np.append(passed, later).max(initial=0))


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
