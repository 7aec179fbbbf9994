"""What came of each decision of a run: flat columns, from which every metric and slice is taken."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from decision.core.scores import Floats, Indices, log_probabilities
from decision.runs.blocks import UNLABELLED, DecisionRows, Mask
from decision.runs.run import Run

NO_ANSWER = -1


@dataclass(frozen=True, eq=False)
class Outcomes(DecisionRows):
    """A row a decision, block after block. A figure is NaN where it needs an answer or a label that the row lacks."""

    block: Indices  # Into ``Run.blocks``.
    case: Indices  # Into ``Run.cases``.
    group: Indices
    options: Indices  # How many the question has.
    failed: Mask
    gold: Indices  # UNLABELLED where there is none.
    answer: Indices  # The most probable option, the first on a tie; NO_ANSWER where the decision failed.
    probability: Floats  # Of the answer.
    gold_probability: Floats
    nll: Floats
    brier: Floats
    level: Floats  # A score's expected level; NaN for the other types.

    @property
    def correct(self) -> Mask:
        return self.labelled & np.equal(self.answer, self.gold)

    def take(self, rows: Mask | Indices) -> "Outcomes":
        return Outcomes(*(getattr(self, column.name)[rows] for column in fields(self)))


def run_log_probabilities(run: Run) -> list[Floats]:
    """Each block's [rows, options], under the temperatures that were in force."""
    return [log_probabilities(block.scores, run.temperatures.of(block.question)) for block in run.blocks]


def outcomes_of(run: Run, log_p: Sequence[Floats] | None = None) -> Outcomes:
    """``log_p`` stands in for ``run_log_probabilities(run)``, to judge other temperatures."""
    blocks = run.blocks
    block = np.repeat(np.arange(len(blocks)), np.array([len(each) for each in blocks], np.intp))
    options = np.array([len(each.question.options) for each in blocks], np.intp)[block]
    is_score = np.array([each.question.type == "score" for each in blocks], np.bool_)[block]
    case = joined([each.case for each in blocks], np.intp)
    gold = joined([each.gold for each in blocks], np.intp)
    failed = joined([each.failed for each in blocks], np.bool_)

    # All rows end to end, so that a benchmark's thousands of one-off questions cost no more than one that recurs.
    flat = joined([each.ravel() for each in (run_log_probabilities(run) if log_p is None else log_p)], np.float64)
    starts = np.cumsum(options) - options
    p, option = np.exp(flat), np.arange(len(flat)) - np.repeat(starts, options)
    top = np.maximum.reduceat(p, starts)
    answer = np.minimum.reduceat(np.where(p == np.repeat(top, options), option, len(flat)), starts)
    nll = np.where(gold == UNLABELLED, np.nan, 0.0 - flat[starts + np.maximum(gold, 0)])
    gold_probability = np.exp(-nll)
    return Outcomes(
        block=block,
        case=case,
        group=run.groups[case],
        options=options,
        failed=failed,
        gold=gold,
        answer=np.where(failed, NO_ANSWER, answer),
        probability=top,
        gold_probability=gold_probability,
        nll=nll,
        brier=np.maximum(np.add.reduceat(p * p, starts) - 2 * gold_probability + 1, 0),
        level=np.where(is_score, np.add.reduceat(p * option, starts), np.nan),
    )


def joined(arrays: Sequence[NDArray[Any]], dtype: DTypeLike) -> NDArray[Any]:
    """``np.concatenate`` that also takes no arrays at all."""
    return np.concatenate([np.empty(0, dtype), *arrays])
