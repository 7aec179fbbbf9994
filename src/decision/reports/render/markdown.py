"""A document as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from decision.reports.render import Beside, Document, Facts, Figures, Finding, Paragraph, Part, Section, Table
from decision.reports.render.text import printable

# Markup, and what GitHub turns into links. An underscore inside a word means nothing, so names stay readable.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]")
_LEADS = {"plain": "", "good": "", "warn": "**Warning:** ", "bad": "**Problem:** "}


def to_markdown(document: Document) -> str:
    blocks = [f"# {_text(document.title)}", _text(document.subtitle), *_parts(document.parts, 2)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _text(text: str) -> str:
    return _MARKUP.sub(lambda match: f"\\{match[0]}", printable(text).strip())


def _parts(parts: Sequence[Part], depth: int) -> Iterator[str]:
    for findings, run in groupby(parts, lambda part: isinstance(part, Finding)):
        yield ("\n" if findings else "\n\n").join(block for part in run for block in _part(part, depth) if block)


def _part(part: Part, depth: int) -> list[str]:
    match part:
        case Paragraph():
            return [_text(part.text)]
        case Finding():
            return [f"- {_LEADS[part.tone]}{_text(part.text)}"]
        case Figures():
            return [_table(["Metric", "Value", "Note"], "lrl", [[f.label, f.value, f.note] for f in part.items])]
        case Facts():
            return ["\n".join(f"- {_text(name)}: {_text(value)}" for name, value in part.items)]
        case Table():
            rows = ([cell.text for cell in row] for row in part.cells)
            return [_table(part.header, part.sides, rows), _text(part.caption)]
        case Beside():
            return list(_parts(part.parts, depth))
        case Section() if any(inner := list(_parts(part.parts, depth + 1))):
            return [f"{'#' * depth} {_text(part.title)}", *inner]
    return []


def _table(header: Sequence[str], sides: str, rows: Iterable[Sequence[str]]) -> str:
    rule = ["---:" if side == "r" else "---" for side in sides]
    lines = [map(_text, header), rule, *(map(_text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
