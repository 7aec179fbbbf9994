"""A request's texts as most trained formats read them: with the white space at their ends, which ours strip."""

import json
from collections.abc import Mapping
from typing import Any

from decision.core.questions import Option, Question
from decision.support.values import Json

SIDE_KEYS = {"yes": "true", "no": "false"}


def verbatim_text(value: Json) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def verbatim_instructions(question: Question) -> str:
    return "" if question.instructions is None else verbatim_text(question.instructions)


def given_description(question: Question, option: Option) -> Json:
    criteria: Any = question.criteria or {}
    if isinstance(criteria, Mapping):
        return criteria.get(SIDE_KEYS[option.id] if question.type == "noul" else option.id)
    level: Json = criteria[int(option.id)]
    return level


def verbatim_description(question: Question, option: Option) -> str | None:
    return None if (given := given_description(question, option)) is None else verbatim_text(given)


def named_option(question: Question, option: Option) -> str:
    """``id: description``, or the id alone."""
    return f"{option.id}: {given}" if (given := verbatim_description(question, option)) else option.id
