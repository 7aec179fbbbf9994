"""What a cascade from one run's model to another's would have scored, at each threshold."""

from dataclasses import dataclass

import numpy as np

from decision.analysis.compare.pairing import Pairs
from decision.analysis.outcomes import joined
from decision.runs.set_blocks import SetBlock

ACCURACY_TO_SPARE = 0.01

# Fixed, so that the suggestion is a figure to type and follows these rows' noise less closely.
_THRESHOLDS = (*(step / 100 for step in range(1, 100)), 0.995, 0.999, 0.9999)


@dataclass(frozen=True)
class EscalationPoint:
    below: float  # As --cascade-below takes it.
    escalated: float  # The share of decisions that go on to the second model.
    accuracy: float


@dataclass(frozen=True)
class Escalation:
    curve: tuple[EscalationPoint, ...]  # The lowest threshold for each share.
    suggested: EscalationPoint | None  # The first within ACCURACY_TO_SPARE of the second model alone.


def escalation_of(pairs: Pairs) -> Escalation | None:
    """Over the labelled decisions, with the base's model first. None where the other has too little to add."""
    rows = pairs.after.labelled
    if not rows.any() or pairs.base.info.provenance.cascade or pairs.run.info.provenance.cascade:
        return None
    if any(isinstance(block, SetBlock) for block in pairs.run.blocks):  # A cascade passes on tags, and not sets.
        return None
    first, second = pairs.before.correct[rows], pairs.after.correct[rows]
    goal = second.mean() - ACCURACY_TO_SPARE - 1e-12
    if first.mean() >= goal:
        return None
    always = pairs.before.failed | joined([block.unfamiliar for block in pairs.base.blocks], np.bool_)
    probability = np.where(always, 0.0, pairs.before.probability)[rows]
    points: dict[float, EscalationPoint] = {}
    for below in _THRESHOLDS:
        escalated = probability < below
        point = EscalationPoint(below, float(escalated.mean()), float(np.where(escalated, second, first).mean()))
        points.setdefault(point.escalated, point)
    suggested = next((point for point in points.values() if point.accuracy >= goal and point.escalated < 1), None)
    return Escalation(tuple(points.values()), suggested)
