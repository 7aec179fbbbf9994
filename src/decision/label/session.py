"""A labelling one row at a time, for the page. The model learns in the background while the person works."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from decision.datasets.rows import cell_text, with_paths
from decision.label import turns
from decision.label.answers import TagAnswers
from decision.label.ledger import GIVEN_UP, PASSED, Ask, Round
from decision.label.rounds import Planner
from decision.label.standing import Standing
from decision.label.status import Status
from decision.label.workflow import Labelling
from decision.support.errors import DecisionError, InputError, quote

_PACE = 0.5  # Rounds cost the person nothing here, and smaller ones teach better.
_AHEAD = 8  # With so many labels left in a round of teaching, the next is planned.
_SUGGESTIONS = 5
_CONTEXT_CELLS, _LONGEST_CONTEXT = 12, 300


@dataclass(frozen=True, eq=False)
class _Item:
    """One question of one row."""

    asked: Round
    ask: Ask
    question: str


class _Step(NamedTuple):
    """What it takes to undo an answer."""

    items: list[_Item]
    label: str | None
    blank: int | None
    skipped: bool


class Session:
    """Safe from any thread. ``finished`` is told each time that the finished sheet has been written."""

    def __init__(self, labelling: Labelling, finished: Callable[[Status], None]) -> None:
        self._labelling, self._ledger, self._texts = labelling, labelling.ledger, labelling.sheet.texts
        self._finished = finished
        self._changes = threading.Condition()  # Held while the ledger or the queue changes.
        self._queue: list[_Item] = []
        self._steps: list[_Step] = []
        self._result: Status | None = None
        self._fault: str | None = None
        self._looked_ahead = False
        self._now = labelling.planner().standing()
        for each in self._ledger.rounds:
            each.closed |= not each.by_teacher and each.questions != self._texts.fingerprint
            if not (each.closed or each.by_teacher):
                self._enqueue(each, self._now)
        if not self._queue:
            self._advance()
        self._show()

    def work(self) -> None:
        """Learn and plan until a signal interrupts it."""
        while True:
            with self._changes:
                self._changes.wait_for(lambda: self._is_due or self._may_look_ahead)
                if self._is_due:
                    self._guarded(self._advance)
                    self._show()
                    continue
                self._looked_ahead = True
                copy, taken = self._ledger.model_copy(deep=True), [each.ask.text for each in self._queue]
            self._look_ahead(Planner(self._texts, self._now.features, copy, _PACE), taken)

    def answer(self, text: str, question: str, words: Sequence[str] | None) -> None:
        """``words`` hold one option, or any tags. None skips the row. It is on disk when this returns."""
        with self._changes:
            items = [
                each for each in self._queue if each.ask.text == text and (words is None or each.question == question)
            ]
            if not items:
                raise InputError("this row was answered meanwhile, perhaps in another tab. Nothing was changed.")
            earlier = (
                self._ledger.standing(question).get(text) if items[0].ask.why == "again" and words is not None else None
            )
            step = _Step(items, earlier.value if earlier else None, self._ledger.blanks.get(text), words is None)
            if words is None:
                self._ledger.blanks[text] = GIVEN_UP if step.blank or items[0].asked.last_call else PASSED
            else:
                self._ledger.add_label(text, question, self._word(question, words))
            self._labelling.save()
            self._steps.append(step)
            self._queue = [each for each in self._queue if each not in items]
            self._changed()

    def undo(self) -> None:
        with self._changes:
            if not self._steps:
                return
            items, label, blank, skipped = self._steps[-1]
            text = items[0].ask.text
            if not skipped:
                self._ledger.add_label(text, items[0].question, label)
            elif blank:
                self._ledger.blanks[text] = blank
            else:
                self._ledger.blanks.pop(text, None)
            self._labelling.save()
            self._steps.pop()
            self._queue = [*items, *(each for each in self._queue if each.ask.text != text or not skipped)]
            self._changed()

    def _word(self, question: str, words: Sequence[str]) -> str:
        answers = self._texts.questions[question]
        known = answers.options if isinstance(answers, TagAnswers) else answers.words
        if not set(words) <= set(known) or not (isinstance(answers, TagAnswers) or len(words) == 1):
            raise InputError(f"{quote(list(words))} is no answer to {quote(question)}. Load the page again.")
        if isinstance(answers, TagAnswers):
            return answers.labels.text(sum(1 << known.index(word) for word in set(words)))
        return words[0]

    def _changed(self) -> None:
        self._result = self._fault = None
        self._show()
        self._changes.notify_all()

    @property
    def _is_due(self) -> bool:
        return not (self._queue or self._result or self._fault)

    @property
    def _may_look_ahead(self) -> bool:
        """An audit is planned only with every label in, and ``auto`` chooses with a whole round's."""
        is_teaching = self._ledger.audit is None and self._ledger.model is not None
        is_teaching = is_teaching and all(each.asked.stage != "audit" for each in self._queue[:_AHEAD])
        return is_teaching and not self._looked_ahead and 0 < len(self._queue) <= _AHEAD

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except (DecisionError, OSError) as error:
            self._fault = str(error)

    def _advance(self) -> None:
        for each in self._ledger.rounds:
            each.closed |= not each.by_teacher
        asked, now = self._labelling.advance(_PACE)
        if asked:
            self._labelling.withdraw_results()
            self._enqueue(asked, now)
        else:
            result = self._labelling.finish(now)
            self._finished(result)
            self._result = result

    def _look_ahead(self, planner: Planner, taken: list[str]) -> None:
        """On a copy of the ledger, so that the person need not wait."""
        now = planner.standing()
        if asked := planner.lesson(now, self._texts.mask(taken)):
            estimate = planner.estimate(now, asked)
            with self._changes:
                self._labelling.add(asked)
                self._ledger.note(estimate)
                self._enqueue(asked, now)
                self._show()

    def _enqueue(self, asked: Round, now: Standing) -> None:
        self._now, self._looked_ahead = now, False
        queued = {each.ask.text for each in self._queue}
        for ask in turns.pending(asked, now):
            text = self._texts.index[ask.text]
            wanted = (name for name, each in now.known.items() if not each.labelled[text] or each.outdated[text])
            self._queue += [] if ask.text in queued else [_Item(asked, ask, name) for name in wanted]

    def _show(self) -> None:
        """``view`` is replaced whole, so it is read without the lock."""
        estimate, result = self._ledger.estimates[-1], self._result
        touched, queued = len(self._ledger.touched()), len({each.ask.text for each in self._queue})
        self.view: dict[str, Any] = {
            "sheet": self._labelling.sheet.like.name,
            "rows": len(self._labelling.sheet.records),
            "max_error": self._ledger.max_error,
            "touched": touched,
            "automated": estimate.automated,
            "to_come": max(queued, estimate.to_come + estimate.touched - touched),
            "can_undo": bool(self._steps),
            "fault": self._fault,
            "finished": result and {"path": str(result.finished), "unanswered": result.unanswered},
            "row": self._row(self._queue[0]) if self._queue else None,
        }

    def _row(self, item: _Item) -> dict[str, Any]:
        sheet, text = self._labelling.sheet, self._texts.index[item.ask.text]
        state = sheet.layout.state.values()
        cells = with_paths(sheet.record(text).fields, state)
        others = [(each, cell_text(cells.get(each))) for each in sheet.columns if each in sheet.wording.others]
        # An audit's label must be the person's alone, and the reserve's may become one.
        is_evidence = item.asked.stage == "audit" or self._now.sample[text] or self._ledger.was_drawn(item.ask.text)
        suggests = self._now.features.readable[text] and not is_evidence
        return {
            "text": item.ask.text,
            "number": int(self._texts.row[text]) + 1,
            "copies": int(self._texts.copies[text]),
            "stage": item.asked.stage,
            "state": [(each, cell_text(cells.get(each))) for each in state],
            "context": [(each, cell[:_LONGEST_CONTEXT]) for each, cell in others if cell and each not in state][
                :_CONTEXT_CELLS
            ],
            "question": item.question,
            "suggestions": self._now.beliefs[item.question].suggestions(text, _SUGGESTIONS) if suggests else None,
        }
