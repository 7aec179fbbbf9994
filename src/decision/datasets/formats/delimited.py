"""CSV and TSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from decision.datasets.formats.grid import read_grid
from decision.datasets.formats.header import GridRow, likeliest_header, take_top
from decision.datasets.formats.quoting import RowSplitter
from decision.datasets.names import Expected
from decision.datasets.rows import Rows, cell_text
from decision.datasets.text import Span, Text
from decision.support.limits import MAX_RECORD_BYTES

_DELIMITERS = ",;\t|"
_DECLARED = re.compile(r'"?sep=(.)"?\s')  # A first line that tells Excel the delimiter.
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*(\d[eE][-+]?\d+)?%?\s*")


def read_delimited(text: Text, expected: Expected, header_row: int | str | None) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    head = io.StringIO(text.head(), newline=None).readlines()
    declared = _DECLARED.match(head[0]) if head else None
    head = head[header_row - 1 :] or head if isinstance(header_row, int) else head[bool(declared) :]
    candidates = declared[1] if declared else "\t" * text.name.lower().endswith(".tsv") + _DELIMITERS
    delimiter, width = _guess_delimiter(head, candidates, expected)
    splitter = RowSplitter(text.name, text.pieces(), text.finish, delimiter, width)
    splitter.backslashes = _has_backslashes(head, delimiter, width)
    splitter.options = expected.options
    rows = iter(splitter)
    if declared:
        next(rows)
    return replace(read_grid(text.name, "csv", rows, expected, header_row), delimiter=delimiter, marked=text.marked)


def _guess_delimiter(head: Sequence[str], candidates: str, expected: Expected) -> tuple[str, int]:
    """The one that gives a header with likely names, and then the most rows as wide as that header; and that width."""
    readings = []
    for delimiter in candidates:
        lines = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        top = take_top(GridRow(0, cells) for cells in lines) or [GridRow(0, [""])]
        at = likeliest_header(top, expected)
        width = len(top[at].cells)
        even = (width > 1) * sum(len(row.cells) == width for row in top[at:]) / len(top)
        all_tabs = delimiter == "\t" and even == 1  # Text has commas far more often than tabs.
        readings.append(
            ((top[at].matches(expected.sure_names), all_tabs, top[at].matches(expected.names), even), width)
        )
    best = max(range(len(candidates)), key=lambda at: readings[at][0])
    return candidates[best], readings[best][1]


def _has_backslashes(head: Sequence[str], delimiter: str, width: int) -> bool:
    """Whether the first lines escape quotes so, which also decides what an earlier row means by two backslashes."""
    if not any('\\"' in line for line in head):
        return False
    trial = RowSplitter(None, iter(head), Span.text, delimiter, width)
    return any(trial.backslashes for _ in trial)


def encode_rows(rows: Iterable[Sequence[object]], delimiter: str) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([_as_text(cell) for cell in row] for row in rows)
    return buffer.getvalue().encode("utf-8", "backslashreplace")


def _as_text(cell: object) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads it."""
    text = cell_text(cell)
    if text[:1].isalnum():
        return text
    return f"'{text}" if _FORMULA.match(text) and (len(text) > 40 or not _NUMBER.fullmatch(text)) else text
