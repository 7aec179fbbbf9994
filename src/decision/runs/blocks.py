"""A run's decisions, one at a time and as arrays."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from decision.core.questions import Question
from decision.core.scores import Floats, Indices, Round, Scores
from decision.datasets.cases import Gold

Mask: TypeAlias = NDArray[np.bool_]

UNLABELLED = -1
_NO_GOLD = Gold(UNLABELLED)


@dataclass(frozen=True, slots=True)
class Decision:
    """One question about one case."""

    case: int  # An index into the run's cases.
    name: str
    question: Question
    result: Scores | str  # Raw scores, or why there are none.
    gold: Gold | None = None
    unfamiliar: bool = False  # Far from the rows that a head was trained on.
    escalated: bool = False  # A cascade's second model answered.


class DecisionRows:
    """Columns with a row for each decision."""

    __slots__ = ()

    case: Indices
    gold: Indices
    failed: Mask

    def __len__(self) -> int:
        return len(self.case)

    @property
    def labelled(self) -> Mask:
        return np.not_equal(self.gold, UNLABELLED)

    @property
    def judged(self) -> Mask:
        """Rows with both an answer and a label."""
        return self.labelled & ~self.failed


@dataclass(frozen=True, slots=True, eq=False)
class Block(DecisionRows):
    """The decisions of one question, a row each. The same wording under two names gives two blocks."""

    name: str
    question: Question
    scores: Scores  # Stacked. A failed row's logits are NaN.
    case: Indices  # [rows], into ``Run.cases`` and ``Run.groups``
    gold: Indices  # [rows], UNLABELLED where there is none
    soft: Floats | None  # [rows, options], NaN in a row without a soft label; None when no row has one
    gold_score: Floats  # [rows], the expected level that the data set states, else NaN
    failed: Mask  # [rows]
    errors: tuple[str | None, ...]  # [rows]
    unfamiliar: Mask  # [rows]
    escalated: Mask  # [rows]

    @classmethod
    def of(
        cls,
        name: str,
        question: Question,
        scores: Scores,
        cases: Sequence[int],
        golds: Sequence[Gold | None],
        results: Sequence[object],
    ) -> "Block":
        """From stacked ``scores`` and a list for each other column. A result that is text says why its row failed."""
        errors = tuple(each if isinstance(each, str) else None for each in results)
        labels = [gold or _NO_GOLD for gold in golds]
        soft = None
        if any(gold.distribution for gold in labels):
            unknown = (np.nan,) * len(question.options)
            soft = np.array([gold.distribution or unknown for gold in labels], np.float64)
        return cls(
            name,
            question,
            scores,
            np.array(cases, np.intp),
            np.array([gold.option for gold in labels], np.intp),
            soft,
            np.array([np.nan if gold.score is None else gold.score for gold in labels], np.float64),
            np.array([error is not None for error in errors]),
            errors,
            unfamiliar=np.zeros(len(cases), np.bool_),
            escalated=np.zeros(len(cases), np.bool_),
        )

    def take(self, rows: Mask | Indices) -> "Block":
        return Block(
            self.name,
            self.question,
            _score_rows(self.scores, rows),
            self.case[rows],
            self.gold[rows],
            None if self.soft is None else self.soft[rows],
            self.gold_score[rows],
            self.failed[rows],
            tuple(self.errors[row] for row in np.arange(len(self))[rows].tolist()),
            self.unfamiliar[rows],
            self.escalated[rows],
        )

    def scores_of(self, rows: int | slice) -> Scores:
        return _score_rows(self.scores, rows)

    def decisions(self) -> Iterator[Decision]:
        columns = (each.tolist() for each in (self.case, self.gold, self.gold_score, self.unfamiliar, self.escalated))
        for row, (error, case, option, score, *marks) in enumerate(zip(self.errors, *columns, strict=True)):
            result = _score_rows(self.scores, row) if error is None else error
            yield Decision(case, self.name, self.question, result, self._gold(row, option, score), *marks)

    def _gold(self, row: int, option: int, score: float) -> Gold | None:
        if option == UNLABELLED:
            return None
        soft = None if self.soft is None or math.isnan(self.soft[row, 0]) else tuple(self.soft[row].tolist())
        return Gold(option, soft, None if math.isnan(score) else score)


def _score_rows(scores: Scores, rows: Mask | Indices | int | slice) -> Scores:
    rounds = scores.rounds and tuple(Round(each.logits[rows], each.sizes, each.kept[rows]) for each in scores.rounds)
    return Scores(scores.logits[rows], rounds, scores.residual, isolated=scores.isolated)


def make_blocks(decisions: Iterable[Decision]) -> tuple[Block, ...]:
    """One block a question, in order of first appearance."""
    by_question: dict[tuple[str, str], list[Decision]] = {}
    for decision in decisions:
        by_question.setdefault((decision.name, decision.question.fingerprint), []).append(decision)
    return tuple(_block(rows) for same in by_question.values() for rows in _by_layout(same))


def _by_layout(decisions: list[Decision]) -> list[list[Decision]]:
    """Nearly always one list: a scorer would have to read the same wide choice in two ways to make it more."""
    layouts = [each.result.layout if isinstance(each.result, Scores) else None for each in decisions]
    first = next(filter(None, layouts), None)
    lists: dict[object, list[Decision]] = {}
    for layout, decision in zip(layouts, decisions, strict=True):
        lists.setdefault(layout or first, []).append(decision)
    return list(lists.values())


def _block(decisions: Sequence[Decision]) -> Block:
    results, blank = [each.result for each in decisions], _blank_scores(decisions)
    scores = Scores.stack([each if isinstance(each, Scores) else blank for each in results])
    cases, golds = [each.case for each in decisions], [each.gold for each in decisions]
    block = Block.of(decisions[0].name, decisions[0].question, scores, cases, golds, results)
    block.unfamiliar[:] = [each.unfamiliar for each in decisions]
    block.escalated[:] = [each.escalated for each in decisions]
    return block


def _blank_scores(decisions: Sequence[Decision]) -> Scores:
    """What stands in a failed row: NaN, so that no figure can include it unnoticed."""
    for decision in decisions:
        if isinstance(like := decision.result, Scores):
            rounds = tuple(Round(each.logits * np.nan, each.sizes, each.kept) for each in like.rounds)
            return replace(like, logits=like.logits * np.nan, rounds=rounds)
    return Scores(np.full(len(decisions[0].question.options), np.nan))
