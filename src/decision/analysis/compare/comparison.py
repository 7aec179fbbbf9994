"""Comparing two runs: what got better or worse, and which answers changed."""

from dataclasses import dataclass

import numpy as np

from decision.analysis.automation import automated_by
from decision.analysis.compare.cautions import pair_cautions
from decision.analysis.compare.escalation import Escalation, escalation_of
from decision.analysis.compare.paired import accuracy_change_interval, mcnemar
from decision.analysis.compare.pairing import Pairs, pair_runs
from decision.analysis.intervals import Interval, mean_interval, share_interval
from decision.analysis.metrics import Metrics, known_mean, metrics_of
from decision.analysis.outcomes import Outcomes
from decision.analysis.wholes.summary import WholeSummary, compare_wholes
from decision.analysis.wholes.tag_sets import with_whole_sets
from decision.core.provenance import Difference
from decision.core.scores import Floats
from decision.runs.blocks import Mask
from decision.runs.run import Run
from decision.support.errors import InputError
from decision.support.values import Json

CLEAR_MARGIN = 0.2  # Below this lead over the runner-up, rounding alone can change an answer.
PLAIN_THRESHOLD = 0.9  # Stands in for a certified threshold where neither run has a calibration.


@dataclass(frozen=True)
class Agreement:
    n: int
    share: float | None
    interval: Interval | None


@dataclass(frozen=True)
class Change:
    """The run's figure minus the base's, over the same decisions, with its 95% interval."""

    base: float
    run: float
    difference: float
    interval: Interval | None


@dataclass(frozen=True)
class LabelledChanges:
    base: Metrics  # Of the paired decisions.
    run: Metrics
    accuracy: Change
    nll: Change | None  # This and the next are over the decisions that both runs answered.
    brier: Change | None
    right_to_wrong: int
    wrong_to_right: int
    mcnemar_p: float


@dataclass(frozen=True)
class Crossing:
    max_error: float | None  # None for PLAIN_THRESHOLD.
    entered: int  # Automated in the run only.
    left: int  # Automated in the base only.


@dataclass(frozen=True)
class ChangedCase:
    id: str
    question: str
    base_answer: str | None  # None where the decision failed, and then so is its probability.
    base_probability: float | None
    answer: str | None
    probability: float | None
    label: str | None
    state: Json


@dataclass(frozen=True)
class Comparison:
    paired: int
    only_in_base: int
    only_in_run: int
    changed_states: int  # Pairs that share only their id.
    relabelled: int
    reworded: tuple[str, ...]  # Question names.
    differences: tuple[Difference, ...]
    warnings: tuple[str, ...]
    agreement: Agreement
    clear_agreement: Agreement  # Where the base's margin is at least CLEAR_MARGIN.
    agreement_by_type: dict[str, Agreement]
    flips: int  # Changed answers.
    mean_kl: float | None
    max_probability_change: float | None
    crossings: tuple[Crossing, ...]
    labelled: LabelledChanges | None
    escalation: Escalation | None
    changed: tuple[ChangedCase, ...]  # Right to wrong first, then by how sure the base was.
    wholes: tuple[WholeSummary, ...] = ()  # Of the multi, rank and act questions that have labels.


def compare_runs(base: Run, run: Run) -> Comparison:
    """Compare under each run's own temperatures. Only ``labelled`` needs labels."""
    base, run = with_whole_sets(base), with_whole_sets(run)
    pairs, wholes = pair_runs(base, run), compare_wholes(base, run)
    paired = len(pairs.after)
    if not (paired or wholes):
        raise InputError(
            "the runs share no decision. A pair needs the same state or id, question name and option ids. "
            "Evaluate both models on the same data."
        )
    types = np.array([block.question.type for block in pairs.run.blocks])[pairs.after.block]
    moved = pairs.change[~np.isnan(pairs.change)]
    return Comparison(
        paired=paired,
        only_in_base=base.size - paired,
        only_in_run=run.size - paired,
        changed_states=int(pairs.changed_state.sum()),
        relabelled=int(pairs.relabelled.sum()),
        reworded=pairs.reworded,
        warnings=tuple(pair_cautions(base, run, pairs)),
        differences=tuple(base.info.provenance.differences(run.info.provenance)),
        agreement=agreement_of(pairs, np.ones(paired, np.bool_)),
        clear_agreement=agreement_of(pairs, pairs.margin >= CLEAR_MARGIN - 1e-12),
        agreement_by_type={str(kind): agreement_of(pairs, types == kind) for kind in np.unique(types)},
        flips=int((~pairs.same).sum()),
        mean_kl=known_mean(pairs.kl),
        max_probability_change=float(moved.max()) if len(moved) else None,
        crossings=_crossings(pairs),
        labelled=_labelled_changes(pairs) if pairs.after.labelled.any() else None,
        escalation=escalation_of(pairs),
        changed=_changed_cases(pairs),
        wholes=wholes,
    )


