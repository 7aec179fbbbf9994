"""The XML of one worksheet, edited as bytes, so that all that is not edited stays exactly as it was."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from xml.sax.saxutils import escape

from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from decision.datasets.formats.workbook_writer import escaped
from decision.datasets.rows import cell_text

_COLUMN_LETTERS = re.compile(rb"[A-Z]+")


class UneditableError(Exception):
    """Its message says why, in words that follow "since"."""


def elements(name: str) -> re.Pattern[bytes]:
    """Finds the elements of this name, which must not nest, under any namespace prefix."""
    start = rb"""<(?P<prefix>(?:\w+:)?)%s\b(?P<attributes>(?:[^>"'/]|"[^"]*"|'[^']*')*+)""" % name.encode()
    return re.compile(start + rb"(?:/>|>(?P<content>.*?)</(?P=prefix)%s\s*>)" % name.encode(), re.DOTALL)


def _attribute_pattern(name: str) -> bytes:
    return rb"""\s%s\s*=\s*(["'])(.*?)\1""" % name.encode()


def attribute(element: re.Match[bytes], name: str) -> bytes:
    found = re.search(_attribute_pattern(name), element["attributes"])
    return found[2] if found else b""


def changed(element: re.Match[bytes], content: bytes | None = None, /, **attributes: object) -> bytes:
    """The element with other content or attributes. An attribute of None is removed."""
    kept = element["attributes"]
    for name, value in attributes.items():
        kept = re.sub(_attribute_pattern(name), b"", kept) + (b"" if value is None else f' {name}="{value}"'.encode())
    tag = element[0][1 : element.start("attributes") - element.start()]
    content = element["content"] if content is None else content
    return b"<%s%s>%s</%s>" % (tag, kept, content, tag) if content else b"<%s%s/>" % (tag, kept)


def area(element: re.Match[bytes]) -> CellRange:
    return CellRange(attribute(element, "ref").decode())


_ROW, _CELL, _COLUMNS, _COLUMN = map(elements, ("row", "c", "cols", "col"))
_FILLED, _FORMULA = re.compile(rb">\s*[^<\s]"), re.compile(rb"<(?:\w+:)?f\b")
_CONSTANT = re.compile(rb"<(?:\w+:)?f\b(?![^>]*\bref=)[^>]*>(?:TRUE|FALSE)\(\)<")  # How LibreOffice saves a boolean.


class SheetXml:
    """``head`` and ``tail`` are the XML before and after the rows. Lines and columns count from 1."""

    def __init__(self, xml: bytes) -> None:
        data = elements("sheetData").search(xml)
        if not data or not data["content"] or b"<!" in xml or re.match(rb"[^>]*encoding=.(?!(?i:utf-?8))", xml):
            raise UneditableError("its sheet's XML is of an unusual kind")
        self._xml, self._prefix, self._span = xml, data["prefix"], data.span("content")
        self.head, self.tail = xml[: self._span[0]], xml[self._span[1] :]
        self.formula_lines: list[int] = []  # Where ``pieces`` left a formula in place of a value.

    def last_column(self, first_line: int) -> int:
        """The last that holds anything from this line down. A cell that is only coloured holds nothing."""
        merged = map(area, elements("mergeCell").finditer(self.tail))
        last = max((each.max_col for each in merged if each.max_row >= first_line), default=0)
        for line, row in self._rows():
            for column, cell in _cells(row) if line >= first_line else ():
                if column > last and (_FILLED.search(cell[0]) or _FORMULA.search(cell[0])):
                    last = column
        return last

    def style_at(self, line: int, column: int) -> bytes:
        cell = next((dict(_cells(row)).get(column) for at, row in self._rows() if at == line), None)
        return attribute(cell, "s") if cell else b""

    def show_columns(self, widths: Mapping[int, int]) -> None:
        """Give these adjacent columns their widths, though they were hidden."""
        first, last, prefix = min(widths), max(widths), self._prefix
        before, after = [], []
        for each in _COLUMN.finditer(self.head):
            low, high = int(attribute(each, "min")), int(attribute(each, "max"))
            before += [changed(each, max=min(high, first - 1))] if low < first else []
            after += [changed(each, min=max(low, last + 1))] if high > last else []
        new = [b'<%scol min="%d" max="%d" width="%d" customWidth="1"/>' % (prefix, at, at, widths[at]) for at in widths]
        head = _COLUMNS.sub(b"", self.head)
        at = head.rindex(b"<")  # The start of sheetData.
        self.head = b"%s<%scols>%s</%scols>%s" % (head[:at], prefix, b"".join(before + new + after), prefix, head[at:])

    def pieces(
        self, edits: Iterable[tuple[int, Mapping[int, object]]], style: Callable[[int, int], bytes | None]
    ) -> Iterator[bytes]:
        """The whole XML, with these values by line and column. Lines ascend. A style of None keeps the cell's own."""
        yield self.head
        rows, copied = self._rows(), self._span[0]
        for line, values in edits:
            row = next(row for at, row in rows if at == line)
            cells = dict(_cells(row))
            written = {
                column: cell[0] if attribute(cell, "r") else changed(cell, r=f"{get_column_letter(column)}{line}")
                for column, cell in cells.items()
            }
            for column, value in values.items():
                if (old := cells.get(column)) and _FORMULA.search(old[0]) and not _CONSTANT.search(old[0]):
                    self.formula_lines.append(line)  # A person typed it, and other cells may share it.
                    continue
                if (look := style(line, column)) is None:
                    look = attribute(old, "s") if old else b""
                written[column] = self._cell(line, column, value, look)
            yield self._xml[copied : row.start()]
            yield changed(row, b"".join(written[column] for column in sorted(written)), spans=None)
            copied = row.end()
        yield self._xml[copied : self._span[1]]
        yield self.tail

    def _rows(self) -> Iterator[tuple[int, re.Match[bytes]]]:
        line = 0
        for row in _ROW.finditer(self._xml, *self._span):
            before, line = line, int(float(attribute(row, "r") or line + 1))
            if line <= before:
                raise UneditableError(f"its row {line} is out of order")
            yield line, row

    def _cell(self, line: int, column: int, value: object, style: bytes) -> bytes:
        prefix = self._prefix.decode()
        start = f'<{prefix}c r="{get_column_letter(column)}{line}"' + (f' s="{style.decode()}"' if style else "")
        if value is None:
            return f"{start}/>".encode() if style else b""
        if isinstance(value, bool):
            return f'{start} t="b"><{prefix}v>{value:d}</{prefix}v></{prefix}c>'.encode()
        if isinstance(value, float):
            return f"{start}><{prefix}v>{value!r}</{prefix}v></{prefix}c>".encode()
        text = f'<{prefix}t xml:space="preserve">{escape(escaped(cell_text(value)))}</{prefix}t>'
        return f'{start} t="inlineStr"><{prefix}is>{text}</{prefix}is></{prefix}c>'.encode()


def _cells(row: re.Match[bytes]) -> Iterator[tuple[int, re.Match[bytes]]]:
    column = 0
    for cell in _CELL.finditer(row["content"] or b""):
        letters = _COLUMN_LETTERS.match(attribute(cell, "r"))
        column = column_index_from_string(letters[0].decode()) if letters else column + 1
        yield column, cell
