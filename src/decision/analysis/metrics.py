"""The metrics that mean the same for all data: hard gold, ties to the first option, 10 bins."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from decision.analysis.outcomes import Outcomes
from decision.core.scores import Floats, Indices
from decision.runs.blocks import Mask
from decision.runs.run import Run

BINS = 10
_RISK_POINTS = 100


@dataclass(frozen=True)
class Metrics:
    """A failed decision counts as wrong, and is left out of all but accuracy. None where undefined."""

    n: int  # Labelled decisions, the failed ones included.
    correct: int
    failed: int
    accuracy: float | None
    nll: float | None
    brier: float | None
    ece: float | None
    score_mae: float | None  # Between a score's expected level and its label.
    score_within_one: float | None  # The share of scores whose most probable level is at most one from the label.
    score_kappa: float | None  # Cohen's, with quadratic weights. 1 is perfect, and 0 is chance.


@dataclass(frozen=True)
class ReliabilityBin:
    low: float
    high: float
    count: int
    probability: float  # The answers' mean probability.
    accuracy: float


@dataclass(frozen=True)
class NoiseFloor:
    """The ECE that a perfectly calibrated model would show with the same probabilities."""

    mean: float
    p95: float


@dataclass(frozen=True)
class RiskPoint:
    min_probability: float
    coverage: float  # The share of labelled decisions, failed ones included, at or above that probability.
    error: float  # Among those.


def metrics_of(outcomes: Outcomes) -> Metrics:
    labelled, judged, correct = outcomes.labelled, outcomes.judged, outcomes.correct
    n, right = int(labelled.sum()), int(correct.sum())
    scores = outcomes.take(judged & ~np.isnan(outcomes.level))
    return Metrics(
        n=n,
        correct=right,
        failed=int((labelled & outcomes.failed).sum()),
        accuracy=right / n if n else None,
        nll=known_mean(outcomes.nll),
        brier=known_mean(outcomes.brier),
        ece=ece(outcomes.probability[judged], correct[judged]),
        score_mae=known_mean(np.abs(outcomes.level - outcomes.gold)[judged]),
        score_within_one=float(within_one(scores).mean()) if len(scores) else None,
        score_kappa=weighted_kappa(scores),
    )


def within_one(scores: Outcomes) -> Mask:
    near: Mask = np.abs(scores.answer - scores.gold) <= 1
    return near


def weighted_kappa(scores: Outcomes) -> float | None:
    """Chance is worked out for each question by itself, so one that is asked once is left out."""
    _, question, rows = np.unique(scores.block, return_inverse=True, return_counts=True)
    answer, gold = scores.answer, scores.gold
    # The squared distances, had each question's answers been dealt to its labels at random.
    by_chance = (
        np.bincount(question, answer**2 + gold**2)
        - 2 * np.bincount(question, answer) * np.bincount(question, gold) / rows
    )
    expected, observed = by_chance[rows > 1].sum(), np.bincount(question, (answer - gold) ** 2)[rows > 1].sum()
    return float(1 - observed / expected) if expected > 1e-9 else None


def known_mean(values: Floats) -> float | None:
    """The mean of the values that are not NaN."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None


def bin_of(probability: Floats) -> Indices:
    # Rounded, because 0.7 comes back from its logarithm as 0.69999…. A probability of 1 is in the last bin.
    return np.minimum(np.round(probability * BINS, 9).astype(np.intp), BINS - 1)


def ece(probability: Floats, correct: Mask) -> float | None:
    """Expected calibration error of the answers' probabilities, weighted by count."""
    if not len(probability):
        return None
    return float(np.abs(np.bincount(bin_of(probability), correct - probability)).sum() / len(probability))


def ece_noise_floor(run: Run, judged: Outcomes) -> NoiseFloor | None:
    """Simulated, by drawing each answer right with its own probability. Rows that move as one share a draw."""
    if not len(judged):
        return None
    draw, probability = _draws(run, judged), judged.probability
    index, random, draws = bin_of(probability), np.random.default_rng(0), int(draw.max()) + 1
    trials = min(1000, max(100, 2_000_000 // len(probability)))
    gaps = [np.bincount(index, (random.random(draws)[draw] < probability) - probability) for _ in range(trials)]
    simulated = np.abs(gaps).sum(axis=1) / len(index)
    return NoiseFloor(float(simulated.mean()), float(np.quantile(simulated, 0.95)))


def _draws(run: Run, judged: Outcomes) -> Indices:
    """[rows]: a number for each question and group. Where its labels differ, only a group's copies move as one."""
    if run.groups.max() + 1 == len(run.cases):  # Each case is a group of its own.
        return np.arange(len(judged))
    names = _numbered([block.name for block in run.blocks])[judged.block]
    _, first, key = np.unique(names * len(run.cases) + judged.group, return_index=True, return_inverse=True)
    labels_differ = np.bincount(key, judged.gold != judged.gold[first][key]) > 0
    copies = _numbered([case.likeness or case.state_hash for case in run.cases])[judged.case]
    return _numbered((key * len(run.cases) + copies * labels_differ[key]).tolist())


def _numbered(values: Sequence[Hashable]) -> Indices:
    """Equal values share a number, given in order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.intp)


def reliability(probability: Floats, correct: Mask) -> tuple[ReliabilityBin, ...]:
    """The bins that are not empty."""
    index = bin_of(probability)
    sums = zip(np.bincount(index).tolist(), np.bincount(index, probability), np.bincount(index, correct), strict=True)
    return tuple(
        ReliabilityBin(at / BINS, (at + 1) / BINS, count, float(claimed / count), float(right / count))
        for at, (count, claimed, right) in enumerate(sums)
        if count
    )


def risk_coverage(outcomes: Outcomes) -> tuple[RiskPoint, ...]:
    """The error among the most confident answers, from few to all, at up to 100 thresholds. Ties stay whole."""
    judged = outcomes.take(outcomes.judged)
    if not len(judged):
        return ()
    order = np.argsort(-judged.probability, kind="stable")
    probability, wrong = judged.probability[order], np.cumsum(~judged.correct[order])
    ends = np.flatnonzero(np.append(np.diff(probability) < -1e-12, True))
    if len(ends) > _RISK_POINTS:
        ends = np.unique(ends[np.searchsorted(ends, np.linspace(0, ends[-1], _RISK_POINTS + 1)[1:])])
    n = int(outcomes.labelled.sum())
    return tuple(
        RiskPoint(float(probability[end]), (end + 1) / n, int(wrong[end]) / (end + 1)) for end in ends.tolist()
    )
