"""Where a labelling stands, as it is told to the user."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from decision.core.scores import Indices
from decision.label.answers import UNLABELLED
from decision.label.ledger import Estimate, Ledger, Stage
from decision.label.standing import Standing, any_of


@dataclass(frozen=True)
class QuestionStatus:
    """The counts are of rows, but for the audit's, which are of texts."""

    name: str
    by_person: Counter[str]  # By label.
    by_model: Counter[str] = field(default_factory=Counter)  # Empty until the sheet is finished.
    audited: int = 0
    wrong: int = 0
    unanswered: int = 0  # Audited rows that were given no label, and so count among the wrong.


@dataclass(frozen=True)
class Status:
    sheet: str
    out: Path
    ledger: Ledger
    stage: Stage
    model: str
    rows: int
    labelled: int  # Rows with a person's label for every question, the sheet's own and copies among them.
    touched: int  # Texts that a person labelled here.
    model_labelled: int  # Texts that a teacher labelled.
    estimate: Estimate
    questions: tuple[QuestionStatus, ...]
    asked: int = 0  # Rows in ``to_label``.
    last_call: bool = False
    to_label: Path | None = None
    second_look: Path | None = None
    doubtful: int = 0  # Rows in ``second_look``.
    finished: Path | None = None
    unanswered: int = 0  # Rows of the finished sheet that lack an answer.


def question_status(now: Standing, name: str, *, done: bool) -> QuestionStatus:
    known, words = now.known[name], now.texts.questions[name].words

    def rows_by_label(labels: Indices) -> Counter[str]:
        rows = np.bincount(labels[labels != UNLABELLED], now.texts.copies[labels != UNLABELLED])
        return Counter({words[at]: int(count) for at, count in enumerate(rows.tolist()) if count})

    if not (auditor := now.auditor):
        return QuestionStatus(name, rows_by_label(known.labels))
    evidence, drawn = auditor.evidence(name)
    blank = (drawn < 0) | ~known.labelled[drawn]
    settled = ~blank | done
    by_model = rows_by_label(np.where(auditor.kept(name) & done, auditor.answers(name), UNLABELLED))
    counts = (int(each.sum()) for each in (settled, evidence.wrong[settled], blank[settled]))
    return QuestionStatus(name, rows_by_label(known.labels), by_model, *counts)


def rows_unanswered(now: Standing) -> int:
    """Of a finished sheet."""
    auditor = now.auditor
    assert auditor
    return int(
        now.texts.copies[any_of(~(each.labelled | auditor.kept(name)) for name, each in now.known.items())].sum()
    )
