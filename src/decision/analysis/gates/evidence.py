"""A rule's measured value, with any reason why it is too weak to pass."""

from dataclasses import dataclass

from decision.analysis.intervals import Interval

ROUNDING = 1e-12  # 0.95 - 0.9 is a little under 0.05, and a value at its limit passes.

_MOST_FLAWED = 0.1


@dataclass(frozen=True)
class Measure:
    value: float | None  # None where there was nothing to measure, which ``doubt`` explains.
    interval: Interval | None = None
    n: int | None = None
    doubt: str | None = None  # Why a value within its limit still cannot pass.


def too_many(flawed: int, total: int) -> bool:
    """Whether so many decisions failed or changed that the others no longer stand for them all."""
    return flawed > _MOST_FLAWED * total