def agreement_of(pairs: Pairs, rows: Mask, level: float = 0.95) -> Agreement:
    """Two failures are no agreement, and are left out."""
    rows = rows & ~pairs.both_failed
    same = pairs.same[rows]
    share = float(same.mean()) if len(same) else None
    return Agreement(len(same), share, share_interval(same, pairs.after.group[rows], level))


def accuracy_change(pairs: Pairs, rows: Mask, level: float = 0.95) -> Change:
    """Over ``rows``, which are labelled. A failed decision is wrong."""
    changes = pairs.accuracy_changes[rows]
    interval = Interval(*accuracy_change_interval(changes, pairs.after.group[rows], level))
    before, after = (float(side.correct[rows].mean()) for side in (pairs.before, pairs.after))
    return Change(before, after, float(changes.mean()), interval)


def _labelled_changes(pairs: Pairs) -> LabelledChanges:
    before, after, changes = pairs.before, pairs.after, pairs.accuracy_changes
    both = before.judged & after.judged

    def loss_change(old: Floats, new: Floats) -> Change | None:
        if not both.any():
            return None
        differences = new[both] - old[both]
        interval = mean_interval(differences, after.group[both])
        return Change(float(old[both].mean()), float(new[both].mean()), float(differences.mean()), interval)

    return LabelledChanges(
        base=metrics_of(before),
        run=metrics_of(after),
        accuracy=accuracy_change(pairs, after.labelled),
        nll=loss_change(before.nll, after.nll),
        brier=loss_change(before.brier, after.brier),
        right_to_wrong=int((changes < 0).sum()),
        wrong_to_right=int((changes > 0).sum()),
        mcnemar_p=mcnemar(changes, after.group),
    )


def _crossings(pairs: Pairs) -> tuple[Crossing, ...]:
    """Each run is held to its own thresholds, or to the other's where it has none at that level."""

    def crossing(max_error: float | None, old: Mask, new: Mask) -> Crossing:
        return Crossing(max_error, int((new & ~old).sum()), int((old & ~new).sum()))

    base, run, found = pairs.base, pairs.run, []
    for level in sorted({each.max_error for each in (*base.info.thresholds, *run.info.thresholds)}):
        having = [side.info for side in (base, run) if any(each.max_error == level for each in side.info.thresholds)]
        before = automated_by(having[0].automation(level), base, pairs.before)
        after = automated_by(having[-1].automation(level), run, pairs.after)
        found.append(crossing(level, before, after))
    plain = (side.probability >= PLAIN_THRESHOLD for side in (pairs.before, pairs.after))
    return tuple(found) or (crossing(None, *plain),)


def _changed_cases(pairs: Pairs) -> tuple[ChangedCase, ...]:
    rows = np.flatnonzero(~pairs.same)
    rows = rows[np.lexsort((-np.nan_to_num(pairs.before.probability[rows]), pairs.accuracy_changes[rows] >= 0))]
    before, after = pairs.before.take(rows), pairs.after.take(rows)

    def options(run: Run, chosen: list[int]) -> list[str | None]:
        found = zip(after.block.tolist(), chosen, strict=True)
        return [None if option < 0 else run.blocks[block].question.option_ids[option] for block, option in found]

    def probabilities(side: Outcomes) -> list[float | None]:
        return [None if failed else p for p, failed in zip(side.probability.tolist(), side.failed, strict=True)]

    cases = [pairs.run.cases[case] for case in after.case.tolist()]
    return tuple(
        map(
            ChangedCase,
            [case.id for case in cases],
            [pairs.run.blocks[block].name for block in after.block.tolist()],
            options(pairs.base, before.answer.tolist()),
            probabilities(before),
            options(pairs.run, after.answer.tolist()),
            probabilities(after),
            options(pairs.run, after.gold.tolist()),
            [case.state for case in cases],
        )
    )
