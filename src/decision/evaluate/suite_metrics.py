"""Soft-label metrics, and each benchmark's figures: JevBench's as its scorer defines them, and Typed Decisions'."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeAlias

import numpy as np

from decision.analysis.metrics import ece, known_mean, metrics_of
from decision.analysis.outcomes import NO_ANSWER, Outcomes, joined, outcomes_of
from decision.analysis.slices import slice_rows
from decision.core.scores import Floats, Indices
from decision.datasets.shapes import JEVBENCH, TYPED_DECISIONS
from decision.runs.run import Run

_JEVBENCH_SUM_TOLERANCE = 1e-3
_KL_FLOOR = 1e-9


@dataclass(frozen=True)
class SoftMetrics:
    """Against soft labels, over the answered decisions that have one."""

    n: int
    kl: float
    tv: float
    brier: float


@dataclass(frozen=True)
class ParaphraseConsistency:
    pairs: int
    both_valid: int
    agree: int
    agreement: float | None  # Among the pairs with two answers.


@dataclass(frozen=True)
class JevBenchMetrics:
    n: int
    n_correct: int
    accuracy: float | None
    macro_accuracy: float | None
    brier_mean: float | None
    ece: float | None
    ordinal_mae: float | None
    paraphrase_consistency: ParaphraseConsistency


@dataclass(frozen=True)
class TypedDecisionsMetrics:
    n: int
    accuracy: float | None
    kl: float | None
    brier: float | None
    tv: float | None
    ece: float | None
    score_mae: float | None


SuiteMetrics: TypeAlias = JevBenchMetrics | TypedDecisionsMetrics


def soft_metrics(run: Run, log_p: Sequence[Floats]) -> SoftMetrics | None:
    rows, sums = 0, np.zeros(3)
    for block, its_log_p in zip(run.blocks, log_p, strict=True):
        if block.soft is not None:
            known = ~block.failed & ~np.isnan(block.soft[:, 0])
            gold, p = block.soft[known], np.exp(its_log_p[known])
            kl = gold * np.log(np.where(gold > 0, gold, 1) / np.maximum(p, _KL_FLOOR))
            sums += kl.sum(), np.abs(p - gold).sum() / 2, ((p - gold) ** 2).sum()
            rows += len(gold)
    return SoftMetrics(rows, *(sums / rows).tolist()) if rows else None


def suite_metrics(run: Run, outcomes: Outcomes, log_p: Sequence[Floats]) -> SuiteMetrics | None:
    if run.info.data.suite == JEVBENCH:
        return _jevbench(run, log_p if run.info.provenance.verified else _as_given(run, log_p))
    return _typed_decisions(run, outcomes, log_p) if run.info.data.suite == TYPED_DECISIONS else None


def _as_given(run: Run, log_p: Sequence[Floats]) -> list[Floats]:
    """JevBench leaves probabilities alone when they nearly sum to 1. An imported run's scores are their logarithms."""
    result = []
    for block, normalised in zip(run.blocks, log_p, strict=True):
        untouched = not block.scores.rounds and run.temperatures.of(block.question) == 1
        given = block.scores.logits if untouched else normalised
        near = np.abs(given[:, :1] - normalised[:, :1]) <= _JEVBENCH_SUM_TOLERANCE  # [rows, 1], by the log of the sum
        result.append(given if near.all() else np.where(near, given, normalised))
    return result


def _jevbench(run: Run, log_p: Sequence[Floats]) -> JevBenchMetrics:
    outcomes = outcomes_of(run, log_p)
    answer = np.where(outcomes.failed, NO_ANSWER, _alphabetical_answers(run, log_p))
    labelled, judged, common = outcomes.labelled, outcomes.judged, metrics_of(outcomes)
    correct = labelled & (answer == outcomes.gold)
    has_families = any("family" in case.slices for case in run.cases)
    families = slice_rows(run, outcomes, "family" if has_families else "question").values()
    by_family = [correct[rows].sum() / labelled[rows].sum() for rows in families if labelled[rows].any()]
    return JevBenchMetrics(
        n=common.n,
        n_correct=int(correct.sum()),
        accuracy=int(correct.sum()) / common.n if common.n else None,
        macro_accuracy=fmean(by_family) if by_family else None,
        brier_mean=common.brier,
        ece=ece(outcomes.probability[judged], correct[judged]),
        ordinal_mae=common.score_mae,
        paraphrase_consistency=_paraphrases(run, outcomes, answer),
    )


def _alphabetical_answers(run: Run, log_p: Sequence[Floats]) -> Indices:
    """JevBench gives a tie to the option whose id sorts first."""
    answers = []
    for block, its_log_p in zip(run.blocks, log_p, strict=True):
        ids = block.question.option_ids
        order = np.array(sorted(range(len(ids)), key=ids.__getitem__))
        is_top = its_log_p == its_log_p.max(axis=1, keepdims=True)
        answers.append(order[is_top[:, order].argmax(axis=1)])
    return joined(answers, np.intp)


def _paraphrases(run: Run, outcomes: Outcomes, answer: Indices) -> ParaphraseConsistency:
    groups: dict[str, list[str | None]] = {}
    for block, case, option in zip(outcomes.block.tolist(), outcomes.case.tolist(), answer.tolist(), strict=True):
        if group := run.cases[case].group:
            chosen = None if option == NO_ANSWER else run.blocks[block].question.option_ids[option]
            groups.setdefault(group, []).append(chosen)
    verdicts = Counter(None if None in pair else pair[0] == pair[1] for pair in groups.values() if len(pair) == 2)
    valid = verdicts[True] + verdicts[False]
    return ParaphraseConsistency(verdicts.total(), valid, verdicts[True], verdicts[True] / valid if valid else None)


def _typed_decisions(run: Run, outcomes: Outcomes, log_p: Sequence[Floats]) -> TypedDecisionsMetrics:
    """Accuracy is against ``gold.label``. The data set publishes no formulas, so the others are the usual ones."""
    common, soft = metrics_of(outcomes), soft_metrics(run, log_p)
    stated = joined([block.gold_score for block in run.blocks], np.float64)
    return TypedDecisionsMetrics(
        n=common.n,
        accuracy=common.accuracy,
        kl=soft.kl if soft else None,
        brier=soft.brier if soft else None,
        tv=soft.tv if soft else None,
        ece=common.ece,
        score_mae=known_mean(np.abs(outcomes.level - stated)),
    )
