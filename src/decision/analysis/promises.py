"""How a calibration's promises about options, and its answer sets, fare on a run's labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from decision.analysis.automation import automated_by
from decision.analysis.intervals import Interval, share_interval
from decision.analysis.outcomes import Outcomes
from decision.core.answer_sets import in_set
from decision.core.calibration import Guarantees, OptionThreshold, SetThreshold
from decision.core.scores import Floats
from decision.runs.run import Run


@dataclass(frozen=True)
class OptionFigures:
    """Under the option thresholds alone, with no error level."""

    threshold: OptionThreshold
    n: int  # The option's automated answers for a precision, and its labels for a recall.
    observed: float | None  # The share of those that are right, or that are not automated as another option.
    interval: Interval | None
    automated: float | None  # Of the answers with this option for a precision, and of all answers for a recall.


@dataclass(frozen=True)
class SetsOfLabel:
    option: str
    labels: int
    covered: float
    mean_size: float


@dataclass(frozen=True)
class SetFigures:
    name: str
    coverage: float
    least_coverage: float  # What this one calibration's may be by chance, since the promise is about their average.
    min_probability: float | None
    labels: int
    covered: float  # The share of the sets that hold the label.
    interval: Interval | None
    mean_size: float
    by_option: tuple[SetsOfLabel, ...]


def option_figures(
    run: Run, outcomes: Outcomes, log_p: Sequence[Floats], guarantees: Guarantees
) -> Iterator[OptionFigures]:
    if not guarantees.option_thresholds:
        return
    automated = automated_by(guarantees.automation(None), run, outcomes, log_p)
    for each in guarantees.option_thresholds:
        if not (blocks := blocks_of(run, each.questions)):
            continue
        option = run.blocks[blocks[0]].question.option_ids.index(each.option)
        rows = outcomes.judged & np.isin(outcomes.block, blocks)
        if each.min_precision:
            rows &= outcomes.answer == option
            counted, kept = rows & automated, outcomes.correct
        else:
            counted, kept = rows & (outcomes.gold == option), outcomes.correct | ~automated
        yield OptionFigures(
            each,
            int(counted.sum()),
            float(kept[counted].mean()) if counted.any() else None,
            share_interval(kept[counted], outcomes.group[counted]),
            float(automated[rows].mean()) if rows.any() else None,
        )


def set_figures(run: Run, log_p: Sequence[Floats], guarantees: Guarantees) -> Iterator[SetFigures]:
    for each in guarantees.answer_sets:
        blocks = {at: run.blocks[at] for at in blocks_of(run, each.questions) if run.blocks[at].judged.any()}
        if not blocks:
            continue
        first = next(iter(blocks.values()))
        gold = np.concatenate([block.gold[block.judged] for block in blocks.values()])
        groups = run.groups[np.concatenate([block.case[block.judged] for block in blocks.values()])]
        p = np.exp(np.concatenate([log_p[at][block.judged] for at, block in blocks.items()]))
        members = in_set(first.question, p, each.min_probability)
        covered, sizes = members[np.arange(len(gold)), gold], members.sum(axis=1)
        by_option = tuple(
            SetsOfLabel(option, int(rows.sum()), float(covered[rows].mean()), float(sizes[rows].mean()))
            for at, option in enumerate(first.question.option_ids)
            if (rows := gold == at).any()
        )
        yield SetFigures(
            first.name,
            each.coverage,
            _least_coverage(each),
            each.min_probability,
            len(gold),
            float(covered.mean()),
            share_interval(covered, groups),
            float(sizes.mean()),
            by_option,
        )


def _least_coverage(sets: SetThreshold) -> float:
    """With 95% confidence. The coverage that the k-th highest of n probabilities gives is Beta(k, n + 1 - k)."""
    size = sets.labels + 1
    return float(betaincinv(size * sets.coverage, size * (1 - sets.coverage), 0.05)) if sets.labels else sets.coverage


def blocks_of(run: Run, fingerprints: Sequence[str]) -> list[int]:
    return [at for at, block in enumerate(run.blocks) if block.question.fingerprint in fingerprints]
