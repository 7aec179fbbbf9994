"""A document as one HTML page that loads nothing and runs no script."""

import io
import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from decision.reports.render import SIGNATURE, Chart, Document, Table
from decision.reports.render.text import printable

# In pixels. A table is laid out a row at a time where it has less room than the first of these that it fits in.
_TABLE_WIDTHS = (280, 350, 480, 640, 820, 1000)
_CHARACTER, _CELL_PADDING = 8, 14
_UNBROKEN, _NARROWEST_PROSE = 28, 20  # Characters: shorter text is not wrapped, and longer text keeps this many.


def to_html(document: Document) -> str:
    return _page().render(document=document, signature=SIGNATURE)


@cache
def _page() -> Template:
    environment = Environment(
        loader=PackageLoader("decision.reports.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["kind"] = lambda part: type(part).__name__
    environment.globals |= {"table_widths": _TABLE_WIDTHS, "unbroken": _UNBROKEN}
    environment.filters["room"] = _room
    environment.filters["svg"] = lambda chart: Markup(to_svg(chart))  # matplotlib escapes the text in it.
    return environment.get_template("page.html")


def _room(table: Table) -> int:
    """About the width that keeps its figures and names whole. The page has no script with which to measure that."""

    def characters(text: str) -> int:
        return len(text) if len(text) < _UNBROKEN else max(_NARROWEST_PROSE, *map(len, text.split(" ")))

    cells = table.cells
    columns = (
        max([*map(len, title.split(" ")), *(characters(row[at].text) for row in cells)])
        for at, title in enumerate(table.header)
    )
    needed = sum(_CHARACTER * each + _CELL_PADDING for each in columns) - _CELL_PADDING
    return next((width for width in _TABLE_WIDTHS if needed <= width), _TABLE_WIDTHS[-1])


_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # Text stays text, in the page's font.
    "svg.hashsalt": "decision",  # The same chart gives the same bytes.
    "text.parse_math": False,
    "font.size": 10,
    "text.color": "#3d4652",
    "axes.labelcolor": "#3d4652",
    "axes.edgecolor": "#c5ccd6",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceff3",
    "xtick.color": "#5d6775",
    "ytick.color": "#5d6775",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
}


def to_svg(chart: Chart) -> str:
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(4.8, 3.5), layout="constrained")
        chart.draw(figure.subplots())
        file = io.StringIO()
        figure.savefig(
            file, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    svg = file.getvalue()
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg[svg.index("<svg") :], count=2)  # HTML needs no namespaces.
