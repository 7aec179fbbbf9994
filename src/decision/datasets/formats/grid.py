"""A grid of cells as people lay it out: finding its header, and naming each row's cells."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from decision.datasets.labels import fold_name
from decision.datasets.rows import Record, cell_text
from decision.support.errors import InputError, quote
from decision.support.limits import MAX_RECORD_BYTES

logger = logging.getLogger(__name__)

_TOP_ROWS = 50


@dataclass(frozen=True, slots=True)
class GridRow:
    line: int
    cells: Sequence[Any]
    error: InputError | None = None
    size: int = 0

    @property
    def words(self) -> list[str]:
        return [cell_text(cell).strip().lstrip("\ufeff") for cell in self.cells]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.words))

    def matches(self, names: Collection[str]) -> int:
        """How many of its cells are among the names that a header is likely to have."""
        return len({key for word in self.words if len(word) < 200 and (key := fold_name(word)) in names})


def without_blanks(rows: Iterator[GridRow]) -> Iterator[GridRow]:
    return (row for row in rows if row.error or any(cell_text(cell).strip("\x1a").strip() for cell in row.cells))


def take_top(rows: Iterator[GridRow]) -> list[GridRow]:
    """The rows among which to look for the header."""
    top, size = [], 0
    for row in without_blanks(rows):
        top.append(row)
        size += row.size
        if len(top) == _TOP_ROWS or size > MAX_RECORD_BYTES:
            break
    return top


def find_header(top: Sequence[GridRow], names: Collection[str]) -> int:
    """The header's index. Rows above it are a title or notes, which have fewer cells or no likely name."""
    filled = [row.filled for row in top]
    width = sorted(filled)[len(filled) // 2]
    for index, row in enumerate(top):
        matches = row.matches(names)
        widest_yet = all(above < filled[index] for above in filled[:index])
        if matches > 1 or (matches and widest_yet and filled[index] > width / 2):
            return index
    if filled[0] == top[0].matches(names) == 1:  # One column, whose text has the delimiter in it.
        return 0
    return next((index for index, count in enumerate(filled) if count > width / 2), 0)


def read_grid(
    name: str, rows: Iterator[GridRow], names: Collection[str], *, delimited: bool
) -> tuple[tuple[str, ...], Iterator[Record]]:
    """The column names and the rows. In ``delimited`` text, a cell past the header means a stray delimiter."""
    if not (top := take_top(rows)):
        raise InputError(f"{name}: the file is empty.")
    at = find_header(top, names)
    for row in top[: at + 1]:
        if row.error:
            raise row.error.at(f"{name}:{row.line}")
    header, below = top[at], top[at + 1 :]
    if at:
        logger.info("%s: the header is on line %d. What is above it is left out.", name, header.line)
    words = header.words
    in_use = {index for row in below for index, word in enumerate(row.words) if word}
    columns: dict[str, int] = {}
    for index in range(len(words) if delimited else max(len(row.cells) for row in top[at:])):
        word = words[index] if index < len(words) else ""
        if word in columns:
            raise InputError(f"{name}:{header.line}: two columns are called {quote(word)}. Rename one.")
        if word or (index in in_use and not (delimited and not any(words[index:]))):
            columns[word or f"column {index + 1}"] = index
    return tuple(columns), _records(name, header, columns, chain(below, without_blanks(rows)), delimited)


def _records(
    name: str, header: GridRow, columns: dict[str, int], rows: Iterator[GridRow], delimited: bool
) -> Iterator[Record]:
    last, header_words = list(columns)[-1], header.words
    width = columns[last] + 1
    gaps = sorted(set(range(width)) - set(columns.values()))
    for row in rows:
        if len(columns) > 1 and row.cells[-1:] == header.cells[-1:] and row.words == header_words:
            continue  # Joined exports repeat their header.
        place, error = f"{name}:{row.line}", row.error
        fields = {column: row.cells[index] if index < len(row.cells) else None for column, index in columns.items()}
        unnamed = chain(gaps, range(width, len(row.cells)))
        if stray := [at for at in unnamed if at < len(row.cells) and cell_text(row.cells[at]).strip()]:
            remedy = "Put text that holds the delimiter in quotes, or name the column." if delimited else "Name it."
            shown = quote(cell_text(row.cells[stray[0]]))
            error = error or InputError(f"{shown} is in column {stray[0] + 1}, which has no header. {remedy}")
            # The row goes back to its owner with all of its text.
            fields[last] = " | ".join(map(cell_text, (fields[last], *(row.cells[at] for at in stray))))
        yield Record(place, fields, error.at(place) if error else None, row.size)
