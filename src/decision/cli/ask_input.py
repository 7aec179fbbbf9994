"""One request from whichever of ``ask``'s sources the user gave."""

import sys
from collections.abc import Sequence
from pathlib import Path

from decision.cli.flags.questions import parse_question_flags
from decision.core.questions import Question
from decision.core.requests import Request, make_request, parse_request
from decision.datasets.documents import read_document, read_questions, read_text
from decision.datasets.text import source_name
from decision.support.errors import InputError, LimitError, located, quote
from decision.support.values import parse_json


def gather_request(
    state: str | None,
    flags: Sequence[tuple[str, str]],
    questions_file: str | None,
    request_file: str | None,
    images: Sequence[str] = (),
) -> Request:
    has_questions = bool(flags) or questions_file is not None
    if request_file is not None and (state is not None or has_questions or images):
        raise InputError("--request holds the state, the questions and any images. Give it alone, or leave it out.")
    if request_file is not None or (state is None and not has_questions and not images and not sys.stdin.isatty()):
        body = read_document(request_file or "-")
        with located(source_name(request_file or "-")):
            return parse_request(body, Path(request_file or "-").parent)
    if not has_questions:
        raise InputError('no question was given. Add one such as --choice "team=Which team?|billing,technical".')
    if state is None and images:
        state = ""  # Not standard input, which in a loop over file names holds the names still to come.
    if state is None and sys.stdin.isatty():
        raise InputError("no state was given. Put the text first, or pipe it in.")
    if state in (None, "-") and questions_file == "-":
        raise InputError("standard input cannot hold both the state and the questions. Use --request -.")
    questions = _questions(flags, questions_file)
    text = read_text("-").removesuffix("\n") if state is None or state == "-" else state
    if state is None and not text.strip():
        raise InputError("no state was given, and standard input is empty. Put the text first, or pipe it in.")
    return make_request(_text_or_json(text), questions, list(images))


def _questions(flags: Sequence[tuple[str, str]], file: str | None) -> dict[str, Question]:
    questions = {} if file is None else read_questions(file)
    for name, question in parse_question_flags(flags):
        if name in questions:
            raise InputError(f"two questions are named {quote(name)}. Rename one.")
        questions[name] = question
    return questions


def _text_or_json(text: str) -> object:
    if text.lstrip().startswith(("{", "[")):
        try:
            return parse_json(text)
        except LimitError as error:
            raise error.under("state") from None
        except InputError:
            pass  # "[urgent] My printer ..." is text.
    return text
