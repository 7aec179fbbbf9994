"""Writing a batch job's outcomes in the format that the output's name asks for."""

import json
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO

from decision.batch.columns import KINDS, AnswerTable, wire_line
from decision.batch.input import Input
from decision.batch.output import OutputFile
from decision.batch.review import Outcome
from decision.datasets.answer_columns import KEPT_COLUMN
from decision.datasets.in_memory import Column
from decision.datasets.table_writer import Table, TableRow
from decision.support.errors import InputError, LimitError, quote

STDOUT = "-"

Windows = Iterable[Sequence[Outcome]]

_FORMATS = ("jsonl", "csv", "tsv", "xlsx", "parquet", "json")


def output_format(out: str) -> str:
    suffix = Path(out).suffix.lower().removeprefix(".")
    if out == STDOUT or suffix == "ndjson":
        return "jsonl"
    if suffix not in _FORMATS:
        known = ", ".join(f".{each}" for each in _FORMATS)
        raise InputError(f"--out: {quote(Path(out).name)} names no format. End it in one of {known}, or pass -.")
    return suffix


def wire_chunks(windows: Windows) -> Iterator[bytes]:
    for window in windows:
        yield "".join(json.dumps(wire_line(outcome)) + "\n" for outcome in window).encode()


class TableWriter:
    """Creating one refuses a table that cannot be written. ``parts`` are each question's columns."""

    def __init__(self, kind: str, found: Input, parts: Sequence[str]) -> None:
        assert found.survey
        self._kind, self._input, self._survey = kind, found, found.survey
        if found.survey.overflowed:
            raise LimitError(f"{found.source.name}: its rows have too many different keys and questions. Write JSONL.")
        if found.checks_none:
            raise InputError("--out: a table has no column for what none_check and allow_none find. Write JSONL.")
        self._table = AnswerTable(found.survey.columns, found.survey.questions, found.replaced, parts)
        if kind == "xlsx":
            from decision.datasets.formats.workbook_writer import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS

            if found.survey.rows > MAX_SHEET_ROWS or len(self._table.columns) > MAX_SHEET_COLUMNS:
                size = f"{found.survey.rows:,} rows of {len(self._table.columns):,} columns"
                raise LimitError(f"{size} do not fit on a workbook's sheet. Write CSV or Parquet.")

    def write(self, output: OutputFile, outcomes: Windows) -> None:
        with ExitStack() as stack:
            windows: Iterable[list[TableRow]]
            if self._table.may_keep:
                windows = self._held_back(outcomes, stack.enter_context(tempfile.TemporaryFile()))
            else:
                windows = ([self._row(outcome) for outcome in window] for window in outcomes)
            table = self._shape()
            if self._kind in ("csv", "tsv"):
                output.grow(table.delimited_chunks(windows))
            else:
                output.replace(lambda path: self._write_whole(table, path, chain.from_iterable(windows)))

    def added_columns(self, outcomes: Windows) -> dict[str, Column]:
        """For a frame. A failed row's ``automate`` is false, since a mask with a gap would drop it from both sides."""
        rows = []
        for outcome in chain.from_iterable(outcomes):
            if outcome.kept and self._table.may_keep and KEPT_COLUMN not in self._table.added:
                self._table.add_kept_column()
            rows.append(self._table.answers(outcome))
        columns = {}
        for name in filter(self._table.added.__contains__, self._table.columns):
            kind, cells = KINDS.get(self._table.added[name].name, str), [row.get(name) for row in rows]
            columns[name] = Column(kind, list(map(bool, cells)) if kind is bool else cells)
        return columns

    def _row(self, outcome: Outcome) -> TableRow:
        record = outcome.entry.record
        return TableRow(record.place, {**record.fields, **self._table.answers(outcome)})

    def _held_back(self, outcomes: Windows, file: IO[bytes]) -> Iterator[list[TableRow]]:
        """Only the last row settles whether the header has the column for kept text."""
        count, any_kept = 0, False
        for window in outcomes:
            if not any_kept and (any_kept := any(outcome.kept for outcome in window)):
                self._table.add_kept_column()
            pickle.dump([self._row(outcome) for outcome in window], file)
            count += 1
        file.seek(0)
        return (pickle.load(file) for _ in range(count))

    def _shape(self) -> Table:
        added = {name: {KINDS.get(part.name, str)} for name, part in self._table.added.items()}
        kinds = {**self._survey.columns, **added}
        return Table(self._kind, self._survey.first, {name: kinds[name] for name in self._table.columns}, list(added))

    def _write_whole(self, table: Table, path: Path, rows: Iterable[TableRow]) -> None:
        if not self._kind == self._survey.first.format == "xlsx":
            table.write(path, rows)
            return
        with self._input.blaming_changes():
            table.write_over(self._input.source.files[0], path, rows)
        self._input.require_same_content()  # Some of its parts were copied after the last row.
