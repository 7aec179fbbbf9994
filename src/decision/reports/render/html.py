"""A document as one HTML page that loads nothing and runs no script."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from decision.reports.render.document import SIGNATURE, Document
from decision.reports.render.svg import to_svg
from decision.reports.render.text import printable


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
    environment.filters["svg"] = lambda chart: Markup(to_svg(chart))  # matplotlib escapes the text in it.
    return environment.get_template("page.html")
