"""One request from ``ask``'s sources: files, standard input, and flags such as ``--choice "team=Which?|a,b"``."""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from decision.core.compound.multi import Multi
from decision.core.compound.parts import Compound, wholes_of
from decision.core.questions import Choice, Noul, Question, Score
from decision.core.requests import Request, make_request, parse_request
from decision.datasets.documents import read_document, read_questions, read_text
from decision.datasets.text import source_name
from decision.support.errors import InputError, LimitError, located, quote
from decision.support.values import Json, is_blank, parse_json

_SHAPES = {
    "--choice": "NAME=QUESTION|OPTION,OPTION",
    "--score": "NAME=QUESTION|LOWEST,...,HIGHEST",
    "--noul": "NAME=QUESTION",
    "--multi": "NAME=QUESTION|TAG,TAG",
}
_ESCAPED = re.compile(r"\\([,|:\\])")


def gather_request(
    state: Json,
    flags: Sequence[tuple[str, str]],
    questions_file: str | None,
    request_file: str | None,
    images: Sequence[object] = (),
    audio: Sequence[object] = (),
    *,
    stored: Mapping[str, Question] | None = None,
) -> Request:
    """``stored`` are a trained folder's questions, which are asked where no others are."""
    has_questions, has_media = bool(flags) or questions_file is not None, bool(images or audio)
    if request_file is not None and (state is not None or has_questions or has_media):
        raise InputError("--request holds the state, the questions and any media. Give it alone, or leave it out.")
    is_piped = request_file is None and state is None and not (has_questions or has_media or sys.stdin.isatty())
    if request_file is not None or (is_piped and not stored):
        body = read_document(request_file or "-")
        with located(source_name(request_file or "-")):
            return parse_request(body, Path(request_file or "-").parent, stored=stored)
    if not (has_questions or stored):
        raise InputError('no question was given. Add one such as --choice "team=Which team?|billing,technical".')
    if state is None and has_media:
        state = ""  # Not standard input, which in a loop over file names holds the names still to come.
    if state is None and sys.stdin.isatty():
        raise InputError("no state was given. Put the text first, or pipe it in.")
    if state in (None, "-") and questions_file == "-":
        raise InputError("standard input cannot hold both the state and the questions. Use --request -.")
    questions = _questions(flags, questions_file)
    text = read_text("-").removesuffix("\n") if state is None or state == "-" else state
    if state is None and is_blank(text):
        raise InputError("no state was given, and standard input is empty. Put the text first, or pipe it in.")
    value = _text_or_json(text)
    if is_piped and isinstance(value, dict) and "state" in value:
        with located(source_name("-")):
            return parse_request(value, Path(), stored=stored)
    return make_request(value, questions or None, list(images), list(audio), stored=stored)


def _questions(flags: Sequence[tuple[str, str]], file: str | None) -> dict[str, Question | Compound]:
    questions = {} if file is None else wholes_of(read_questions(file))
    for name, question in parse_question_flags(flags):
        if name in questions:
            raise InputError(f"two questions are named {quote(name)}. Rename one.")
        questions[name] = question
    return questions


def _text_or_json(text: Json) -> object:
    if isinstance(text, str) and text.lstrip().startswith(("{", "[")):
        try:
            return parse_json(text)
        except LimitError as error:
            raise error.under("state") from None
        except InputError:
            pass  # "[urgent] My printer ..." is text.
    return text


def parse_question_flags(flags: Sequence[tuple[str, str]]) -> list[tuple[str, Question | Compound]]:
    """Named questions from ``(flag, value)`` pairs."""
    questions: list[tuple[str, Question | Compound]] = []
    for flag, value in flags:
        with located(f"{flag} {quote(value)}"):
            name, equals, rest = value.partition("=")
            if not (equals and name.strip() and rest.strip()):
                raise InputError(f"expected {_SHAPES[flag]}.")
            questions.append(
                (name.strip(), Noul(instructions=rest.strip()) if flag == "--noul" else _listed(flag, rest))
            )
    return questions


def _listed(flag: str, text: str) -> Question | Compound:
    *asked, listed = _split(text, "|")
    if not asked:
        raise InputError(f"it has no '|' before its options. Write {_SHAPES[flag]}.")
    instructions = _plain("|".join(asked))
    items = _split(listed, ",")
    if not all(item.strip() for item in items):
        raise InputError("an option is blank. Remove the spare comma, or write \\, for a comma inside an option.")
    if flag == "--score":
        return Score(instructions=instructions, criteria=[_plain(item) for item in items])
    parts = [_split(item.strip(), ": ") for item in items]
    names = Choice(criteria=[_plain(name) for name, *_ in parts]).option_ids  # As a list, so that a repeat is refused.
    descriptions = (_plain(": ".join(rest)) or None for _, *rest in parts)
    kind = Multi if flag == "--multi" else Choice
    return kind(instructions=instructions, criteria=dict(zip(names, descriptions, strict=True)))


def _split(text: str, separator: str) -> list[str]:
    """Split wherever no backslash protects the separator. Escapes stay in the pieces."""
    pieces, start = [], 0
    for match in re.finditer(f"{_ESCAPED.pattern}|{re.escape(separator)}", text):
        if match[0] == separator:
            pieces.append(text[start : match.start()])
            start = match.end()
    return [*pieces, text[start:]]


def _plain(text: str) -> str:
    return _ESCAPED.sub(r"\1", text.strip())
