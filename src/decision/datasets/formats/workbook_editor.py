"""A copy of a workbook with columns filled in on one sheet. Every other part of the file is copied byte for byte.

openpyxl cannot do this: it drops the results of formulas, and whatever it does not know, such as shapes and slicers.
"""

import posixpath
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape, unescape
from itertools import chain
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from openpyxl.worksheet.cell_range import CellRange

from decision.datasets.formats.sheet_xml import SheetXml, UneditableError, area, attribute, changed, elements
from decision.datasets.formats.workbook_writer import MAX_SHEET_COLUMNS, column_width, escaped
from decision.datasets.rows import Rows
from decision.support.limits import MAX_EDITED_SHEET_BYTES

_TYPES = "[Content_Types].xml"
_MAIN_TYPE = re.compile(rb"application/vnd\.[\w.-]+\.main\+xml")
_XLSX_TYPE = b"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"
# By a word in the part's name. An .xlsx file may hold no macros, and a signature is void once a cell changes.
_LOST = {"vbaProject": "macros", "_xmlsignatures": "digital signature"}
_LINK, _FILTER = elements("Relationship"), elements("autoFilter")


class WorkbookEditor:
    """Creating one raises ``UneditableError`` if ``columns`` cannot be put on the sheet. Those it lacks are added."""

    def __init__(self, book: ZipFile, rows: Rows, columns: Sequence[str]) -> None:
        if rows.header_row is None:
            raise UneditableError("it has no header row for the new columns' names")
        self._book, self._name, self._header_line = book, rows.name, rows.header_row
        self._edited: dict[str, bytes] = {}  # By part.
        self.warnings: list[str] = []  # What could not be kept as it was.
        self._dropped = list(_LOST)  # Words in the names of the parts that are left out.
        self._total_lines: set[int] = set()
        try:
            self._find_sheet(rows.sheet)
            self._place(rows.positions, columns)
        except (KeyError, ValueError, TypeError, StopIteration):
            raise UneditableError("its parts are of an unusual kind") from None
        self._drop_parts()

    def _find_sheet(self, title: str | None) -> None:
        book = self._book
        self._main = next(part for kind, part in self._links("").values() if kind == "officeDocument")
        sheets = list(elements("sheet").finditer(book.read(self._main)))
        titles = [unescape(attribute(sheet, "name").decode(errors="replace")) for sheet in sheets]
        self._index = titles.index(title or "")
        self._part = self._links(self._main)[attribute(sheets[self._index], r"\w+:id")][1]
        if book.getinfo(self._part).file_size > MAX_EDITED_SHEET_BYTES:
            raise UneditableError(f"its sheet unpacks to over {MAX_EDITED_SHEET_BYTES >> 20} MiB")
        self._sheet = SheetXml(book.read(self._part))
        self._tables = [part for kind, part in self._links(self._part).values() if kind == "table"]

    def _place(self, positions: Mapping[str, int], columns: Sequence[str]) -> None:
        """``positions`` are those of the sheet's columns, from 0."""
        last_named = max(positions.values()) + 1
        self._last_old = max(last_named, self._sheet.last_column(self._header_line))
        new = [column for column in columns if column not in positions]
        if self._last_old + len(new) > MAX_SHEET_COLUMNS:
            raise UneditableError("its sheet has no free columns on the right")
        self._new = {column: at for at, column in enumerate(new, self._last_old + 1)}
        self._positions = {column: at + 1 for column, at in positions.items()} | self._new
        self._header_style = self._sheet.style_at(self._header_line, last_named)
        for part in self._tables:
            self._widen_table(part)
        if new:
            self._widen_sheet()
        if len(new) < len(columns):  # A formula may count the old answers, or be among them.
            self._dropped.append("calcChain")  # The list of formulas, which Excel makes again.
            self._edit(self._main, "calcPr", lambda each: changed(each, fullCalcOnLoad=1))

    def write(self, path: Path, rows: Iterable[tuple[int, Mapping[str, object]]]) -> None:
        """``rows`` gives, for ascending lines, the cells to set by column."""
        header = self._header_line, {column: column for column in self._new}
        edits = (
            (line, {self._positions[column]: value for column, value in cells.items()})
            for line, cells in chain([header], rows)
            if line not in self._total_lines
        )
        # Closed inside the file, so that after a fault neither complains at exit.
        with path.open("wb") as file, ZipFile(file, "w", ZIP_DEFLATED) as copy:
            for part in dict.fromkeys(self._book.namelist()):
                if any(word in part for word in self._dropped):
                    continue
                with copy.open(part, "w") as target:
                    if part == self._part:
                        target.writelines(self._sheet.pieces(edits, self._style))
                    elif part in self._edited:
                        target.write(self._edited[part])
                    else:
                        with self._book.open(part) as source:
                            shutil.copyfileobj(source, target)
        if lines := self._sheet.formula_lines:
            kept = f"a formula among the answers is kept, in place of the new value ({len(lines):,} in all)"
            self.warnings.append(f"{self._name}:{lines[0]}: {kept}.")

    def _style(self, line: int, column: int) -> bytes | None:
        """A new column's cells are plain, since a neighbour's format could show a probability as a date."""
        if column <= self._last_old:
            return None
        return self._header_style if line == self._header_line else b""

    def _links(self, part: str) -> dict[bytes, tuple[str, str]]:
        """The kind and name of each part that this one refers to, by id."""
        folder, file = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{file}.rels")
        links = {}
        for link in _LINK.finditer(self._book.read(listing) if listing in self._book.namelist() else b""):
            target = posixpath.normpath(posixpath.join("/", folder, unescape(attribute(link, "Target").decode())))
            links[attribute(link, "Id")] = posixpath.basename(attribute(link, "Type").decode()), target.lstrip("/")
        return links

    def _edit(self, part: str, element: str, change: Callable[[re.Match[bytes]], bytes]) -> None:
        self._edited[part] = elements(element).sub(change, self._edited.get(part) or self._book.read(part))

    def _widened(self, cells: CellRange) -> CellRange:
        right = max(cells.max_col, *self._new.values())
        return CellRange(min_col=cells.min_col, min_row=cells.min_row, max_col=right, max_row=cells.max_row)

    def _with_new_columns(self, element: re.Match[bytes]) -> bytes:
        return changed(element, ref=self._widened(area(element)).coord)

    def _widen_sheet(self) -> None:
        """The filter takes the new columns in, or sorting by it would part the rows from their answers."""
        sheet = self._sheet
        sheet.show_columns({at: column_width(column) for column, at in self._new.items()})
        sheet.head = elements("dimension").sub(self._with_new_columns, sheet.head)
        found = _FILTER.search(sheet.tail)
        if not found or not attribute(found, "ref") or area(found).min_row != self._header_line:
            return
        sheet.tail = sheet.tail.replace(found[0], self._with_new_columns(found))
        fixed = re.sub(r"([A-Z]+)(\d+)", r"$\1$\2", self._widened(area(found)).coord).encode()

        def rename(name: re.Match[bytes]) -> bytes:
            key = attribute(name, "name"), attribute(name, "localSheetId")
            if key != (b"_xlnm._FilterDatabase", b"%d" % self._index) or b"!" not in (name["content"] or b""):
                return name[0]
            return changed(name, name["content"].rpartition(b"!")[0] + b"!" + fixed)

        self._edit(self._main, "definedName", rename)

    def _widen_table(self, part: str) -> None:
        table = elements("table").search(self._book.read(part))
        if not table or (cells := area(table)).min_row != self._header_line:
            return
        if attribute(table, "totalsRowCount") not in (b"", b"0"):
            self._total_lines.add(cells.max_row)  # The table states what its cells in this row hold.
        if not self._new:
            return
        old = list(elements("tableColumn").finditer(table[0]))
        names = [*(unescape(attribute(each, "name").decode()) for each in old), *self._new]
        is_plain = attribute(table, "tableType") in (b"", b"worksheet")  # A query owns the columns of its table.
        if cells.max_col != self._last_old or not is_plain or len({*map(str.casefold, names)}) < len(names):
            effect = "so sorting that table leaves them behind"
            self.warnings.append(f"{self._name}: the answers cannot join the table at {cells.coord}, {effect}.")
            return
        ids = enumerate(self._new, max(int(attribute(each, "id")) for each in old) + 1)
        quoted = {at: escape(escaped(name)).replace("\n", "_x000a_").encode() for at, name in ids}
        added = b"".join(b'<%stableColumn id="%d" name="%s"/>' % (table["prefix"], *each) for each in quoted.items())
        self._edit(part, "tableColumns", lambda each: changed(each, each["content"] + added, count=len(names)))
        self._edit(part, "autoFilter", self._with_new_columns)
        self._edit(part, "table", self._with_new_columns)

    def _drop_parts(self) -> None:
        def unless_dropped(element: re.Match[bytes]) -> bytes:
            return b"" if any(word.encode() in element[0] for word in self._dropped) else element[0]

        parts = self._book.namelist()
        self._edited[_TYPES] = _MAIN_TYPE.sub(_XLSX_TYPE, self._book.read(_TYPES))
        if lost := [what for word, what in _LOST.items() if any(word in part for part in parts)]:
            self.warnings.append(f"{self._name}: the output is without its {' and '.join(lost)}.")
        if any(word in part for word in self._dropped for part in parts):
            for element in ("Override", "Default"):
                self._edit(_TYPES, element, unless_dropped)
            for part in (part for part in parts if part.endswith(".rels")):
                self._edit(part, "Relationship", unless_dropped)
