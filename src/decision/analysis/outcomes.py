"""What came of each decision of a run: flat columns, from which every metric and slice is taken."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from decision.core.scores import Floats, Indices, log_probabilities
from decision.runs.blocks import UNLABELLED, Block, DecisionRows, Mask
from decision.runs.run import Run
from decision.runs.set_blocks import SetBlock

NO_ANSWER = -1

_ROWS_AT_A_TIME = 1024  # So that the arrays in between stay in the cache.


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
    """Each block's [rows, options], under the temperatures that were in force. A multi's are [rows, tags]."""
    return [
        block.log_probability(True)
        if isinstance(block, SetBlock)
        else _log_probabilities(block, run.temperatures.of(block.question))
        for block in run.blocks
    ]


def _log_probabilities(block: Block, temperature: float) -> Floats:
    log_p = np.empty((len(block), len(block.question.options)))
    for rows in _windows(len(block)):
        log_p[rows] = log_probabilities(block.scores_of(rows), temperature)
    return log_p


def _windows(rows: int) -> Iterator[slice]:
    return (slice(at, at + _ROWS_AT_A_TIME) for at in range(0, rows, _ROWS_AT_A_TIME))


def outcomes_of(run: Run, log_p: Sequence[Floats] | None = None) -> Outcomes:
    """``log_p`` stands in for ``run_log_probabilities(run)``, to judge other temperatures."""
    blocks, log_p = run.blocks, run_log_probabilities(run) if log_p is None else log_p
    block = np.repeat(np.arange(len(blocks)), np.array([len(each) for each in blocks], np.intp))
    options = np.array([each.shape[1] for each in log_p], np.intp)[block]
    is_score = np.array([each.question.type == "score" for each in blocks], np.bool_)[block]
    case = joined([each.case for each in blocks], np.intp)
    gold = joined([each.gold for each in blocks], np.intp)
    failed = joined([each.failed for each in blocks], np.bool_)

    # All rows end to end, so that a benchmark's thousands of one-off questions cost no more than one that recurs.
    parts = [each.ravel() for each in log_p]
    flat = parts[0] if len(parts) == 1 else joined(parts, np.float64)
    starts = np.cumsum(options) - options
    sums = [_row_sums(flat[starts[rows][0] :][: options[rows].sum()], options[rows]) for rows in _windows(len(options))]
    top, first_top, squares, level = np.concatenate([np.empty((4, 0)), *sums], axis=1)
    answer = first_top.astype(np.intp)
    nll = np.where(gold == UNLABELLED, np.nan, 0.0 - flat[starts + gold.clip(0, options - 1)])
    gold_probability = np.exp(-nll)
    outcomes = Outcomes(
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
        brier=np.maximum(squares - 2 * gold_probability + 1, 0),
        level=np.where(is_score, level, np.nan),
    )
    for each, end in zip(blocks, accumulate(map(len, blocks)), strict=True):
        if isinstance(each, SetBlock):
            _judge_sets(outcomes, slice(end - len(each), end), each)
    return outcomes


def _judge_sets(outcomes: Outcomes, rows: slice, block: SetBlock) -> None:
    """Every set of tags is an option, whose probability is the product of its tags' yes and the others' no."""
    nll = np.where(block.labelled, -block.log_probability(block.true).sum(axis=1), np.nan)
    yes = np.exp(block.log_probability(True))
    outcomes.options[rows] = 2 ** min(yes.shape[1], 60)
    outcomes.answer[rows] = np.where(block.failed, NO_ANSWER, block.answer)
    outcomes.probability[rows] = np.exp(block.log_probability(block.selected).sum(axis=1))
    outcomes.gold_probability[rows], outcomes.nll[rows] = np.exp(-nll), nll
    outcomes.brier[rows] = np.maximum((yes**2 + (1 - yes) ** 2).prod(axis=1) - 2 * np.exp(-nll) + 1, 0)


def _row_sums(log_p: Floats, options: Indices) -> Floats:
    """[4, rows], for rows laid end to end: the top probability, the first option that has it, Σp² and Σ k·p_k."""
    starts = np.cumsum(options) - options
    p, option = np.exp(log_p), np.arange(len(log_p)) - np.repeat(starts, options)
    top = np.maximum.reduceat(p, starts)
    first_top = np.minimum.reduceat(np.where(p == np.repeat(top, options), option, len(log_p)), starts)
    return np.array([top, first_top, np.add.reduceat(p * p, starts), np.add.reduceat(p * option, starts)])


def joined(arrays: Sequence[NDArray[Any]], dtype: DTypeLike) -> NDArray[Any]:
    """``np.concatenate`` that also takes no arrays at all."""
    return np.concatenate([np.empty(0, dtype), *arrays])
