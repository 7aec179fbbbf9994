"""The format that StartLux-Decision checkpoints were trained on, and the default for chat models.

Every literal here is part of the trained format.
"""

import json
import re
from collections.abc import Mapping, Sequence

from decision.core.prompts import LETTERS, Prompt, PromptFormat
from decision.core.questions import NONE_OF_THE_ABOVE, Option, Question, as_text, folded
from decision.support.values import Json, is_blank

SYSTEM = "Apply the criterion to the evidence. Choose exactly one listed option. Answer with its letter only."
NO_STATE = "(none)"

_NO_INSTRUCTIONS = "Which answer fits the evidence?"
_INDEXED_FROM = 8
_BARE_ID = re.compile(r"\(?([a-z]|\d{1,3})[).]?|(option|opt)[_ ]?\d{1,3}", re.IGNORECASE)


class StartLux(PromptFormat):
    name = "startlux"
    offers_none = True

    def render_state(self, state: Json) -> str:
        if is_blank(state):
            return NO_STATE
        return state if isinstance(state, str) else json.dumps(indexed(state), ensure_ascii=False)

    def render(self, state: str, question: Question, options: Sequence[Option]) -> Prompt:
        return self._prompt(options, f"Evidence:\n{state}\n\n{question_block(question, options)}", SYSTEM)


def question_block(question: Question, options: Sequence[Option]) -> str:
    """The instructions and the lettered options."""
    lines = (f"{letter}) {text}" for letter, text in zip(LETTERS, option_texts(question, options), strict=False))
    return f"Question: {question_text(question)}\nOptions:\n" + "\n".join(lines)


def question_text(question: Question) -> str:
    return as_text(question.instructions) or _NO_INSTRUCTIONS


def option_texts(question: Question, options: Sequence[Option]) -> list[str]:
    # An id such as "b" or "opt_1" beside a letter would read as a second letter.
    listed = (option for option in options if option is not NONE_OF_THE_ABOVE)
    unnamed = question.type == "choice" and all(o.description and _BARE_ID.fullmatch(o.id) for o in listed)
    return [option.description or option.id if unnamed else _named(option) for option in options]


def _named(option: Option) -> str:
    if option.description is None or folded(option.description) == folded(option.id):
        return option.id
    return f"{option.id}: {option.description}"


def indexed(value: Json) -> Json:
    """The value with each item of a long array numbered, so that a question can name one."""
    if isinstance(value, Mapping):
        return {key: indexed(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    items = [indexed(item) for item in value]
    if len(items) < _INDEXED_FROM:
        return items
    return [{"_index": i, **(item if isinstance(item, Mapping) else {"value": item})} for i, item in enumerate(items)]
