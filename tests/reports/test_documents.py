import io
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from decision.analysis.metrics import ReliabilityBin
from decision.reports.charts import reliability_chart
from decision.reports.numbers import percent
from decision.reports.render import (
    Charts,
    Document,
    Facts,
    Figure,
    Figures,
    Finding,
    Matrix,
    Paragraph,
    Section,
    Table,
)
from decision.reports.render.html import to_html
from decision.reports.render.markdown import to_markdown
from decision.reports.render.terminal import to_terminal

TEXTS = [
    "<script>a()</script>",
    '"><img src=x>',
    "[red]a[/red] :smile:",
    "a|b *c* _d_ [e](f)",
    "# $\\x$ &amp;",
    "- `a`",
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def everywhere(text):
    """A document with ``text`` in 12 places that every renderer shows, and in more that only the page does."""
    bins = [ReliabilityBin(0.9, 1, 3, 0.95, 0.5)]
    parts = [
        Paragraph(text),
        Finding(text, "warn"),
        Figures([Figure(text, "1", text)]),
        Facts([(text, text)]),
        Section(text, [Table([text, "n"], [[text, "1"]], caption=text)]),
        Matrix([text, "b"], [[1, 2], [0, 0]]),
        Charts([reliability_chart({text: bins, "after": bins})]),
    ]
    return Document(text, text, parts)


def in_terminal(document):
    console = Console(file=io.StringIO(), width=200)
    console.print(to_terminal(document))
    return console.file.getvalue()


def rendered_markdown(document):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(to_markdown(document)))


@pytest.mark.parametrize("text", TEXTS)
def test_users_text_stays_text(text):
    document = everywhere(text)
    assert in_terminal(document).count(text) == 12
    markdown, page = rendered_markdown(document), Page(to_html(document))
    assert "".join(markdown.texts).count(text) == 12
    assert markdown.tags == rendered_markdown(everywhere("plain")).tags
    assert page.texts.count(text) == 16
    assert not {"script", "img"} & set(page.tags)


def test_terminal_escapes_are_shown_and_not_obeyed():
    document = everywhere("\x1b[2J\u202e")
    for rendered in (in_terminal(document), to_markdown(document), to_html(document)):
        assert "x1b" in rendered
        assert not {"\x1b", "\u202e"} & set(rendered)


def test_the_page_refers_to_nothing_outside_itself_and_is_reproducible():
    html = to_html(everywhere("plain"))
    assert "//" not in html
    assert html == to_html(everywhere("plain"))


def test_detail_is_left_out_of_the_terminal_only():
    document = Document("Title", "", [Section("More", [Paragraph("fine print")], detail=True)])
    assert "fine print" not in in_terminal(document)
    assert "fine print" in to_markdown(document)


def test_a_share_never_rounds_to_none_or_all():
    assert [percent(share) for share in (0, 1e-5, 0.5, 0.99999, 1)] == ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]
