"""Which of a grid's first rows is the header. Where two readings are sensible, the user is asked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from decision.datasets.labels import fold_name
from decision.datasets.names import Expected, is_prose
from decision.datasets.rows import cell_text
from decision.support.errors import InputError, quote
from decision.support.limits import MAX_RECORD_BYTES

_TOP_ROWS = 50
_DIGIT = re.compile(r"\d")
_DIGITS = re.compile(r"\d+")
_QUALTRICS = '{"ImportId":'  # Each cell of its third header row.
_SURVEY_MONKEY = "Open-Ended Response"  # In its second,
_SUBHEADINGS = frozenset({"Response", "Other (please specify)"})  # as are these, with nothing under the id.
_GAPS = frozenset({"na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown", "tbd", "-", "–", "?", "\\n"})


@dataclass(frozen=True, slots=True)
class GridRow:
    line: int
    cells: Sequence[Any]
    error: InputError | None = None
    size: int = 0
    shown: dict[int, str] | None = None  # By position: a workbook's numbers that look otherwise, such as 50%.

    @property
    def words(self) -> list[str]:
        return [cell_text(cell).strip().lstrip("\ufeff") for cell in self.cells]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.words))

    def matches(self, names: frozenset[str]) -> int:
        """How many of its cells are among these names."""
        return len({key for word in self.words if 0 < len(word) < 200 and (key := fold_name(word)) in names})

    def __str__(self) -> str:
        return f"line {self.line} ({quote(', '.join(word[:40] for word in self.words[:20] if word), 40)})"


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


def likeliest_header(top: Sequence[GridRow], expected: Expected) -> int:
    """The index of the first row with expected names, or else of the first that is too wide for a title."""
    filled = [row.filled for row in top]
    width, first = _width(top), _first_wide(top)
    named = []
    for index, row in enumerate(top):
        matches = row.matches(expected.names)
        widest_yet = all(above < filled[index] for above in filled[:index])
        fits = matches > 1 or (matches and filled[index] > width / 2 and widest_yet)
        if fits and (index <= first or not _Likeness.of(row, top[first + 1 :], expected).is_data):
            if filled[index] >= width and _is_sure(row, expected):
                return index
            named.append((_is_sure(row, expected), matches, -index))
    if named:
        return -max(named)[2]
    return 0 if filled[0] == top[0].matches(expected.names) == 1 else first  # One column, with delimiters in its text.


def find_header(top: Sequence[GridRow], expected: Expected) -> int | None:
    """The header's index, or None where the table has none. Rows above it are a title or notes."""
    at, first = likeliest_header(top, expected), _first_wide(top)
    row = top[at]
    if at > first:  # Rows as wide as the table's would be left out.
        above = [_Likeness.of(each, top[at + 1 :], expected) for each in top[first:at]]
        is_sure = _is_sure(row, expected)
        if is_sure and not any(each.is_data for each in above):
            return at
        if is_sure or not any(each.is_data for each in above):
            raise _undecided(f"the header could be {top[first]} or {row}")
        at, row = first, top[first]
    if _is_sure(row, expected) or second_headers(row, top[at + 1 :], in_doubt=False):
        return at
    likeness = _Likeness.of(row, top[at + 1 :], expected)
    if likeness.is_data and row.words != [str(index) for index in range(len(row.cells))]:  # As pandas numbers them.
        if _has_prose(row):
            return None
        if likeness.is_plainly_data:
            raise _undecided(f"{row} could be the header or a row of data")
    if top[at + 1 :] and row.filled < top[at + 1].filled and _is_like_names(top[at + 1], top[at + 2 :]):
        return at + 1
    return at


