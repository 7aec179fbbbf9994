"""Writing XLSX, with text kept as text."""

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
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_workbook(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> list[int]:
    """Gives the numbers of the rows in which text had to be cut."""
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("answers")
    sheet.freeze_panes = "A2"
    rows = iter(rows)
    first = list(islice(rows, _ROWS_MEASURED))  # The widths are written before any row.
    for index, column in enumerate(columns):
        longest = max((len(cell_text(row[index])) for row in first), default=0)
        width = max(len(column) + 5, longest + 2, 12)  # The header shares its cell with the filter's button.
        sheet.column_dimensions[get_column_letter(index + 1)].width = min(width, _WIDEST_COLUMN)
    header = [_text_cell(sheet, column) for column in columns]
    for cell in header:
        cell.font = Font(bold=True)
    try:
        sheet.append(header)
        line, cut = 1, []
        for line, row in enumerate(chain(first, rows), 2):
            if not _append(sheet, row):
                cut.append(line)
        sheet.auto_filter.ref = f"A1:{get_column_letter(len(columns))}{line}"
    finally:
        sheet.close()  # Also after a fault, or its writer complains at exit.
    packed = io.BytesIO()  # On a full disk, openpyxl would leave its archive open, and that too would complain.
    book.save(packed)
    path.write_bytes(packed.getbuffer())
    return cut


def _append(sheet: Any, row: Sequence[object]) -> bool:
    """Whether every cell fitted."""
    values = [value if _is_native(value) else _xml_text(value) for value in row]
    sheet.append([_cell(sheet, value) for value in values])
    return not any(isinstance(value, str) and len(value) > MAX_CELL_CHARACTERS for value in values)


def _cell(sheet: Any, value: object) -> object:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date()  # A workbook has no plain dates: they are read as midnights, and would be shown so.
    return _text_cell(sheet, value) if isinstance(value, str) else value


def _is_native(value: object) -> bool:
    if isinstance(value, int | Decimal):
        return len(str(value)) <= 15  # Excel rounds away further digits.
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return getattr(value, "tzinfo", None) is None
    return value is None or (isinstance(value, float) and math.isfinite(value))


def _xml_text(value: object) -> str:
    text = cell_text(value).encode("utf-8", "backslashreplace").decode()
    return _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def _text_cell(sheet: Any, text: str) -> Any:
    cell = WriteOnlyCell(sheet, _xml_text(text))
    cell.data_type = "s"  # openpyxl takes "=…" for a formula and "#N/A" for an error.
    return cell
