"""A request: one state and the questions to answer about it."""

from collections.abc import Mapping
from dataclasses import dataclass

from decision.core.errors import InputError, quote
from decision.core.questions import Question, parse_questions
from decision.core.values import Json, digest, plain_json


@dataclass(frozen=True, slots=True)
class Request:
    """Already validated. ``make_request`` and ``parse_request`` build one from a user's values."""

    state: Json
    questions: Mapping[str, Question]

    def content_hash(self) -> str:
        """Equal for requests that the same scorer answers alike, under the same names."""
        return digest([self.state, sorted((name, q.fingerprint) for name, q in self.questions.items())])


def parse_state(state: object) -> Json:
    try:
        return plain_json(state)
    except InputError as error:
        raise error.under("state") from None


def make_request(state: object, questions: object) -> Request:
    return Request(parse_state(state), parse_questions(questions))


def parse_request(body: object) -> Request:
    """A request from its wire form. Other keys, such as ``model`` or ``id``, are the caller's to read."""
    if not isinstance(body, Mapping):
        raise InputError(f"a request is an object with 'state' and 'questions', not {quote(body)}.")
    for key in ("state", "questions"):
        if key not in body:
            raise InputError("missing. A request has 'state' and 'questions'.", (key,))
    for key in ("images", "assets"):
        if body.get(key):
            raise InputError("images are not supported. Send text or JSON as the state.", (key,))
    return make_request(body["state"], body["questions"])
