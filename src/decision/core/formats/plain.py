"""The format for models without a chat template, such as flan-t5.

It writes JSON states without braces or quotes, because T5's vocabulary has no braces.
"""

import json
from collections.abc import Iterator, Mapping, Sequence

from decision.core.formats.startlux import NO_STATE, question_block
from decision.core.prompts import Prompt, PromptFormat
from decision.core.questions import Option, Question
from decision.support.errors import LimitError
from decision.support.limits import MAX_RECORD_BYTES
from decision.support.values import Json, is_blank


class Plain(PromptFormat):
    name = "plain"
    offers_none = True

    def render_state(self, state: Json) -> str:
        if is_blank(state):
            return NO_STATE
        lines, size = [], 0
        for line in _lines(state, ()):
            size += len(line)
            if size > MAX_RECORD_BYTES:  # Every line repeats the keys above it, so a small state can be a huge text.
                raise LimitError(f"as text it has over {MAX_RECORD_BYTES:,} characters. Shorten it.", ("state",))
            lines.append(line)
        return "\n".join(lines)

    def render(self, state: str, question: Question, options: Sequence[Option]) -> Prompt:
        return self._prompt(options, f"{state}\n\n{question_block(question, options)}\nAnswer:")


def _lines(value: Json, path: tuple[str, ...]) -> Iterator[str]:
    """``path.to.key: value`` lines. T5 folds all white space, so indentation could not show the nesting."""
    if isinstance(value, Mapping) and value:
        for key, item in value.items():
            yield from _lines(item, (*path, key))
    elif isinstance(value, list) and any(isinstance(item, Mapping | list) for item in value):
        for number, item in enumerate(value, 1):
            yield from _lines(item, (*path, str(number)))
    else:
        text = ", ".join(map(_scalar, value)) or NO_STATE if isinstance(value, list) else _scalar(value)
        yield f"{'.'.join(path)}: {text}" if path else text


def _scalar(value: Json) -> str:
    if isinstance(value, str):
        return value
    return NO_STATE if is_blank(value) else json.dumps(value)
