"""Writing a batch job's outcomes in the format that the output's name asks for."""

import codecs
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from decision.batch.columns import AnswerTable, Outcome, wire_line
from decision.batch.output import OutputFile
from decision.datasets.formats.delimited import encode_rows
from decision.datasets.rows import cell_json
from decision.datasets.survey import Survey
from decision.support.errors import InputError, LimitError, quote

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


def plan_table(kind: str, survey: Survey, *, automate: bool, cascade: bool) -> AnswerTable:
    table = AnswerTable(survey.columns, survey.questions, automate=automate, cascade=cascade)
    if kind == "xlsx":
        from decision.datasets.formats.workbook_writer import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS

        if survey.rows > MAX_SHEET_ROWS or len(table.columns) > MAX_SHEET_COLUMNS:
            size = f"{survey.rows:,} rows of {len(table.columns):,} columns"
            raise LimitError(f"{size} do not fit on a workbook's sheet. Write CSV or Parquet.")
    return table


def wire_chunks(windows: Windows) -> Iterator[bytes]:
    for window in windows:
        yield "".join(json.dumps(wire_line(outcome)) + "\n" for outcome in window).encode()


def write_table(output: OutputFile, kind: str, table: AnswerTable, survey: Survey, windows: Windows) -> None:
    rows = (table.cells(outcome) for window in windows for outcome in window)
    if kind in ("csv", "tsv"):
        output.grow(_delimited_chunks(kind, table, survey, windows))
    elif kind == "json":
        output.replace(lambda path: _write_array(path, table.columns, rows))
    elif kind == "xlsx":
        output.replace(lambda path: _write_sheet(path, table.columns, rows))
    else:
        from decision.datasets.formats.arrow import arrow_type, write_parquet

        kinds = {**survey.columns, **{column: {each} for column, each in table.added.items()}}
        types = {column: survey.arrow_types.get(column, arrow_type(kinds[column])) for column in table.columns}
        output.replace(lambda path: write_parquet(path, types, rows))


def _delimited_chunks(kind: str, table: AnswerTable, survey: Survey, windows: Windows) -> Iterator[bytes]:
    """With the input's delimiter and byte-order mark, so that the program which saved that can open this."""
    delimiter = "\t" if kind == "tsv" else (survey.delimiter or ",").replace("\t", ",")
    lead = (codecs.BOM_UTF8 if survey.marked else b"") + encode_rows([table.columns], delimiter)
    for window in windows:
        yield lead + encode_rows(map(table.cells, window), delimiter)
        lead = b""


def _write_sheet(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from decision.datasets.formats.workbook_writer import MAX_CELL_CHARACTERS, write_workbook

    if cut := write_workbook(path, columns, rows):
        logger.warning(
            "A workbook's cell holds %s characters, so text is cut in %s of the output's rows, first in row %d. "
            "The input is unchanged. CSV, JSONL and Parquet have no such limit.",
            f"{MAX_CELL_CHARACTERS:,}",
            f"{len(cut):,}",
            cut[0],
        )


def _write_array(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write("[")
        for index, row in enumerate(rows):
            file.write((",\n" if index else "\n") + json.dumps(cell_json(dict(zip(columns, row, strict=True)))))
        file.write("\n]\n")
