"""What the labels of an audit record say of each promise that the calibration makes.

A drawn row counts as right until it has a label. More labels can then only raise the evidence, so the test is valid
whichever rows a person labels first, even if they report only the wrong ones.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from decision.core.calibration import Calibration
from decision.core.scores import Floats
from decision.monitor.evidence import FALSE_ALARMS, evidence
from decision.monitor.labels import NO_OPTION
from decision.monitor.promises import Promises
from decision.monitor.record import AuditRecord, DrawnAnswer, stamp_of
from decision.runs.blocks import Mask


@dataclass(frozen=True, eq=False)
class Audit:
    """Of one promise: a question's error level, or the precision of one of its options."""

    question: str  # Its name.
    option: str | None
    limit: float  # The share of the automated answers that may be wrong.
    max_error: float | None  # The level at which they were automated.
    has_label: Mask  # [drawn], in the order of the draw
    is_wrong: Mask  # [drawn]
    needed: float  # The evidence that raises the alarm.

    @property
    def labelled(self) -> int:
        return int(self.has_label.sum())

    @property
    def waiting(self) -> int:
        return len(self.has_label) - self.labelled

    @property
    def wrong(self) -> int:
        return int(self.is_wrong.sum())

    @property
    def evidence(self) -> Floats:
        return evidence(self.is_wrong, self.limit)

    @property
    def alarm(self) -> bool:
        return bool(self.evidence.max() >= self.needed)

    @property
    def undecided(self) -> bool:
        """Whether only the rows that wait for a label keep the alarm off."""
        of_labelled = evidence(self.is_wrong[self.has_label], self.limit)
        return not self.alarm and bool(of_labelled.max(initial=0) >= self.needed)


def audits_of(record: AuditRecord, calibration: Calibration) -> tuple[Audit, ...]:
    """For each error level at which rows were drawn under this calibration. A level's promises share its 5%."""
    stamp, asked = stamp_of(calibration), record.asked()
    drawn: defaultdict[tuple[float | None, str, str | None], list[DrawnAnswer]] = defaultdict(list)
    names = {}
    for sample in record.samples:
        for row in sample.rows if sample.calibration == stamp else ():
            for name, answer in row.answers.items():
                drawn[sample.max_error, answer.question, answer.tag].append(answer)
                names[answer.question, answer.tag] = name
    audits = []
    for (level, key, tag), every in drawn.items():
        promises, name = Promises(calibration, level), names[key, tag]
        for promise in promises.about(name, asked[key], tag):
            if answers := [answer for answer in every if promise.option in (None, answer.option)]:
                has_label = np.array([answer.label is not None for answer in answers])
                is_wrong = np.array([_is_wrong(answer, promise.tolerance) for answer in answers])
                needed = promises.count / FALSE_ALARMS
                audits.append(Audit(name, promise.option, promise.limit, level, has_label, is_wrong, needed))
    return tuple(audits)


def _is_wrong(answer: DrawnAnswer, tolerance: int) -> bool:
    if answer.label in (None, answer.option):
        return False
    return not tolerance or answer.label == NO_OPTION or abs(int(str(answer.label)) - int(answer.option)) > tolerance
