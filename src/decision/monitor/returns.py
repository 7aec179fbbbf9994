"""Putting the labels of drawn rows into the audit record: from a sample file, or from the outcomes in a log."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from decision.datasets.compound_labels import labels_of
from decision.datasets.dataset import refusal
from decision.datasets.decision_log import reading_log
from decision.datasets.labels import Labels, fold, fold_name
from decision.datasets.names import Expected, find_column
from decision.datasets.records import open_rows
from decision.datasets.rows import Record, cell_text
from decision.monitor.labels import as_reply
from decision.monitor.record import AuditRecord, DrawnRow
from decision.monitor.samples import CODE_COLUMN, label_name
from decision.support.errors import InputError, quote

logger = logging.getLogger(__name__)

_OUTCOMES = "SELECT decision, question, label FROM outcomes WHERE decision IN (SELECT value FROM json_each(?))"


def read_labels(record: AuditRecord, file: str, stamp: str, first_level: int | None) -> None:
    """Put a sample file's labels into the record. A blank cell leaves an earlier label as it is."""
    drawn, asked = {row.code: row for row in record.rows(stamp)}, record.asked()
    wanted = {(label_name(name, each), each.question) for row in drawn.values() for name, each in row.answers.items()}
    readers = {(name, key): labels_of(name, asked[key], first_level) for name, key in wanted}
    names = frozenset(map(fold_name, (CODE_COLUMN, *(name for name, _ in readers))))
    with open_rows(file, Expected(names, names)) as table:
        lines = list(table.records)
    if not lines:
        raise InputError(f"{table.name}: it has no rows. Give the file that --sample wrote, with its labels.")
    coded = _with_codes(record, table.name, lines, drawn)
    columns = {column for line in lines for column in line.fields}
    needed = dict.fromkeys(label_name(*answer) for _, row in coded for answer in row.answers.items())
    found = {name: find_column(name, columns) for name in needed}
    if lacking := [name for name, column in found.items() if column is None]:
        raise InputError(f"{table.name}: there is no column {quote(lacking[0])}. Put that question's labels in one.")
    given: dict[tuple[str, str], tuple[str, str]] = {}  # By code and question: the label, and its place.
    faults = [line.error for line in lines if line.error]
    for line, row in coded:
        try:
            for name, answer in row.answers.items():
                own = label_name(name, answer)
                label = _label(readers[own, answer.question], line, str(found[own]), answer.tag)
                if label is not None and (first := given.setdefault((row.code, name), (label, line.place)))[0] != label:
                    raise InputError(f"the same row has another label of {quote(own)} at {first[1]}. Keep one.")
        except InputError as error:
            faults.append(error.at(line.place))
    if faults:
        raise refusal(table.name, faults)
    for reader in readers.values():
        reader.check_numbering()
    corrected = 0
    for (code, name), (label, _) in given.items():
        corrected += drawn[code].answers[name].label not in (None, label)
        drawn[code].answers[name].label = label
    if corrected:
        logger.info("%s of the labels replace earlier ones, and the test is run again with them.", f"{corrected:,}")
    if not given:
        logger.warning("%s has no label yet. Fill in %s, and save it.", table.name, " and ".join(map(quote, found)))


def _with_codes(
    record: AuditRecord, name: str, lines: Sequence[Record], drawn: Mapping[str, DrawnRow]
) -> list[tuple[Record, DrawnRow]]:
    """The lines that are rows which were drawn under this calibration."""
    if not (column := find_column(CODE_COLUMN, {column for line in lines for column in line.fields})):
        remedy = "Only rows that --sample drew count as an audit. Give its file, with that column"
        raise InputError(f"{name}: there is no column {quote(CODE_COLUMN)}. {remedy}.")
    codes = [(line, fold(cell_text(line.fields.get(column)))) for line in lines if not line.error]
    if others := [(line, code) for line, code in codes if code not in drawn]:
        cause = "was not drawn by --sample with this audit record"
        if any(row.code == others[0][1] for sample in record.samples for row in sample.rows):
            cause = "was drawn under another calibration or model, and says nothing of this one"
        if len(others) == len(codes):
            remedy = "Draw a new sample, or give the --model, --calibration and --audit-record that it was drawn with"
            raise InputError(f"{name} {cause}. {remedy}.")
        logger.warning("%s: the row %s, so it does not count (%s in all).", others[0][0].place, cause, len(others))
    return [(line, drawn[code]) for line, code in codes if code in drawn]


def _label(labels: Labels, line: Record, column: str, tag: str | None) -> str | None:
    if labels.says_none(cell := line.fields.get(column)):
        return as_reply(labels, None, tag)
    try:
        gold = labels.in_cell(cell, (line.shown or {}).get(column))
    except InputError as error:
        raise InputError(f"{error.message} Where no option fits, write none.") from None
    return as_reply(labels, gold, tag) if gold else None


def take_outcomes(record: AuditRecord, log: Path, stamp: str) -> None:
    """Put the log's outcomes of drawn rows into the record. Others may have been picked, and never count."""
    drawn: dict[str, list[DrawnRow]] = {}
    for row in record.rows(stamp):
        if row.decision:
            drawn.setdefault(row.decision, []).append(row)
    readers = {key: labels_of("", question) for key, question in record.asked().items()}
    with reading_log(log) as database:
        outcomes = database.execute(_OUTCOMES, (json.dumps(list(drawn)),)).fetchall()
    for decision, name, stored in outcomes:
        for answer in (
            each for row in drawn[decision] for n, each in row.answers.items() if label_name(n, each) == name
        ):
            labels = readers[answer.question]
            outcome = as_reply(labels, labels.gold(json.loads(stored), by_index=True), answer.tag)
            if outcome != answer.outcome:
                answer.label = answer.outcome = outcome
