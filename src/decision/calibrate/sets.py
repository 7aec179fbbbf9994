"""Fitting answer sets by split conformal prediction: the least probability of an option that stays in its set."""

from collections.abc import Iterator, Sequence

import numpy as np

from decision.analysis.outcomes import Outcomes
from decision.calibrate.labelled import LabelledDecisions
from decision.calibrate.samples import Sample
from decision.core.calibration import SetThreshold


def fit_sets(rows: LabelledDecisions, outcomes: Outcomes, coverages: Sequence[float]) -> Iterator[SetThreshold]:
    """For each recurring question. Of n independent labels' probabilities, it is the ⌈(n + 1) coverage⌉-th highest."""
    for number, question in enumerate(rows.recurring if coverages else ()):
        sample = Sample(rows, np.flatnonzero((rows.question == number) & ~outcomes.failed))
        for coverage in coverages:
            least = sample.cut(outcomes.gold_probability, 1 - coverage, _covers)
            yield SetThreshold(
                coverage=coverage, questions=(question.fingerprint,), min_probability=least, labels=sample.independent
            )


def _covers(rows: float, missed: float, rate: float) -> bool:
    """Even if the next row is missed too."""
    return missed + 1 <= rate * (rows + 1) + 1e-9
