"""What a batch job did, counted row by row."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from decision.analysis.drift import find_drift
from decision.analysis.profiles import Traffic, replies_of
from decision.batch.review import BAD_LABEL, CONFIDENT, CONFLICT, KEPT_TEXT, LABELLED, Outcome
from decision.core.decider import Decider
from decision.datasets.cases import Case
from decision.runs.likeness import likeness
from decision.support.errors import DecisionError, ModelError

logger = logging.getLogger(__name__)

_ERRORS_KEPT = 5


@dataclass
class BatchSummary:
    rows: int = 0
    failed: int = 0
    model_failures: int = 0  # The failed rows that may succeed when they are tried again.
    reused: int = 0  # Rows that an earlier run had scored.
    seconds: float = 0.0  # After the model was loaded.
    answers: int = 0
    automated: int | None = None  # None without an error level.
    reasons: Counter[str] = field(default_factory=Counter)  # Answers that are not automated, by reason.
    errors: list[str] = field(default_factory=list)  # The first few.
    warnings: Counter[str] = field(default_factory=Counter)  # Rows, by code.
    labelled: int = 0  # Final answers that a person gave. Labels are read only where the output has finals.
    conflicts: int = 0  # Those of them from which the model's answer differs.
    confident_conflicts: int = 0  # The conflicts that would have been automated, but for the label.
    bad_labels: int = 0  # Labels that could not be read.
    kept: int = 0  # Cells of an earlier output whose typed text moved to decision_kept.
    drift: list[str] = field(default_factory=list)  # How the rows differ from the calibration's, a sentence each.


class Tally:
    def __init__(self, decider: Decider, *, automate: bool) -> None:
        self._decider = decider
        self._reference = decider.calibration.drift_reference if decider.calibration else {}
        self._traffic = Traffic(self._reference)
        self.summary = BatchSummary(automated=0 if automate else None)
        self._findings: Counter[str] = Counter()
        self._first_findings: dict[str, str] = {}
        self._first_warnings: dict[str, str] = {}

    def count(self, outcome: Outcome) -> None:
        summary, place, result = self.summary, outcome.entry.record.place, outcome.result
        summary.rows += 1
        for kind, message in outcome.findings:
            self._findings[kind] += 1
            if message:
                self._first_findings.setdefault(kind, f"{place}: {message}")
        if isinstance(result, DecisionError):
            summary.failed += 1
            summary.model_failures += isinstance(result, ModelError)
            if len(summary.errors) < _ERRORS_KEPT:
                summary.errors.append(str(result))
            return
        summary.answers += len(result.answers)
        if self._reference and isinstance(case := outcome.entry.case, Case) and not case.request.blank:
            alike = likeness(self._decider.as_read(case.request))
            self._traffic.add(alike, case.group, replies_of(case.request.questions, result))
        if summary.automated is not None:
            for answer in result.answers.values():
                summary.automated += bool(answer.automate)
                if answer.reason:
                    summary.reasons[answer.reason] += 1
        for code, message in {each.code: each.message for each in result.warnings}.items():
            summary.warnings[code] += 1
            self._first_warnings.setdefault(code, f"{place}: {message}")

    def finish(self, reused: int, seconds: float) -> BatchSummary:
        """Warns once of each kind of thing that was counted."""
        summary, found = self.summary, self._findings
        summary.reused, summary.seconds = reused, seconds
        summary.labelled, summary.bad_labels, summary.kept = found[LABELLED], found[BAD_LABEL], found[KEPT_TEXT]
        summary.conflicts, summary.confident_conflicts = found[CONFLICT], found[CONFIDENT]
        for code, first in self._first_warnings.items():
            logger.warning("%s (%s of %s rows)", first, f"{summary.warnings[code]:,}", f"{summary.rows:,}")
        for kind, first in self._first_findings.items():
            logger.warning("%s (%s in all)", first, f"{found[kind]:,}")
        drift = find_drift(self._reference, self._traffic.profiles())
        summary.drift = [f"{shift}." for question in drift for shift in question.shifts]
        if summary.drift:
            remedy = "The calibration may no longer hold. decision monitor shows what moved, and draws rows to audit."
            logger.warning("the rows have drifted: %s %s", summary.drift[0], remedy)
        return summary
