"""Reading XLSX."""

import logging
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import chain
from typing import IO, Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import range_boundaries
from openpyxl.worksheet._reader import WorkSheetParser

from decision.datasets.answer_columns import is_own_output
from decision.datasets.formats.grid import read_grid
from decision.datasets.formats.header import GridRow, likeliest_header, take_top
from decision.datasets.names import Expected
from decision.datasets.options import DataOptions
from decision.datasets.rows import Rows, cell_text
from decision.datasets.text import too_large
from decision.support.errors import InputError, LimitError, quote, suggest
from decision.support.limits import MAX_RECORD_BYTES, MAX_WORKBOOK_BYTES

logger = logging.getLogger(__name__)


_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, IndexError, SyntaxError, TypeError, ValueError)
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_NO_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
# In a number format: "text", an escaped character, [$€-407], and what only pads or colours.
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].')
_AROUND = rf'(?:{_LITERAL.pattern}|[^"\\\[_*#0?])*+'
_NUMBER_FORMAT = re.compile(rf"(?P<before>{_AROUND})[#0?][#0?,]*(?:\.(?P<decimals>[#0?]*))?(?P<after>{_AROUND})")
_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_")  # A character that XML cannot hold, or the _ of such text.


@contextmanager
def open_workbook(stream: IO[bytes], name: str, expected: Expected, options: DataOptions) -> Iterator[Rows]:
    with ExitStack() as stack:

        def load(*, results: bool) -> Any:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=results, keep_links=False)
            return stack.enter_context(closing(book))

        with _readable(name):
            if sum(part.file_size for part in zipfile.ZipFile(stream).infolist()) > MAX_WORKBOOK_BYTES:
                raise LimitError(f"{name}: unpacks to over {MAX_WORKBOOK_BYTES >> 20} MiB. Save the sheet as CSV.")
            chosen = _choose_sheet(load(results=True), name, expected, options.sheet)
            merged, uncalculated = _scan(chosen)
            rows = _rows(chosen, name)
            if uncalculated:
                rows = _with_formulas(chosen, load(results=False)[chosen.title], name)
        header_row = options.header_row
        if header_row not in (None, 1) and (first := next(rows, None)):
            rows, header_row = chain([first], rows), first.line if is_own_output(name, first.words) else header_row
        yield replace(read_grid(name, "xlsx", _unmerged(rows, merged), expected, header_row), sheet=chosen.title)


@contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*_DAMAGE, OSError):
        raise InputError(f"{name}: damaged, or not an XLSX workbook. Save it again as XLSX or CSV.") from None


