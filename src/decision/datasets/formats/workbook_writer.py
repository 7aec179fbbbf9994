"""Writing a plain XLSX sheet, with text kept as text."""

import datetime
import io
import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from decision.datasets.rows import cell_text

MAX_SHEET_ROWS = 1_048_575  # Below the header.
MAX_SHEET_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767

_ROWS_MEASURED = 200
_WIDEST_COLUMN = 80
_FIRST_MONTH = (1900, 3)  # Before it, Excel has no dates, or counts a 29 February that never was.
_NOT_XML = "\x00-\x08\x0b-\x1f\ufffe\uffff"  # With the carriage return, which XML reads as a line feed.
# A workbook stores each of those as _x000D_ or the like. So text that would read as such has its underscore escaped.
_NEEDS_ESCAPE = re.compile(f"[{_NOT_XML}]|_(?=x[0-9A-Fa-f]{{4}}[_{_NOT_XML}])")


def write_workbook(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> list[int]:
    """Gives the numbers of the rows in which text had to be cut."""
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("answers")
    sheet.freeze_panes = "A2"
    rows = iter(rows)
    first = list(islice(rows, _ROWS_MEASURED))  # The widths are written before any row.
    for index, column in enumerate(columns):
        longest = max((len(cell_text(row[index])) for row in first), default=0)
        sheet.column_dimensions[get_column_letter(index + 1)].width = column_width(column, longest)
    header = [_stored_cell(sheet, escaped(column), "s") for column in columns]
    for cell in header:
        cell.font = Font(bold=True)
    try:
        sheet.append(header)
        line, cut = 1, []
        for line, row in enumerate(chain(first, rows), 2):
            sheet.append([_cell(sheet, value) for value in row])
            if any(map(_is_cut, row)):
                cut.append(line)
        sheet.auto_filter.ref = f"A1:{get_column_letter(len(columns))}{line}"
    finally:
        sheet.close()  # Also after a fault, or its writer complains at exit.
    packed = io.BytesIO()  # On a full disk, openpyxl would leave its archive open, and that too would complain.
    book.save(packed)
    path.write_bytes(packed.getbuffer())
    return cut


def column_width(name: str, longest: int = 0) -> int:
    return min(
        max(len(name) + 5, longest + 2, 12), _WIDEST_COLUMN
    )  # The name shares its cell with the filter's button.


def escaped(text: str) -> str:
    """As a workbook stores it, and cut to what a cell holds."""
    return _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", _fitted(text))


def _fitted(text: str) -> str:
    if text.isascii():
        return text[:MAX_CELL_CHARACTERS]
    whole = text.encode("utf-8", "backslashreplace").decode()
    return whole.encode("utf-16-le")[: 2 * MAX_CELL_CHARACTERS].decode("utf-16-le", "ignore")  # An emoji counts twice.


def _is_cut(value: object) -> bool:
    return not _is_native(value) and len(_fitted(text := cell_text(value))) < len(text)


def _cell(sheet: Any, value: object) -> object:
    if not _is_native(value):
        return _stored_cell(sheet, escaped(cell_text(value)), "s")
    if isinstance(value, float) and float(f"{value:.16g}") != value:  # openpyxl would write only 16 digits.
        return _stored_cell(sheet, repr(value), "n")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date()  # A workbook has no plain dates: they are read as midnights, and would be shown so.
    return value


def _is_native(value: object) -> bool:
    """Whether a workbook has a type that holds it exactly."""
    if isinstance(value, int | Decimal):
        return len(str(value)) <= 15  # Excel rounds away further digits.
    if isinstance(value, datetime.date) and (value.year, value.month) < _FIRST_MONTH:
        return False
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        microseconds = getattr(value, "microsecond", 0) or getattr(value, "microseconds", 0)
        return getattr(value, "tzinfo", None) is None and not microseconds % 1000
    return value is None or (isinstance(value, float) and math.isfinite(value))


def _stored_cell(sheet: Any, stored: str, kind: str) -> Any:
    """Past openpyxl's setter, which takes "=…" for a formula and "#N/A" for an error, and counts escapes as text."""
    cell: Any = WriteOnlyCell(sheet)
    cell._value, cell.data_type = stored, kind
    return cell
