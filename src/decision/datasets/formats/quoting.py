"""Splitting delimited text into rows and cells, however its writer treated quotes.

A writer doubles a quote inside a cell, puts a backslash before it, or does nothing. In the last case a cell that
begins with a quote seems to run on through the following rows, which must not be lost in it.
"""

import csv
import logging
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from decision.datasets.formats.header import GridRow
from decision.datasets.labels import fold_name
from decision.datasets.names import CODE
from decision.datasets.text import Span
from decision.support.errors import InputError, LimitError
from decision.support.limits import MAX_RECORD_BYTES

logger = logging.getLogger(__name__)

_ESCAPED = re.compile(r"\\(.)")
_DIGITS = re.compile(r"\d+")
_REMEDY = 'Put the whole cell in quotes, and write a quote inside it as "".'
_TRIES = 3  # At reading backslashes as escapes. Each may scan far ahead.
_DOUBTS = 10  # The most cells that are pointed out because they may hold rows.
_BROKEN_LINES = 100  # The most that one cell with a bare quote in it is taken to have.
_MOST_LINES = 0.9  # Of those between two stray quotes, the share that are whole rows. Any table has a few bad ones.


class RowSplitter:
    """Rows from ``pieces`` of lines. ``width`` is the table's number of cells, and ``finish`` gives a span's text.

    Warnings are led by the file's ``name``, and without one there are none.
    ``csv.reader`` could split rows too, but it would either hold a giant one whole or lose its place after it.
    """

    def __init__(
        self, name: str | None, pieces: Iterator[str], finish: Callable[[Span], str], delimiter: str, width: int
    ) -> None:
        self.backslashes = False  # Whether they escape quotes.
        self.options: Collection[str] = ()  # Of the questions, as ``fold_name`` gives them.
        self._name, self._pieces, self._finish = name, pieces, finish
        self._delimiter, self._width = delimiter, width
        self._returned: deque[str] = deque()  # Pieces to read again.
        self._line = 1
        self._tries, self._doubts = _TRIES, _DOUBTS
        mark = re.escape(delimiter)
        self._quoted_cell = re.compile(rf'(?<![^{mark}])"(?:[^"]++|"")*+"')
        self._loose_cell = re.compile(rf'(?:"(.*?)"|([^{mark}]*)){mark}', re.DOTALL)

    def __iter__(self) -> Iterator[GridRow]:
        while True:
            span, closed = self._take()
            if not span.size:
                return
            try:
                content = self._finish(span).removesuffix("\n")
            except InputError as error:
                yield self._unreadable(span, closed, error)
                continue
            if '"' in content:
                yield from self._with_quotes(span, closed, content)
            else:
                yield GridRow(span.line, content.split(self._delimiter), size=span.size)

    def _take(self, *, one_line: bool = False) -> tuple[Span, bool]:
        """The next row's text, and whether its quotes were closed."""
        span = Span(self._line)
        quoted, just_closed, before = False, False, "\n"  # The last character so far that is not a space.
        may_stop = True
        while piece := (self._returned.popleft() if self._returned else next(self._pieces, "")):
            span.add(piece)
            if span.line == self._line and not quoted and piece[-1] == "\n" and '"' not in piece:  # Most rows.
                self._line += 1
                break
            for index, part in enumerate((_ESCAPED.sub("_", piece) if self.backslashes else piece).split('"')):
                if index:  # A quote opens only at the start of a cell, or right after another, as the second of a pair.
                    quoted, just_closed = not quoted and (just_closed or before in (self._delimiter, "\n")), quoted
                    before = '"'
                if part:
                    before, just_closed = part.rstrip(" ")[-1:] or before, False
            if piece[-1] == "\n":
                self._line += 1
                if one_line or not quoted:
                    break
                if may_stop and span.size > MAX_RECORD_BYTES // 2:  # While all of it is still kept.
                    may_stop = False
                    if self._ran_together("".join(span.parts[:1000])):
                        break
        return span, not quoted

    def _return(self, pieces: Sequence[str]) -> None:
        self._returned.extendleft(reversed(pieces))
        self._line -= sum(piece[-1] == "\n" for piece in pieces)

    def _with_quotes(self, span: Span, closed: bool, content: str) -> Iterator[GridRow]:
        cells = self._cells(content)
        if '\\"' in content and len(cells or ()) != self._width and self._try_backslashes(span):
            return
        joined = cells is not None and "\n" in content and self._ran_together(content)
        # In two columns, a numbered list inside a cell looks the same, and CSV says that it is one.
        if cells is not None and (not joined or (self._width == 2 and self._delimiter != "\t")):
            if self._doubts and (joined or ("\n" in content and self._may_be_rows(content))):
                self._doubts -= 1
                cause = "the next lines look like rows, but are inside this row's quotes and are read as its text"
                self._warn(f"{self._name}:{span.line}: {cause}. If they are rows: {_REMEDY}")
            yield GridRow(span.line, cells, size=span.size)
        elif "\n" in content and (cells is not None or self._are_rows(content.split("\n"))):
            yield from self._line_by_line(span, content, paired=cells is not None)
        elif self._delimiter == "\t" and "\n" not in content:  # Many programs write TSV with no quoting at all.
            yield GridRow(span.line, content.split("\t"), size=span.size)
        else:
            yield self._broken(span, closed, content)

    def _warn(self, message: str) -> None:
        if self._name:
            logger.warning("%s", message)

    def _cells(self, content: str) -> list[str] | None:
        """None where the quotes make no sense."""
        mark = self._delimiter
        spaced = f'{mark} "' in content or f'{mark}  "' in content or content.startswith(" ")
        spaced = spaced and bool(re.search(rf'(^|{re.escape(mark)}) +"', self._quoted_cell.sub("_", content)))
        escape = "\\" if self.backslashes else None
        if escape:  # Any other backslash stands for itself, as in C:\temp.
            content = _ESCAPED.sub(lambda found: found[0] if found[1] in f'\\"{mark}' else f"\\{found[0]}", content)
        try:
            return next(csv.reader([content], delimiter=mark, strict=True, skipinitialspace=spaced, escapechar=escape))
        except csv.Error:
            return None

    def _try_backslashes(self, span: Span) -> bool:
        """Whether the row is whole with them as escapes. If so, it is to be read again, and the rest in that way."""
        if self.backslashes or not self._tries:
            return False
        self.backslashes, self._tries = True, self._tries - 1
        self._return(span.parts)
        again, _ = self._take()
        if again.size > MAX_RECORD_BYTES:
            raise LimitError(f'{self._name}:{span.line}: \\" leaves a quote open for the rest of the file. {_REMEDY}')
        self._return(again.parts)
        self.backslashes = len(self._cells(again.text().removesuffix("\n")) or ()) == self._width
        if not self.backslashes:
            self._take()
        return self.backslashes

    def _ran_together(self, content: str) -> bool:
        """Whether a quote that begins one row's cell and a quote that ends another's only happen to pair up."""
        lines, even = self._even_lines(content, prose_if=any)
        if len(even) < 2:
            return False
        labelled = self._has_label_column(even) if self._width > 2 else None
        if len(even) < (0.6 if labelled else _MOST_LINES) * lines:
            return False
        ids = [cells[0] for cells in even]
        are_ids, has_pairs = all(map(CODE.fullmatch, ids)), '""' in content
        if self._width == 2 and not (are_ids or self._are_labelled_alike(even)):
            return False
        if self._delimiter == "\t":
            return are_ids or not (CODE.fullmatch(ids[0]) or has_pairs)
        # Text often has commas, so lines of the right width prove little without labels or similar ids.
        are_similar = len({_DIGITS.sub("0", each) for each in ids}) == 1 or len(set(map(len, ids))) == 1
        return (are_ids and are_similar if labelled is None else labelled) and not has_pairs

    def _may_be_rows(self, content: str) -> bool:
        """Whether so many of a cell's lines have the table's width that the user should look."""
        lines, even = self._even_lines(content, prose_if=all)
        fewest = 2 if all(CODE.fullmatch(cells[0]) for cells in even) else 3
        return self._width > 2 and fewest <= len(even) > lines / 2 and '""' not in content

    def _even_lines(self, content: str, prose_if: Callable[[Iterable[bool]], bool]) -> tuple[int, list[list[str]]]:
        """How many lines there are, and the cells of those that would be whole rows.

        Prose has a space after its commas, and a table has one everywhere or nowhere.
        """
        lines = [line.split(self._delimiter) for line in content.split("\n") if line]
        even = [cells for cells in lines if len(cells) == self._width > 1]
        spaces = [[cell.startswith(" ") for cell in cells[1:]] for cells in even]
        if self._delimiter != "\t" and sum(map(all, spaces)) < len(lines):
            even = [cells for cells, its in zip(even, spaces, strict=True) if not prose_if(its)]
        return len(lines), even

    def _has_label_column(self, lines: Sequence[Sequence[str]]) -> bool | None:
        """False where one row's own label stands above or below other text, and None where labels do not tell."""
        found = None
        for column in zip(*lines[:_BROKEN_LINES], strict=True):
            labels = sum(fold_name(cell[:200]) in self.options and not cell.strip().isdecimal() for cell in column)
            others = sum(bool(cell.strip()) for cell in column) - labels
            if labels > max(1, others):
                return True
            found = False if labels == 1 <= others else found
        return found

    def _are_labelled_alike(self, lines: Sequence[Sequence[str]]) -> bool:
        """A short list inside a cell has two columns too. Of rows, most have a label or else none does."""
        labelled = [any(not cell or fold_name(cell[:200]) in self.options for cell in cells) for cells in lines]
        return not any(labelled) or 2 * sum(labelled) > len(lines)

    def _are_rows(self, lines: Sequence[str]) -> bool:
        """Whether most of the lines after the first are rows in their own right."""
        widths = [len(self._cells(line) or line.split(self._delimiter)) for line in lines[1:1000] if line]
        return 2 * widths.count(self._width) > len(widths)

    def _line_by_line(self, span: Span, content: str, *, paired: bool) -> Iterator[GridRow]:
        *lines, last = content.split("\n")
        if paired:
            cause = f"lines {span.line} to {span.line + len(lines)} are read as rows, though quotes seem to join them"
            self._warn(f"{self._name}: {cause}.")
            lines.append(last)
        else:  # It may begin a cell of several lines.
            ends = [at for at, piece in enumerate(span.parts[:-1]) if piece[-1] == "\n"]
            self._return(span.parts[ends[-1] + 1 :])
        for number, line in enumerate(lines, span.line):
            cells, error = self._cells(line) if line else [], None
            if cells is None:
                cells = line.split(self._delimiter)
                if not paired and self._delimiter != "\t":
                    error = InputError(f"a quote is never closed. {_REMEDY}")
            yield GridRow(number, cells, error, len(line))

    def _broken(self, span: Span, closed: bool, content: str) -> GridRow:
        """A row with a bare quote inside a quoted cell, and the lines that hold the rest of its cells."""
        for _ in range(_BROKEN_LINES):
            if not closed or (len(self._loose_cells(content)) >= self._width and content.count('"') % 2 == 0):
                break
            following, _ = self._take(one_line=True)
            line = "".join(following.parts).removesuffix("\n")
            if not following.size or len(line.split(self._delimiter)) >= self._width:
                self._return(following.parts)
                break
            content += f"\n{line}"
        cause = "text follows a closing quote" if closed else "a quote is never closed"
        lines = content.count("\n")
        extent = f", so lines {span.line} to {span.line + lines} ran together" if lines else ""
        return GridRow(span.line, self._loose_cells(content), InputError(f"{cause}{extent}. {_REMEDY}"), len(content))

    def _loose_cells(self, content: str) -> list[str]:
        """A bad row's cells with their text unchanged. Only a quote before a delimiter closes a cell."""
        if len(content) > 100_000:  # The pattern may scan to the end once for each cell.
            return content.split(self._delimiter)
        return [inside or bare for inside, bare in self._loose_cell.findall(content + self._delimiter)]

    def _unreadable(self, span: Span, closed: bool, error: InputError) -> GridRow:
        if isinstance(error, LimitError):
            # What lies before the giant cell, such as the id, still tells the user which row this was.
            cause = "" if closed else " A quote on this line is never closed, so the rest of the file is in this row."
            beginning = next(csv.reader([span.beginning()], delimiter=self._delimiter))
            return GridRow(span.line, beginning[:-1], LimitError(error.message + cause))
        content = span.text().removesuffix("\n")
        return GridRow(span.line, self._cells(content) or self._loose_cells(content), error)
