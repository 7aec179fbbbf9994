"""A request's texts as basal and Julia read them: with the white space at their ends, which other formats strip."""

import json
from collections.abc import Mapping

from decision.core.questions import Option, Question
from decision.support.values import Json

SIDE_KEYS = {"yes": "true", "no": "false"}


def verbatim_text(value: Json) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def verbatim_instructions(question: Question) -> str:
    return "" if question.instructions is None else verbatim_text(question.instructions)


def verbatim_description(question: Question, option: Option) -> str | None:
    criteria = question.criteria or {}
    if isinstance(criteria, Mapping):
        given = criteria.get(SIDE_KEYS[option.id] if question.type == "noul" else option.id)
    else:
        given = criteria[int(option.id)]
    return None if given is None else verbatim_text(given)
