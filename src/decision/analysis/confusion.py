"""What each recurring question was answered with, against its labels and against guessing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from decision.analysis.intervals import Interval, share_interval
from decision.analysis.outcomes import Outcomes
from decision.core.scores import Indices
from decision.runs.run import Run

_RECURRING = 10


@dataclass(frozen=True)
class Baselines:
    """The accuracy that needs no model."""

    chance: float
    majority: float  # Each recurring question's most common label; chance for the other questions.

    @property
    def best(self) -> float:
        return max(self.chance, self.majority)


@dataclass(frozen=True)
class OptionCounts:
    option: str
    labelled: int  # Failed decisions included.
    chosen: int  # Unlabelled decisions included.
    precision: float | None
    recall: float | None
    f1: float | None  # None when the option is neither a label nor a labelled decision's answer.

    @classmethod
    def of(cls, option: str, labelled: int, chosen: int, judged: int, right: int) -> "OptionCounts":
        """``judged`` are the labelled decisions that chose it."""
        return cls(
            option,
            labelled,
            chosen,
            precision=right / judged if judged else None,
            recall=right / labelled if labelled else None,
            f1=2 * right / (labelled + judged) if labelled + judged else None,
        )


@dataclass(frozen=True)
class Confusion:
    label: str
    answer: str
    count: int


def recurring_rows(run: Run) -> dict[int, Indices]:
    """By block, the rows in ``outcomes_of(run)`` of each question that is not one of a benchmark's one-offs.

    A question asked once is always right about its own most common label, so per-option figures say nothing of it.
    """
    wordings = Counter(block.name for block in run.blocks)
    ends = np.cumsum([len(block) for block in run.blocks])
    return {
        index: np.arange(end - len(block), end)
        for index, (block, end) in enumerate(zip(run.blocks, ends, strict=True))
        if len(block) >= (_RECURRING if wordings[block.name] > 1 else 2)
    }


def baselines(outcomes: Outcomes, recurring: dict[int, Indices]) -> Baselines | None:
    labelled = outcomes.take(outcomes.labelled)
    if not len(labelled):
        return None
    guessed = 1 / labelled.options
    fixed = guessed.copy()
    order = np.argsort(labelled.block, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labelled.block[order])) + 1):
        if len(rows) > 1 and labelled.block[rows[0]] in recurring:
            fixed[rows] = labelled.gold[rows] == np.bincount(labelled.gold[rows]).argmax()
    return Baselines(float(guessed.mean()), float(fixed.mean()))


def option_counts(outcomes: Outcomes, options: tuple[str, ...]) -> tuple[OptionCounts, ...]:
    """For the outcomes of one question."""

    def counts(values: Indices) -> list[int]:
        return [int(each) for each in np.bincount(values, minlength=len(options))]

    columns = (
        counts(outcomes.gold[outcomes.labelled]),
        counts(outcomes.answer[~outcomes.failed]),
        counts(outcomes.answer[outcomes.judged]),
        counts(outcomes.answer[outcomes.correct]),
    )
    return tuple(map(OptionCounts.of, options, *columns))


def macro_f1(by_question: Iterable[Sequence[OptionCounts]]) -> float | None:
    f1 = [each.f1 for counts in by_question for each in counts if each.f1 is not None]
    return fmean(f1) if f1 else None


def macro_f1_interval(by_question: Sequence[Outcomes], level: float) -> Interval:
    """From each question's labelled decisions. Unlike a bootstrap's, it stays wide for a rare option with no errors.

    An option's F1 rises with the share of right ones among the decisions that have it as label or answer, so that
    share's interval gives its own. Their widths add as squares, which count twice since an error touches two options.
    Questions may err on the same cases, so theirs simply add.
    """
    values, below, above = [], 0.0, 0.0
    for rows in by_question:
        correct, shares = rows.correct, []
        for option in np.union1d(rows.gold, rows.answer[~rows.failed]):
            touched = (rows.gold == option) | (rows.answer == option)
            interval = share_interval(correct[touched], rows.group[touched], level)
            assert interval
            shares.append([correct[touched].mean(), *interval])
        f1, low, high = (2 * np.array(shares) / (1 + np.array(shares))).T
        values += f1.tolist()
        below += float(np.sqrt(2 * ((f1 - low) ** 2).sum()))
        above += float(np.sqrt(2 * ((high - f1) ** 2).sum()))
    return Interval(max(0.0, (sum(values) - below) / len(values)), min(1.0, (sum(values) + above) / len(values)))


def confusions(outcomes: Outcomes, options: tuple[str, ...]) -> tuple[Confusion, ...]:
    """The cells of one question's confusion matrix that are not empty, largest first."""
    judged = outcomes.judged
    pairs = Counter(zip(outcomes.gold[judged].tolist(), outcomes.answer[judged].tolist(), strict=True))
    return tuple(Confusion(options[gold], options[answer], count) for (gold, answer), count in pairs.most_common())
