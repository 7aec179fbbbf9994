"""A document for a terminal: ``output.show(to_terminal(document))``."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table as RichTable
from rich.text import Text

from decision.reports.render import Beside, Document, Facts, Figures, Finding, Paragraph, Part, Section, Table
from decision.reports.render.text import printable

_STYLES = {"plain": "", "good": "green", "warn": "yellow", "bad": "red"}
_LONGEST_WHOLE_WORD = 20
_NARROWEST_PROSE = 24
_MARKS = {"plain": "-", "good": "+", "warn": "!", "bad": "x"}


def to_terminal(document: Document) -> RenderableType:
    heading = [_text(document.title, "bold"), *([_text(document.subtitle, "dim")] if document.subtitle else [])]
    return Group(*heading, *_parts(document.parts, after=document))


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style, overflow="fold")


def _parts(parts: Sequence[Part], after: object = None) -> Iterator[RenderableType]:
    for part in parts:
        if shown := _part(part):
            if after and not (isinstance(part, Finding) and isinstance(after, Finding)):
                yield Text()
            yield from shown
            after = part


def _part(part: Part) -> list[RenderableType]:
    match part:
        case Paragraph():
            return [_text(part.text)]
        case Finding():
            return [_grid([[Text(_MARKS[part.tone], f"bold {_STYLES[part.tone]}"), _text(part.text)]], gap=1)]
        case Figures():
            return [_grid([[_text(f.label), _text(f.value, "bold"), _text(f.note, "dim")] for f in part.items])]
        case Facts():
            return [_grid([[_text(name, "dim"), _text(value)] for name, value in part.items])]
        case Table():
            return [_Fitted(part), *([_text(part.caption, "dim")] if part.caption else [])]
        case Beside():
            return list(_parts(part.parts))
        case Section(detail=False) if inner := list(_parts(part.parts)):
            return [_text(part.title, "bold"), *inner]
    return []


def _grid(rows: Sequence[Sequence[Text]], gap: int = 2) -> RichTable:
    grid = RichTable.grid(padding=(0, gap))
    for row in rows:
        grid.add_row(*row)
    return grid


@dataclass(frozen=True)
class _Fitted:
    """A table of text that is too wide to keep its words whole is shown a row at a time."""

    table: Table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        header, cells = self.table.header, self.table.cells
        columns = [[row[index].text for row in cells] for index in range(len(header))]
        needed = sum(max(map(_narrowest, [title, *texts])) + 2 for title, texts in zip(header, columns, strict=True))
        if needed - 2 <= options.max_width or "r" in self.table.sides:
            yield _table(self.table)
            return
        for number, row in enumerate(cells):
            yield from [Text()] * bool(number)
            yield _grid([[_text(n, "dim"), _text(c.text, _STYLES[c.tone])] for n, c in zip(header, row, strict=True)])


def _narrowest(text: str) -> int:
    return max([min(len(text), _NARROWEST_PROSE), *map(len, text.split())])


def _table(table: Table) -> RichTable:
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim")
    cells = table.cells
    for index, (title, side) in enumerate(zip(table.header, table.sides, strict=True)):
        texts = [title, *(row[index].text for row in cells)]
        # In a narrow terminal, the columns that can break between words give way first.
        one_word = all(" " not in text and len(text) <= _LONGEST_WHOLE_WORD for text in texts)
        shown.add_column(_text(title), justify="right" if side == "r" else "left", overflow="fold", no_wrap=one_word)
    for row in cells:
        shown.add_row(*(_text(cell.text, _STYLES[cell.tone]) for cell in row))
    return shown
