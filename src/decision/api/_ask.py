"""``decision ask``"""

import os
from collections.abc import Sequence
from typing import Any

from decision.api.request_input import gather_request
from decision.core.answers import Response
from decision.core.wire_questions import parse_questions
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.loading.trained import stored_questions
from decision.support.errors import InputError, or_raise


def ask(
    state: str | None = None,
    *,
    choice: Sequence[str] | None = None,
    score: Sequence[str] | None = None,
    noul: Sequence[str] | None = None,
    multi: Sequence[str] | None = None,
    questions: str | Sequence[str] | None = None,
    request: str | None = None,
    image: Sequence[str] | None = None,
    audio: Sequence[str] | None = None,
    **options: Any,
) -> Response:
    """Answer questions about one state. ``questions`` is a file, or names some of a trained folder's own."""
    given = {"--choice": choice, "--score": score, "--noul": noul, "--multi": multi}
    written = [(flag, value) for flag, values in given.items() for value in values or ()]
    chosen = ModelOptions.of(options)
    stored = stored_questions(chosen)
    if not (questions is None or isinstance(questions, str | os.PathLike)):
        stored, questions = parse_questions(questions, stored), None
        if written or request:
            raise InputError("a list of questions' names goes alone. Leave out the other questions, or the request.")
    asked = gather_request(state, written, questions, request, image or (), audio or (), stored=stored)
    model = plan(chosen)
    model.require_questions(asked)
    model.require_media_of(asked)
    with model.load() as decider:
        return or_raise(decider.answer([asked])[0])