def second_headers(header: GridRow, below: Sequence[GridRow], *, in_doubt: bool) -> int:
    """How many rows right below the header only describe the columns further, as survey tools write them.

    With ``in_doubt``, a row that could as well be the header itself is an error.
    """
    for count, row in enumerate(below[:2], 1):
        if any(word.startswith(_QUALTRICS) for word in row.words):
            return count
    if not below or below[0].words == header.words:
        return 0
    words, table = below[0].words, [row.words for row in below[1:]]
    if _SURVEY_MONKEY in words or (not words[0] and _SUBHEADINGS.intersection(words)):
        return 1
    # A ticked box also repeats its column's name, but then no row has anything else there.
    repeats = sum(
        bool(name) and _squeezed(name) == _squeezed(word) and (not table or bool(set(_column(table, at)) - {word}))
        for at, (name, word) in enumerate(zip(header.words, words, strict=False))
    )
    is_like_names = _is_like_names(below[0], below[1:])
    is_reworded = repeats > 1 and not _has_prose(header) and not _Likeness.of(below[0], below[1:], Expected()).is_data
    if is_reworded or (repeats and is_like_names):
        return 1
    if in_doubt and is_like_names:
        raise _undecided(f"the header could be {header} or {below[0]}")
    return 0


@dataclass(frozen=True)
class _Likeness:
    """How a row's cells compare with the columns that other rows form."""

    numbered: tuple[int, ...]  # The columns of ids, numbers or dates in which it has such a value too,
    unnumbered: int  # and how many there are in which it has a word.
    recurring: int  # Its cells that others repeat, or that are options in a column of options.

    @classmethod
    def of(cls, row: GridRow, others: Sequence[GridRow], expected: Expected) -> "_Likeness":
        words = row.words
        table = [each for other in others if other is not row and (each := other.words) != words]
        numbered, unnumbered, recurring = [], 0, 0
        for at, word in enumerate(words):
            if not word or not (column := _column(table, at)):
                continue
            if set(column) == {word} and len(column) < len(table) and not _has_prose(row):  # A box, ticked in some.
                continue
            if all(map(_is_numbered, column)):
                unnumbered += not (_DIGIT.search(word) or word.lower() in _GAPS or words.count(word) > 1)
                numbered += [at] if _shape(word) in set(map(_shape, column)) else []
            else:
                is_option = [fold_name(each[:200]) in expected.options for each in (word, *column)]
                recurring += word in column or (is_option[0] and sum(is_option) > len(is_option) / 2)
        return cls(tuple(numbered), unnumbered, recurring)

    @property
    def is_data(self) -> bool:
        return len(self.numbered) + self.recurring > self.unnumbered

    @property
    def is_plainly_data(self) -> bool:
        """A header may have years above columns of figures, but hardly above the first."""
        return bool(self.recurring) or 0 in self.numbered


def _is_like_names(row: GridRow, below: Sequence[GridRow]) -> bool:
    """Whether it has words where the rows below have numbers, and no sentence or value in common with them."""
    likeness = _Likeness.of(row, below, Expected())
    if len(below) < 2 or row.error or likeness.numbered or likeness.recurring or not likeness.unnumbered:
        return False
    if likeness.unnumbered > 1 and not any(_DIGIT.search(word) for word in row.words):
        return True
    return not _has_prose(row) and all(map(_has_prose, below))


def _is_sure(row: GridRow, expected: Expected) -> bool:
    """Whether its names mark it as a header. Beside an option or a sentence, one such name may be a value."""
    sure = row.matches(expected.sure_names)
    if sure > 1 or row.matches(expected.names) == row.filled:
        return True
    others = GridRow(row.line, [word for word in row.words if fold_name(word[:200]) not in expected.sure_names])
    return bool(sure) and not row.matches(expected.options) and not _has_prose(others)


def _column(table: Sequence[Sequence[str]], at: int) -> list[str]:
    return [row[at] for row in table if at < len(row) and row[at]]


def _has_prose(row: GridRow) -> bool:
    return any(map(is_prose, row.words))


def _width(top: Sequence[GridRow]) -> int:
    """How many cells a row of the table fills."""
    return sorted(row.filled for row in top)[len(top) // 2]


def _first_wide(top: Sequence[GridRow]) -> int:
    width = _width(top)
    return next((index for index, row in enumerate(top) if row.filled > width / 2), 0)


def _is_numbered(word: str) -> bool:
    return len(word) <= 40 and word.count(" ") < 2 and bool(_DIGIT.search(word))


def _shape(word: str) -> str:
    return _DIGITS.sub("0", word[:40])


def _squeezed(word: str) -> str:
    return fold_name(word[:200]).replace(" ", "")


def _undecided(readings: str) -> InputError:
    return InputError(f"{readings}. Give the header's line with --header-row N, or pass --header-row none.")
