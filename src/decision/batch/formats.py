"""Writing a batch job's outcomes in the format that the output's name asks for."""

import codecs
import json
import logging
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple
from zipfile import ZipFile

from decision.batch.columns import KINDS, AnswerTable, wire_line
from decision.batch.input import Input
from decision.batch.output import OutputFile
from decision.batch.review import Outcome
from decision.datasets.formats.delimited import encode_rows
from decision.datasets.rows import cell_json
from decision.support.errors import InputError, LimitError, quote

if TYPE_CHECKING:
    from decision.datasets.formats.workbook_editor import WorkbookEditor

logger = logging.getLogger(__name__)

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


class _Row(NamedTuple):
    place: str
    cells: Mapping[str, object]  # By column.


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
            windows: Iterable[list[_Row]]
            if self._table.may_keep:
                windows = self._held_back(outcomes, stack.enter_context(tempfile.TemporaryFile()))
            else:
                windows = ([self._row(outcome) for outcome in window] for window in outcomes)
            if self._kind in ("csv", "tsv"):
                output.grow(self._delimited_chunks(windows))
            else:
                write = {"json": self._write_array, "xlsx": self._write_workbook, "parquet": self._write_parquet}
                output.replace(lambda path: write[self._kind](path, chain.from_iterable(windows)))

    def _row(self, outcome: Outcome) -> _Row:
        record = outcome.entry.record
        return _Row(record.place, {**record.fields, **self._table.answers(outcome)})

    def _held_back(self, outcomes: Windows, file: IO[bytes]) -> Iterator[list[_Row]]:
        """Only the last row settles whether the header has the column for kept text."""
        count, any_kept = 0, False
        for window in outcomes:
            if not any_kept and (any_kept := any(outcome.kept for outcome in window)):
                self._table.add_kept_column()
            pickle.dump([self._row(outcome) for outcome in window], file)
            count += 1
        file.seek(0)
        return (pickle.load(file) for _ in range(count))

    def _in_order(self, rows: Iterable[_Row]) -> Iterator[list[object]]:
        return (list(map(row.cells.get, self._table.columns)) for row in rows)

    def _header(self) -> list[str]:
        """With the names that the input repeats, as it has them."""
        return [self._survey.first.titles.get(column, column) for column in self._table.columns]

    def _delimited_chunks(self, windows: Iterable[list[_Row]]) -> Iterator[bytes]:
        """With the input's delimiter and byte-order mark, so that the program which saved that can open this."""
        first = self._survey.first
        delimiter = "\t" if self._kind == "tsv" else (first.delimiter or ",").replace("\t", ",")
        lead = (codecs.BOM_UTF8 if first.marked else b"") + encode_rows([self._header()], delimiter)
        for window in windows:
            yield lead + encode_rows(self._in_order(window), delimiter)
            lead = b""

    def _write_array(self, path: Path, rows: Iterable[_Row]) -> None:
        with path.open("w", encoding="ascii", newline="\n") as file:
            file.write("[")
            for index, row in enumerate(rows):
                cells = {column: cell_json(row.cells.get(column)) for column in self._table.columns}
                file.write((",\n" if index else "\n") + json.dumps(cells))
            file.write("\n]\n")

    def _write_parquet(self, path: Path, rows: Iterable[_Row]) -> None:
        from decision.datasets.formats.arrow import arrow_type, write_parquet

        survey = self._survey
        types = {name: survey.first.arrow_types.get(name, arrow_type(kinds)) for name, kinds in survey.columns.items()}
        types |= {name: arrow_type({KINDS.get(part.name, str)}) for name, part in self._table.added.items()}
        write_parquet(path, {column: types[column] for column in self._table.columns}, self._in_order(rows))

    def _write_workbook(self, path: Path, rows: Iterable[_Row]) -> None:
        with ExitStack() as stack, self._input.blaming_changes():
            editor = self._editor(stack) if self._survey.first.format == "xlsx" else None
            if editor is None:
                self._write_plain_sheet(path, rows)
                return
            added = self._table.added
            edits = ((int(row.place.rpartition(":")[2]), {key: row.cells.get(key) for key in added}) for row in rows)
            editor.write(path, edits)
        self._input.require_same_content()  # Some of its parts were copied after the last row.
        for warning in editor.warnings:
            logger.warning("%s", warning)

    def _editor(self, stack: ExitStack) -> "WorkbookEditor | None":
        from decision.datasets.formats.sheet_xml import UneditableError
        from decision.datasets.formats.workbook_editor import WorkbookEditor

        first, added = self._survey.first, self._table.added
        try:
            book = stack.enter_context(ZipFile(self._input.source.files[0]))
            return WorkbookEditor(book, first, [column for column in self._table.columns if column in added])
        except UneditableError as error:
            lost = "without the title rows, styles, formulas and other sheets"
            logger.warning("%s: the output is a plain sheet of values, %s, since %s.", first.name, lost, error)
            return None

    def _write_plain_sheet(self, path: Path, rows: Iterable[_Row]) -> None:
        from decision.datasets.formats.workbook_writer import MAX_CELL_CHARACTERS, write_workbook

        if cut := write_workbook(path, self._header(), self._in_order(rows)):
            logger.warning(
                "A workbook's cell holds %s characters, so text is cut in %s of the output's rows, first in row %d. "
                "The input is unchanged. CSV, JSONL and Parquet have no such limit.",
                f"{MAX_CELL_CHARACTERS:,}",
                f"{len(cut):,}",
                cut[0],
            )
