"""CSV and TSV."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from decision.datasets.formats.grid import GridRow, find_header, read_grid, take_top
from decision.datasets.rows import Rows, cell_text
from decision.datasets.text import Span, Text
from decision.support.errors import InputError, LimitError
from decision.support.limits import MAX_RECORD_BYTES

_DELIMITERS = ",;\t|"
_DECLARED = re.compile(r'"?sep=(.)"?\s')  # A first line that tells Excel the delimiter.
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*(\d[eE][-+]?\d+)?%?\s*")


def read_delimited(text: Text, names: Collection[str]) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    head = text.head()
    declared = _DECLARED.match(head)
    delimiter = declared[1] if declared else _guess_delimiter(head, names, text.name.lower().endswith(".tsv"))
    rows = (_row(text, span, delimiter, closed) for span, closed in _spans(text.pieces(), delimiter))
    if declared:
        next(rows)
    columns, records = read_grid(text.name, rows, names, delimited=True)
    return Rows(text.name, "csv", records, columns, delimiter, marked=text.encoding != "utf-8")


def _guess_delimiter(head: str, names: Collection[str], tabs_first: bool) -> str:
    """The one that gives a header with likely names, and then the most rows as wide as that header."""

    def merit(delimiter: str) -> tuple[int, float]:
        lines = csv.reader(io.StringIO(head, newline=None), delimiter=delimiter, skipinitialspace=True)
        if not (top := take_top(GridRow(0, cells) for cells in lines)):
            return 0, 0.0
        at = find_header(top, names)
        width = len(top[at].cells)
        return top[at].matches(names), (width > 1) * sum(len(row.cells) == width for row in top[at:]) / len(top)

    return max("\t" + _DELIMITERS if tabs_first else _DELIMITERS, key=merit)


def _spans(pieces: Iterable[str], delimiter: str) -> Iterator[tuple[Span, bool]]:
    """Each row's text, and whether its quotes were closed.

    ``csv.reader`` could split rows too, but it would either hold a giant one whole or lose its place after it.
    """
    span, line = Span(1), 1
    quoted, before = False, "\n"  # The last character so far that is not a space.
    just_closed = False
    for piece in pieces:
        span.add(piece)
        for index, part in enumerate(piece.split('"')):
            if index:  # A quote opens only at the start of a cell, or right after another, as the second of a pair.
                quoted, just_closed = not quoted and (just_closed or before in (delimiter, "\n")), quoted
                before = '"'
            if part:
                before, just_closed = part.rstrip(" ")[-1:] or before, False
        if piece[-1] == "\n":
            line += 1
            if not quoted:
                yield span, True
                span = Span(line)
    yield span, not quoted


def _row(text: Text, span: Span, delimiter: str, closed: bool) -> GridRow:
    try:
        content = text.finish(span)
    except InputError as error:
        if isinstance(error, LimitError):
            # What lies before the giant cell, such as the id, still tells the user which row this was.
            cells = _cells(span.beginning(), delimiter, strict=False)[:-1]
            cause = "" if closed else " A quote on this line is never closed, so the rest of the file is in this row."
            return GridRow(span.line, cells, LimitError(error.message + cause))
        return GridRow(span.line, _cells(span.text(), delimiter, strict=False), error)
    try:
        return GridRow(span.line, _cells(content, delimiter, strict=True), size=span.size)
    except csv.Error:
        content = content.removesuffix("\n")
        lines = content.count("\n")
        if delimiter == "\t" and not lines:  # Many programs write TSV with no quoting at all.
            return GridRow(span.line, content.split("\t"), size=span.size)
        cause = "text follows a closing quote" if closed else "a quote is never closed"
        extent = f", so lines {span.line} to {span.line + lines} ran together" if lines else ""
        fault = InputError(f'{cause}{extent}. Put the whole cell in quotes, and write a quote inside it as "".')
        return GridRow(span.line, _cells(content, delimiter, strict=False), fault, span.size)


def _cells(content: str, delimiter: str, *, strict: bool) -> list[str]:
    if '"' not in content:
        return content.removesuffix("\n").split(delimiter)
    spaced = f'{delimiter} "' in content or f'{delimiter}  "' in content or content[0] == " "
    return next(csv.reader([content], delimiter=delimiter, strict=strict, skipinitialspace=spaced), [])


def encode_rows(rows: Iterable[Sequence[object]], delimiter: str) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([_as_text(cell) for cell in row] for row in rows)
    return buffer.getvalue().encode("utf-8", "backslashreplace")


def _as_text(cell: object) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads it."""
    text = cell_text(cell)
    return f"'{text}" if _FORMULA.match(text) and (len(text) > 40 or not _NUMBER.fullmatch(text)) else text
