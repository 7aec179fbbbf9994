"""JSON Lines and JSON arrays, read one row at a time."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jiter import from_json

from decision.datasets.formats.json_tables import unwrapped
from decision.datasets.names import Expected
from decision.datasets.rows import Record, Rows
from decision.datasets.text import Span, Text
from decision.support.errors import InputError, quote
from decision.support.limits import MAX_NESTING, MAX_RECORD_BYTES
from decision.support.values import parse_json

_WIDE = 32  # Keys.
_PADDING = " \t\n\ufeff\x1a"  # Joined files have a byte-order mark inside, and DOS ends a file with Ctrl-Z.
# A bracket, a comma or a string. One that a piece cuts off gives a group, which holds any last backslash.
_TOKEN = re.compile(r'[\[\]{},]|"(?:[^"\\]++|\\.)*+(?:"|(\\?)\Z)', re.DOTALL)
_SPREAD_OUT = re.compile(r"\{([^\r\n]*\[)?[ \t]*[\r\n]")  # The first line ends on an opening bracket.


def read_json(text: Text, expected: Expected, key: str | None) -> Rows:
    """The content decides between lines and an array, since files are often named for the other.

    ``key`` says where the rows are, in a file of one object that wraps them.
    """
    start = text.head().lstrip()
    if start.startswith("["):
        if key is not None:
            raise InputError(f"{text.name}: it is a list of rows, with no keys to choose from. Leave out --sheet.")
        return Rows(text.name, "json", _records(text, _elements(text, floor=1)))
    spans = _elements(text, floor=0) if _SPREAD_OUT.match(start) else _lines(text)
    return Rows(text.name, "jsonl", unwrapped(text.name, _records(text, spans), expected, key))


def _records(text: Text, spans: Iterator[Span]) -> Iterator[Record]:
    for span in spans:
        place = f"{text.name}:{span.line}"
        try:
            if not (content := text.finish(span).strip(_PADDING)):
                continue
            fields = _parse(content)
            if not isinstance(fields, dict):
                raise InputError(f"a row is a JSON object, not {quote(fields)}.")
        except InputError as error:
            yield Record(place, _salvaged(span), error.at(place))
        else:
            yield Record(place, fields, size=span.size)


def _parse(content: str) -> Any:
    """NaN is allowed, since Python writes it for a gap in a table."""
    data = content.encode()
    try:
        # Looking for repeated keys doubles the time for a wide object. With a key for every colon, none was repeated.
        if (colons := len(data) - len(data.replace(b":", b""))) > _WIDE:  # Faster than ``count``.
            fields = from_json(data, allow_inf_nan=True, cache_mode="keys")
            if type(fields) is dict and _count_keys(fields) == colons:
                return fields
        return from_json(data, allow_inf_nan=True, catch_duplicate_keys=True, cache_mode="keys")
    except ValueError:  # This words the fault as for any other JSON, and passes half an emoji in an unused column.
        return parse_json(content, allow_nan=True)


def _count_keys(fields: dict[str, Any]) -> int:
    """With those of the objects inside, but for what is in a list or a wide object."""
    count = len(fields)
    for each in fields.values() if count <= _WIDE else ():
        if type(each) is dict:
            count += _count_keys(each)
    return count


def _salvaged(span: Span) -> dict[str, Any]:
    """A bad row's keys and values up to its fault, so that it can still be told by its id."""
    content = (span.beginning() if span.size > MAX_RECORD_BYTES else span.text()).strip(_PADDING)
    fields = None
    with suppress(ValueError, RecursionError):
        try:
            fields = json.loads(content, strict=False)
        except json.JSONDecodeError as error:
            fields = from_json(content[: error.pos].encode(errors="replace"), partial_mode=True)
        if content.count("[") + content.count("{") > MAX_NESTING and isinstance(fields, dict):
            fields = {key: value for key, value in fields.items() if not isinstance(value, dict | list)}
    return fields if isinstance(fields, dict) else {}


def _lines(text: Text) -> Iterator[Span]:
    pieces = text.pieces()
    for line, piece in enumerate(pieces, 1):
        span = Span(line, piece)
        while piece[-1] != "\n" and (piece := next(pieces, "")):
            span.add(piece)
        yield span


def _elements(text: Text, floor: int) -> Iterator[Span]:
    """The text of each element of an array, or each of a run of objects. ``floor`` is the depth between them.

    A streaming parser could not go on after a row that is malformed or too large, which must fail alone.
    """
    depth, line, reopening = 0, 1, ""  # What puts the next piece inside the string that the last one ended in.
    span: Span | None = None
    for piece in text.pieces():
        start, shift = 0, len(reopening)
        for token in _TOKEN.finditer(reopening + piece):
            mark, at = token[0], token.start() - shift
            if mark[0] == '"':
                reopening = "" if token[1] is None else f'"{token[1]}'
                continue
            before, depth = depth, depth + (mark in "[{") - (mark in "]}")
            if depth < 0 or (before < floor and mark != "["):
                raise InputError(f"{text.name}:{line}: not valid JSON: {quote(mark)} is out of place.")
            closes_row = before > depth == floor
            if closes_row or min(before, depth) < floor or (mark == "," and depth == floor):
                if span := _extended(span, piece[start : at + closes_row], line):
                    yield span
                span, start = None, at + 1
        span = _extended(span, piece[start:], line)
        line += piece[-1] == "\n"
    if depth or reopening:
        place = f"{text.name}:{span.line if span else line}"
        raise InputError(f"{place}: not valid JSON: a bracket or quote is never closed. Is the file cut short?")
    if span:
        yield span


def _extended(span: Span | None, part: str, line: int) -> Span | None:
    """A row begins at its first character that is not padding."""
    if span is None:
        return Span(line, part) if part.strip(_PADDING) else None
    span.add(part)
    return span
