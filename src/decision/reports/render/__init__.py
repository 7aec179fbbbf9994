"""A report is written once, as a document, and rendered for a terminal, as Markdown or as an HTML page.

All text in a document is plain. Each renderer escapes it, so users' text may go anywhere as it is.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Canvas: TypeAlias = "Axes"  # What a chart draws on.

SIGNATURE = "Written by decision"  # Near the top of every report file, so that a later report may replace it.

Tone: TypeAlias = Literal["plain", "good", "warn", "bad"]


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Finding:
    """A sentence that the reader should act on."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Figures:
    """A row of headline numbers."""

    items: Sequence[Figure]


@dataclass(frozen=True)
class Bar:
    """A share from 0 to 1, which the page draws beside a cell's text."""

    share: float
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Cell:
    text: str
    tone: Tone = "plain"
    bar: Bar | None = None


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    align: str = ""  # "l" or "r" for each column. By default the first is on the left, and the rest on the right.
    caption: str = ""

    @property
    def sides(self) -> str:
        return self.align or "l".ljust(len(self.header), "r")

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in self.rows]


@dataclass(frozen=True)
class Facts:
    """Names and values, such as provenance."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str  # How to read it.
    draw: Callable[[Canvas], None]  # Called only for the page, so that nothing else waits for matplotlib.


@dataclass(frozen=True)
class Charts:
    """Side by side, on the page only."""

    items: Sequence[Chart]


@dataclass(frozen=True)
class Matrix:
    """Counts of labels (rows) against answers (columns), on the page only."""

    labels: Sequence[str]
    counts: Sequence[Sequence[int]]
    caption: str = ""
    rest: str = ""  # The name of one more column, for the answers that have none of their own.


@dataclass(frozen=True)
class Beside:
    """Side by side where the page has room, and elsewhere one after the other."""

    parts: Sequence["Part"]


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence["Part"]
    detail: bool = False  # Left out of the terminal.
    folded: bool = False  # On the page, closed until it is clicked.


Part: TypeAlias = Paragraph | Finding | Figures | Table | Facts | Charts | Matrix | Beside | Section


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    parts: Sequence[Part]
