"""How a question's rows change from the first to the last, for the report. Only the test of all of them can alarm."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from decision.analysis.drift import doubts
from decision.core.profile import Profile
from decision.monitor.rows import Row, profiles_of

DOUBTFUL = 0.2  # A row is doubtful if it is unfamiliar, or less sure than this share of the reference.

_MOST_PERIODS, _FEWEST_ROWS = 16, 60


@dataclass(frozen=True)
class Period:
    first: int  # This and the next are row numbers, from 1.
    last: int
    start: datetime | None
    end: datetime | None
    profile: Profile
    doubtful: float
    automated: float  # Of the rows as they occur, copies included.


def doubtful_share(profile: Profile, reference: Profile) -> float:
    least = max(float(np.quantile(doubts(reference), DOUBTFUL, method="higher")), 0.0)
    return float(np.mean(doubts(profile) < least))


def periods_of(rows: Sequence[Row], question: str, reference: Profile) -> tuple[Period, ...]:
    """Each has as many rows, so that all are equally precise. ``question`` is an unordered fingerprint."""
    asking = [at for at, row in enumerate(rows) if question in row.replies]
    periods = []
    for part in np.array_split(asking, min(max(len(asking) // _FEWEST_ROWS, 1), _MOST_PERIODS)):
        own = [rows[at] for at in part.tolist()]
        profile = profiles_of(own, {question: reference})[question]
        automated = float(np.mean([row.replies[question].automated for row in own]))
        span = int(part[0]) + 1, int(part[-1]) + 1, own[0].time, own[-1].time
        periods.append(Period(*span, profile, doubtful_share(profile, reference), automated))
    return tuple(periods)
