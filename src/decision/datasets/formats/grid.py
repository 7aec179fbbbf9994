"""A grid of cells as people lay it out: naming its columns, and each row's cells."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, count, dropwhile

from decision.datasets.formats.header import GridRow, find_header, second_headers, take_top, without_blanks
from decision.datasets.names import Expected, is_prose
from decision.datasets.options import NO_HEADER
from decision.datasets.rows import Record, Rows, cell_text
from decision.support.errors import InputError, located, quote

logger = logging.getLogger(__name__)

_RULE = re.compile(r"(?=.*(--|==))[-=+:| ]{3,}")  # Under the header of Markdown, and of what database shells print.


def read_grid(name: str, kind: str, rows: Iterator[GridRow], expected: Expected, header_row: int | str | None) -> Rows:
    """``kind`` is "csv", where a cell past the header means a stray delimiter, or "xlsx"."""
    if isinstance(header_row, int):
        rows = dropwhile(lambda row: row.line < header_row, rows)
    top = take_top(rows)
    if isinstance(header_row, int) and (not top or top[0].line != header_row):
        raise InputError(f"{name}: --header-row: line {header_row} is blank, inside a cell, or past the end.")
    if not top:
        raise InputError(f"{name}: the file is empty.")
    header, further, below = _split_top(name, top, expected, header_row)
    words = header.words if header else []
    in_use = {index for row in below if not row.error for index, word in enumerate(row.words) if word}
    subheaded = {index for row in further for index, word in enumerate(row.words) if word}
    in_use |= subheaded
    if kind == "xlsx":
        width = max(len(words), max(in_use, default=0) + 1)
    elif header:
        width = max(index + 1 for index, word in enumerate(words) if word or not index or index in subheaded)
    else:
        width = Counter(len(row.cells) for row in below).most_common(1)[0][0]
    titles = {index: words[index] if index < len(words) else "" for index in range(width)}
    titles = {index: title or f"column {index + 1}" for index, title in titles.items() if title or index in in_use}
    columns = _distinct(titles) or {"column 1": 0}
    times = Counter(titles.values())
    repeated = {column: titles[index] for column, index in columns.items() if times[titles.get(index, "")] > 1}
    records = _records(name, header, columns, chain(below, without_blanks(rows)), kind == "csv")
    line = header.line if header else None
    return Rows(name, kind, records, tuple(columns), header_row=line, titles=repeated, positions=columns)


def _split_top(
    name: str, top: Sequence[GridRow], expected: Expected, header_row: int | str | None
) -> tuple[GridRow | None, Sequence[GridRow], Sequence[GridRow]]:
    """The header, any further rows of it, and the rows of data."""
    if header_row == NO_HEADER:
        return None, (), top
    with located(name):
        at = 0 if header_row else find_header(top, expected)
    if at is None:
        logger.info("%s: line %d is data, so there is no header. --header-row N names one.", name, top[0].line)
        return None, (), top
    header, below = top[at], top[at + 1 :]
    if below and _RULE.fullmatch("".join(below[0].words)):
        logger.info("%s: left out as a rule under the header: line %d.", name, below[0].line)
        below = below[1:]
    if header.error:
        raise header.error.at(f"{name}:{header.line}")
    for row in top[:at]:
        if row.error and row.filled >= header.filled:
            raise row.error.at(f"{name}:{row.line}")
    if at:
        logger.info("%s: the header is on line %d. What is above it is left out.", name, header.line)
    with located(name):
        is_labelled = bool(below and below[0].matches(expected.options))
        further = second_headers(header, below, in_doubt=header_row is None and not is_labelled)
    if further:
        lines = " and ".join(f"line {row.line}" for row in below[:further])
        logger.info("%s: left out as more of the header: %s.", name, lines)
    return header, below[:further], below[further:]


def _distinct(titles: dict[int, str]) -> dict[str, int]:
    """Each column's position by its name. The second that is called Sprint becomes "Sprint (2)"."""
    columns: dict[str, int] = {}
    taken = set(titles.values())
    numbers: dict[str, Iterator[int]] = {}
    for index, title in titles.items():
        if title in columns:
            free = (f"{title} ({number})" for number in numbers.setdefault(title, count(2)))
            title = next(each for each in free if each not in taken)
        columns[title] = index
    return columns


def _repeats(name: str, header: GridRow, row: GridRow) -> bool:
    """Joined exports repeat their header. Below one with the columns in other places, every row would be misread."""
    first, words = header.words, [word.strip('"') for word in row.words]  # Quotes after a byte-order mark are text.
    if first in (words, row.words):
        return True
    names = {word for word in first if any(map(str.isalpha, word))}
    moved = any(word in names and first[at : at + 1] != [word] for at, word in enumerate(words))
    if moved and len(names.intersection(words)) > max(1, len(first) / 2) and not any(map(is_prose, {*words} - names)):
        cause = f"{row} is a second header, with the columns in other places than {header}"
        raise InputError(f"{name}: {cause}. Save each table as a file of its own.")
    return False


def _records(
    name: str, header: GridRow | None, columns: dict[str, int], rows: Iterator[GridRow], delimited: bool
) -> Iterator[Record]:
    last, names = list(columns)[-1], {cell for cell in header.cells if cell} if header else set()
    width = columns[last] + 1
    gaps = sorted(set(range(width)) - set(columns.values()))
    for row in rows:
        if header and len(columns) > 1 and not names.isdisjoint(row.cells) and _repeats(name, header, row):
            continue
        place, error = f"{name}:{row.line}", row.error
        fields = {column: row.cells[index] if index < len(row.cells) else None for column, index in columns.items()}
        unnamed = chain(gaps, range(width, len(row.cells)))
        if stray := [at for at in unnamed if at < len(row.cells) and cell_text(row.cells[at]).strip()]:
            remedy = "Put text that holds the delimiter in quotes, or name the column." if delimited else "Name it."
            cell = quote(cell_text(row.cells[stray[0]]))
            error = error or InputError(f"{cell} is in column {stray[0] + 1}, which has no header. {remedy}")
            # The row goes back to its owner with all of its text.
            fields[last] = " | ".join(map(cell_text, (fields[last], *(row.cells[at] for at in stray))))
        shown = {column: row.shown[at] for column, at in columns.items() if at in row.shown} if row.shown else None
        yield Record(place, fields, error.at(place) if error else None, row.size, shown)
