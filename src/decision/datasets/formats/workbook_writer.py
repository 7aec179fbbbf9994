"""Writing a plain XLSX sheet, with text kept as text."""

import datetime
import io
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Alignment, Font
from openpyxl.styles.numbers import FORMAT_TEXT
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from decision.datasets.rows import cell_text

MAX_SHEET_ROWS = 1_048_575  # Below the header.
MAX_SHEET_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767

_ROWS_MEASURED = 200
_WIDEST_COLUMN = 80
_WRAPPED = Alignment(wrap_text=True, vertical="top")
_FIRST_MONTH = (1900, 3)  # Before it, Excel has no dates, or counts a 29 February that never was.
_NOT_XML = "\x00-\x08\x0b-\x1f\ufffe\uffff"  # With the carriage return, which XML reads as a line feed.
# A workbook stores each of those as _x000D_ or the like. So text that would read as such has its underscore escaped.
_NEEDS_ESCAPE = re.compile(f"[{_NOT_XML}]|_(?=x[0-9A-Fa-f]{{4}}[_{_NOT_XML}])")


def write_workbook(
    path: Path,
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    choices: Mapping[int, Sequence[str]] | None = None,
) -> list[int]:
    """Gives the numbers of the rows in which text had to be cut. ``choices`` are drop-down lists, by column from 0."""
    choices = choices or {}
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("answers")
    sheet.freeze_panes = "A2"
    rows = iter(rows)
    first = list(islice(rows, _ROWS_MEASURED))  # The widths are written before any row.
    for index, column in enumerate(columns):
        longest = max(map(len, [*(cell_text(row[index]) for row in first), *choices.get(index, ())]), default=0)
        sheet.column_dimensions[get_column_letter(index + 1)].width = column_width(column, longest)
    header = [_stored_cell(sheet, escaped(column), "s") for column in columns]
    for cell in header:
        cell.font = Font(bold=True)
    try:
        sheet.append(header)
        line, cut = 1, []
        for line, row in enumerate(chain(first, rows), 2):
            cells = [_cell(sheet, value) for value in row]
            sheet.append(_for_reading(sheet, cells, choices) if choices else cells)
            if any(map(_is_cut, row)):
                cut.append(line)
        sheet.auto_filter.ref = f"A1:{get_column_letter(len(columns))}{line}"
        if choices:
            _add_lists(book, sheet, choices, line)
    finally:
        sheet.close()  # Also after a fault, or its writer complains at exit.
    packed = io.BytesIO()  # On a full disk, openpyxl would leave its archive open, and that too would complain.
    book.save(packed)
    path.write_bytes(packed.getbuffer())
    return cut


def _for_reading(sheet: Any, cells: list[Any], choices: Collection[int]) -> list[Any]:
    """Long text is wrapped, and what is typed into a list's cell stays text, though it may look like a date."""
    for index, cell in enumerate(cells):
        if index in choices:
            cells[index] = WriteOnlyCell(sheet) if cell is None else cell
            cells[index].number_format = FORMAT_TEXT
        elif isinstance(cell, Cell):
            cell.alignment = _WRAPPED
    return cells


def _add_lists(book: Any, sheet: Any, choices: Mapping[int, Sequence[str]], last_line: int) -> None:
    """The words lie on a hidden sheet, since a list that is spelled out holds 255 characters and no comma."""
    words = book.create_sheet("options")
    words.sheet_state = "hidden"
    for line in zip_longest(*choices.values()):
        words.append([_cell(words, word) for word in line])
    words.close()
    for at, (index, each) in enumerate(choices.items(), 1):
        source, target = get_column_letter(at), get_column_letter(index + 1)
        rule = DataValidation("list", f"options!${source}$1:${source}${len(each)}", allow_blank=True)
        # Only a warning, since the person may have a new option in mind.
        rule.showErrorMessage, rule.errorStyle, rule.error = True, "warning", "This is not one of the options."
        rule.add(f"{target}2:{target}{max(2, last_line)}")
        sheet.data_validations.append(rule)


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
