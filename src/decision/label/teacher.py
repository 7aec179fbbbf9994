"""Another model's answers as teaching labels. They never count as a person's, so they certify nothing."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

from decision.core.decider import Decider
from decision.label.ledger import Ledger, Round
from decision.label.sheet import Sheet
from decision.loading.options import ModelOptions
from decision.support.errors import DecisionError, located
from decision.support.progress import Progress, resumable

logger = logging.getLogger(__name__)

_WINDOW = 32  # Answers that are saved together, since each may have cost money.


@dataclass
class Teacher:
    options: ModelOptions
    sheet: Sheet
    ledger: Ledger
    save: Callable[[], None]
    progress: Progress
    stack: ExitStack  # Closes the model.

    @cached_property
    def _decider(self) -> Decider:
        from decision.loading.plan import plan

        with located("--teacher"):
            return self.stack.enter_context(plan(self.options).load())

    def answer(self, asked: Round) -> None:
        """The rows of the round that it has yet to label. One that fails is left to the person."""
        texts, labels = self.sheet.texts, self.ledger.teacher_labels
        done = set.intersection(*(set(labels.setdefault(name, {})) for name in texts.questions))
        wanted = [texts.index[ask.text] for ask in asked.asks if ask.text in texts.index and ask.text not in done]
        faults: list[DecisionError] = []
        with self.progress("Asking the teacher") as report, resumable():
            for start in range(0, len(wanted), size := _WINDOW * max(1, self._decider.scorer.info.concurrency // 8)):
                report(start, len(wanted))
                window = wanted[start : start + size]
                responses = self._decider.answer([self.sheet.case(text).request for text in window])
                for text, response in zip(window, responses, strict=True):
                    if isinstance(response, DecisionError):
                        faults.append(response.at(self.sheet.case(text).place))
                        continue
                    for name, answers in texts.questions.items():
                        label = answers.of_option(answers.labels.option_of(response.answers[name]))
                        labels[name][texts.keys[text]] = answers.words[label]
                self.save()
                if len(faults) == start + len(window) and not done:
                    raise faults[0].at("--teacher")
        if faults:
            logger.warning("The teacher failed on %s rows. The first: %s", f"{len(faults):,}", faults[0])
        asked.closed = True
