"""One JSON or YAML document, such as a questions file."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from decision.core.questions import Question
from decision.core.wire_questions import parse_questions, with_none_settings
from decision.datasets.text import Span, Text, open_bytes, source_name
from decision.support.errors import InputError, located
from decision.support.limits import MAX_RECORD_BYTES
from decision.support.paths import expanded
from decision.support.values import parse_json


def read_document(source: str | Path) -> Any:
    """The value in a JSON or YAML file, or on standard input for ``-``.

    A request's ``questions`` are read as ``read_questions`` reads them, so that both give one fingerprint.
    """
    return _parse(read_text(source), source_name(source), typed=True)


def read_questions(source: str | Path) -> dict[str, Question]:
    """Named questions: the wire format's ``questions`` object, by itself or inside a request."""
    return _questions(read_text(source), source_name(source))


def questions_in(content: bytes, name: str) -> dict[str, Question]:
    """What ``read_questions`` gives for a file of this content and name."""
    return _questions(_text_of(io.BufferedReader(io.BytesIO(content)), name), name)


def _questions(content: str, name: str) -> dict[str, Question]:
    # A question holds only text, so the YAML options 1.10 and true stay as they were written.
    document = _parse(content, name, typed=False)
    with located(name):
        if isinstance(document, dict) and isinstance(document.get("instructions"), str):
            raise InputError("the question has no name. Put it under one, as in 'fraud: {type: noul, ...}'.")
        if isinstance(document, dict) and _holds_questions(document.get("questions")):
            return dict(with_none_settings(parse_questions(document["questions"]), document))
        return parse_questions(document)


def questions_from(given: object, stored: Mapping[str, Question] | None) -> dict[str, Question]:
    """Those in a file, the questions themselves, or some of the ``stored`` ones by name. By default, all of those."""
    if given is None:
        return dict(stored or {})
    return read_questions(expanded(given)) if isinstance(given, str | os.PathLike) else parse_questions(given, stored)


def _holds_questions(value: object) -> bool:
    """Tells a request's ``questions`` from a question of that name."""
    return isinstance(value, dict) and set(value) != {"criteria"} and all(isinstance(v, dict) for v in value.values())


def read_text(source: str | Path) -> str:
    """All the text of a file or of ``-``, in any ordinary encoding and up to the size limit."""
    with open_bytes(source) as stream:
        return _text_of(stream, source_name(source))


def _text_of(stream: io.BufferedReader, name: str) -> str:
    text, span = Text(stream, name), Span(1)
    for piece in text.pieces():
        span.add(piece)
        if span.size > MAX_RECORD_BYTES:
            break
    with located(name):
        return text.finish(span)


def _parse(content: str, name: str, *, typed: bool) -> Any:
    with located(name):
        if not content.strip():
            raise InputError("the file is empty.")
        suffix = Path(name).suffix.lower()
        if suffix == ".json" or (suffix not in (".yaml", ".yml") and content.lstrip().startswith(("{", "["))):
            return parse_json(content)
        from decision.datasets.yaml_values import parse_yaml

        return parse_yaml(content, typed)
