"""What ``monitor`` says: whether the rows have drifted, what the audit has found, and what to do about either."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from decision.analysis.drift import QuestionDrift
from decision.analysis.profiles import FEWEST_ROWS
from decision.monitor.audit import Audit
from decision.monitor.periods import doubtful_share
from decision.monitor.workflow import Monitored
from decision.reports.monitoring_details import audit_charts, question_sections
from decision.reports.numbers import counted, percent
from decision.reports.render import Cell, Document, Finding, Part, Section, Table
from decision.support.errors import quote
from decision.support.storage import FORMAT

_SHIFTS_SHOWN = 3  # For each question.
_QUESTIONS_SHOWN = 4  # In sentences and charts, since a multi may have hundreds of tags. The tables have all.
_SECTIONS = 8
_DRIFT_REMEDY = (
    "The calibration holds only for rows like its own. Draw rows with --sample to measure the error, and see what is "
    "new with --report. If the change is here to stay, label recent rows, then train and calibrate again."
)
_AUDIT_REMEDY = (
    "Stop automating those answers. Label recent rows, add an option for any new kind, and train again with them. "
    "Then run decision calibrate on a fresh random sample, which starts a new audit."
)


def monitor_json(found: Monitored) -> dict[str, Any]:
    shifts = [shift for question in found.drift for shift in question.shifts]
    drift = {
        "alarm": found.drifted,
        "findings": [{**asdict(shift), "message": f"{shift}."} for shift in shifts],
        "remedy": _DRIFT_REMEDY if shifts else None,
        "questions": [
            {
                "question": each.now.name,
                "tested": each.tested,
                "rows": each.now.rows,
                "reference_rows": each.before.rows,
            }
            for each in found.drift
        ],
    }
    return {
        "format": FORMAT,
        "alarm": found.alarm,
        "rows": found.all_rows,
        "max_error": found.max_error,
        "drawn": found.drawn,
        "drift": drift,
        "audit": _audit_json(found.audits) if found.audits else None,
        "earlier_labels": found.earlier_labels,
    }


def _audit_json(audits: tuple[Audit, ...]) -> dict[str, Any]:
    keys = "question", "option", "limit", "max_error", "alarm", "undecided", "labelled", "wrong", "waiting", "needed"
    # An answer that is under both an error level and a precision is counted once.
    counted_once = [each for each in audits if each.option is None or each.max_error is None]
    alarm = any(each.alarm for each in audits)
    return {
        "alarm": alarm,
        "undecided": any(each.undecided for each in audits),
        **{key: sum(getattr(each, key) for each in counted_once) for key in ("labelled", "wrong", "waiting")},
        "remedy": _AUDIT_REMEDY if alarm else None,
        "promises": [
            {**{key: getattr(each, key) for key in keys}, "evidence": float(each.evidence.max())} for each in audits
        ],
    }


def monitor_document(found: Monitored, *, in_full: bool) -> Document:
    """``in_full`` adds the course over time and the topics, which take a while."""
    audit, drift = [*_audit_findings(found)], [*_drift_findings(found)]
    is_drift_first = found.drifted and not any(each.alarm for each in found.audits)
    parts: list[Part] = [*drift, *audit] if is_drift_first else [*audit, *drift]
    if found.drift:
        parts.append(Section("Drift", [_drift_table(found)]))
    if found.audits:
        parts.append(
            Section("Audit", [_audit_table(found.audits), audit_charts(_by_evidence(found.audits)[:_QUESTIONS_SHOWN])])
        )
    if in_full:
        parts += question_sections(found, _by_shift(found.drift)[:_SECTIONS])
    rows = f"{counted(found.all_rows, 'row')} of {found.source}, " if found.source else ""
    level = f" at --max-error {found.max_error:g}" if found.max_error else ""
    return Document("Alarm" if found.alarm else "No alarm", f"{rows}{found.model}{level}", parts)


def _by_evidence(audits: Iterable[Audit]) -> list[Audit]:
    return sorted(audits, key=lambda each: (not each.alarm, not each.undecided, -each.evidence[-1]))


def _by_shift(drift: Iterable[QuestionDrift]) -> list[QuestionDrift]:
    return sorted(drift, key=lambda each: (min((shift.p_value for shift in each.shifts), default=1), each.tested))


def _drift_findings(found: Monitored) -> Iterator[Finding]:
    latest = f" in the latest {found.tested_rows:,} decisions" if found.tested_rows < found.all_rows else ""
    for question in _by_shift(found.drift)[:_QUESTIONS_SHOWN]:
        for shift in question.shifts[:_SHIFTS_SHOWN]:
            yield Finding(f"Drift{latest}: {shift}.", "bad")
        if not question.tested:
            rows = f"{counted(question.now.rows, 'distinct row')}, and the test needs {FEWEST_ROWS}"
            yield Finding(f"{quote(question.now.name)} is not tested for drift: it has {rows}.", "warn")
    if (others := sum(bool(each.shifts) for each in found.drift) - _QUESTIONS_SHOWN) > 0:
        yield Finding(f"Drift also shows in {counted(others, 'other question')}.", "bad")
    if found.drifted:
        yield Finding(_DRIFT_REMEDY)
    elif any(each.tested for each in found.drift):
        is_audited = any(each.labelled for each in found.audits)
        blind = "" if is_audited else " Only an audit shows whether the answers are still right: see --sample."
        yield Finding(f"No drift found{latest}.{blind}", "good")


def _audit_findings(found: Monitored) -> Iterator[Finding]:
    for each in _by_evidence(found.audits)[:_QUESTIONS_SHOWN]:
        seen = f"{each.wrong:,} of {each.labelled:,} labelled answers {_subject(each)} are wrong"
        seen += f" ({percent(each.wrong / each.labelled)})" if each.labelled else ""
        limit = f"{100 * each.limit:g}%"
        if each.alarm:
            # The test also starts afresh along the way, and a long good past may keep the whole share low.
            lately = "" if each.wrong > each.limit * each.labelled else ", but a stretch of them is far worse"
            yield Finding(f"Audit: more than the certified {limit} is wrong. {seen}{lately}.", "bad")
        elif each.undecided:
            rest = f"Label the other {each.waiting:,} drawn rows: until then they count as right, and keep it off"
            yield Finding(f"Audit: {seen}, which by themselves would raise the alarm. {rest}.", "warn")
        elif each.labelled:
            is_high = each.wrong > each.limit * each.labelled
            high = f"That is above the certified {limit}, but it may be chance: audit more"
            verdict = high if is_high else f"So far nothing speaks against the certified {limit}"
            yield Finding(f"Audit: {seen}. {verdict}.", "warn" if is_high else "good")
    if any(each.alarm for each in found.audits):
        yield Finding(_AUDIT_REMEDY)
    if found.earlier_labels and not any(each.labelled for each in found.audits):
        labels = counted(found.earlier_labels, "label")
        yield Finding(f"This calibration has not been audited. The record's {labels} are of earlier ones.", "warn")


def _subject(audit: Audit) -> str:
    return (
        f"to {quote(audit.question)}" if audit.option is None else f"{quote(audit.option)} to {quote(audit.question)}"
    )


def _drift_table(found: Monitored) -> Table:
    def line(each: QuestionDrift) -> list[str | Cell]:
        sides = each.before, each.now
        unfamiliar = " → ".join(percent(side.unfamiliar / side.rows, 0) for side in sides)
        doubtful = " → ".join(percent(doubtful_share(side, each.before), 0) for side in sides)
        verdict = Cell("drift", "bad") if each.shifts else Cell("none found", "good")
        rows = f"{each.before.rows:,} → {each.now.rows:,}"
        return [each.now.name, verdict if each.tested else Cell("too few rows", "warn"), unfamiliar, doubtful, rows]

    caption = "At calibration → now. Doubtful rows are unfamiliar, or as unsure as the calibration's lowest fifth."
    header = ["Question", "Result", "Unfamiliar", "Doubtful", "Distinct rows"]
    return Table(header, [line(each) for each in found.drift], "llrrr", caption)


def _audit_table(audits: tuple[Audit, ...]) -> Table:
    def line(each: Audit) -> list[str | Cell]:
        peak = float(each.evidence.max())
        shown = f"{peak:.3g} of {each.needed:g}" if peak < each.needed else f"over {each.needed:g}"
        evidence = Cell(shown, "bad" if each.alarm else "plain")
        name = each.question if each.option is None else f"{each.question} = {each.option}"
        return [name, f"{100 * each.limit:g}%", f"{each.wrong:,} of {each.labelled:,}", evidence, f"{each.waiting:,}"]

    caption = (
        "All samples under this calibration, and the most evidence so far. A drawn row counts as right until labelled."
    )
    header = ["Question", "Certified", "Wrong", "Evidence", "No label"]
    return Table(header, [line(each) for each in audits], caption=caption)