def _choose_sheet(book: Any, name: str, expected: Expected, wanted: str | None) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if wanted is not None:
        if wanted not in sheets:
            raise InputError(f"{name}: there is no sheet {quote(wanted)}. {suggest(wanted, sheets)}")
        return sheets[wanted]
    tops = {title: take_top(_rows(sheet, name)) for title, sheet in sheets.items() if sheet.sheet_state == "visible"}
    merits = {title: top[likeliest_header(top, expected)].matches(expected.names) for title, top in tops.items() if top}
    if not merits:
        raise InputError(f"{name}: the workbook is empty.")
    best = [title for title, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        raise InputError(f"{name}: the rows could be on {' or '.join(map(quote, best[:8]))}. Choose with --sheet.")
    if len(merits) > 1:
        logger.info("%s: reading the sheet %s. --sheet chooses another.", name, quote(best[0]))
    return sheets[best[0]]


def _scan(sheet: Any) -> tuple[set[bytes], bool]:
    """The merged ranges, and whether a formula may lack its result. openpyxl's streaming reader tells neither."""
    merged: set[bytes] = set()
    uncalculated, tail = False, b""
    with sheet._get_source() as xml:
        while block := xml.read(1 << 20):
            merged.update(_MERGED.findall(tail + block) if b"mergeCell" in tail + block else ())
            uncalculated = uncalculated or bool(_NO_RESULT.search(tail + block))
            tail = block[-100:]
    return merged, uncalculated


def _cells(sheet: Any, name: str) -> Iterator[tuple[int, list[Any]]]:
    """Each stored row's number and cells. ``iter_rows`` would make up all those before one far, coloured cell."""
    book = sheet.parent
    formats = {"date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
    with _readable(name), sheet._get_source() as xml:
        parser = WorkSheetParser(xml, sheet._shared_strings, data_only=book.data_only, epoch=book.epoch, **formats)
        for line, cells in parser.parse():
            yield line, [ReadOnlyCell(sheet, **cell) for cell in cells]


def _rows(sheet: Any, name: str) -> Iterator[GridRow]:
    with _readable(name):
        yield from (_row(line, cells) for line, cells in _cells(sheet, name))


def _with_formulas(results: Any, formulas: Any, name: str) -> Iterator[GridRow]:
    """A formula that was never calculated is read as its text, where it would otherwise pass for a blank."""
    warned = False
    for (line, cells), (_, written) in zip(_cells(results, name), _cells(formulas, name), strict=True):
        for index, (result, formula) in enumerate(zip(cells, written, strict=True)):
            if result.value is None and result.data_type != "str" and formula.data_type == "f":
                text = getattr(formula.value, "text", formula.value)
                cells[index] = ReadOnlyCell(results, line, result.column, text)
                if not warned:
                    warned = True
                    remedy = "For its result, open and save the workbook in a spreadsheet program."
                    logger.warning("%s:%d: a formula was never calculated, so it is text. %s", name, line, remedy)
        with _readable(name):
            yield _row(line, cells)


def _row(line: int, cells: list[Any]) -> GridRow:
    filled = {cell.column - 1: cell for cell in cells if cell.value is not None}
    values = [_value(filled[at]) if at in filled else None for at in range(max(filled, default=-1) + 1)]
    size = sum(len(value) for value in values if isinstance(value, str))
    if size > MAX_RECORD_BYTES:
        return GridRow(line, [value if len(cell_text(value)) < 1000 else None for value in values], too_large())
    shown = {at: text for at, cell in filled.items() if type(values[at]) in (int, float) and (text := _shown(cell))}
    return GridRow(line, values, size=size, shown=shown or None)


def _shown(cell: Any) -> str | None:
    """A number with the sign or word that its format adds, as in 50%, $5 or 3 stars. None where it adds none."""
    if not (found := _NUMBER_FORMAT.fullmatch(cell.number_format.partition(";")[0])) or not abs(cell.value) < 1e15:
        return None
    before, after = (_LITERAL.sub(r"\1\2\3", part) for part in (found["before"], found["after"]))
    is_percent = "%" in _LITERAL.sub("", found["before"] + found["after"])
    number = round(float(cell.value * (100 if is_percent else 1)), len(found["decimals"] or ""))
    return f"{before}{cell_text(number)}{after}".strip() if (before + after).strip() else None


def _value(cell: Any) -> object:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
    if type(value) is int and len(shown := cell.number_format) > 1 and not shown.strip("0"):
        return str(value).zfill(len(shown))  # The id that the user sees as 00417.
    return value


def _unmerged(rows: Iterator[GridRow], merged: Iterable[bytes]) -> Iterator[GridRow]:
    """A cell that spans several rows gives its value to each. The file has it in the first only."""
    starts: dict[int, list[tuple[int, int]]] = {}
    for reference in merged:
        left, top, _, bottom = range_boundaries(reference.decode())
        if left and top and bottom and bottom > top:
            starts.setdefault(top, []).append((left - 1, bottom))
    running: list[tuple[int, int, object]] = []  # column, last line, value
    for row in rows:
        running = [each for each in running if each[1] >= row.line]
        if running and row.filled:
            cells = [*row.cells, *[None] * (max(column for column, _, _ in running) + 1 - len(row.cells))]
            for column, _, value in running:
                cells[column] = value
            row = replace(row, cells=cells)
        running += [(at, last, row.cells[at]) for at, last in starts.get(row.line, ()) if at < len(row.cells)]
        yield row
