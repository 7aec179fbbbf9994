"""``decision ask``"""

import os
from collections.abc import Sequence
from typing import Unpack

from decision.api.keywords import AnswerKeywords, Asked
from decision.api.request_input import gather_request
from decision.core.answers import Response
from decision.core.wire_questions import parse_questions
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.loading.trained import stored_questions
from decision.support.errors import InputError, or_raise
from decision.support.paths import Place, expanded
from decision.support.values import Json, listed


def ask(
    state: Json = None,
    *,
    choice: Sequence[str] | None = None,
    score: Sequence[str] | None = None,
    noul: Sequence[str] | None = None,
    multi: Sequence[str] | None = None,
    questions: Asked | None = None,
    request: Place | None = None,
    image: Place | Sequence[Place] | None = None,
    audio: Place | Sequence[Place] | None = None,
    **options: Unpack[AnswerKeywords],
) -> Response:
    """Answer questions about one state. ``questions`` may be a file, or name some of a trained folder's own."""
    given = {"--choice": choice, "--score": score, "--noul": noul, "--multi": multi}
    written = [(flag, value) for flag, values in given.items() for value in listed(values)]
    chosen = ModelOptions.of(options, answering=True)
    stored = stored_questions(chosen)
    if not (questions is None or isinstance(questions, str | os.PathLike)):
        stored, questions = parse_questions(questions, stored), None
        if written or request:
            raise InputError("questions that are no file go alone. Leave out the other questions, or the request.")
    files = (None if each is None else expanded(each) for each in (questions, request))
    asked = gather_request(state, written, next(files), next(files), listed(image), listed(audio), stored=stored)
    model = plan(chosen).lent_by(options.get("model"))
    model.require_questions(asked)
    model.require_media_of(asked)
    with model.load() as decider:
        return or_raise(decider.answer([asked])[0])
