"""The format that kev checkpoints were trained on: flattened texts between five of Qwen's spare control tokens.

Every literal here is part of the trained format.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from decision.core.formats.verbatim import given_description
from decision.core.prompts import Message, PiecedPrompt, Prompt, PromptFormat
from decision.core.questions import Option, Question
from decision.support.errors import LimitError, within
from decision.support.limits import MAX_RECORD_BYTES
from decision.support.values import Json

OPTION_END = "<|box_end|>"
MARKERS = ("<|fim_prefix|>", "<|fim_middle|>", "<|box_start|>", OPTION_END, "<|fim_suffix|>")

_STATE, _QUESTION, _OPEN, _CLOSE, _DECIDE = (Message("markup", marker) for marker in MARKERS)
_MOST_STATE_TOKENS = 65_536  # The publisher's server refuses more.
_CONTROL = re.compile(r"<\|([A-Za-z0-9_]+)\|>")


class Kev(PromptFormat):
    name = "kev"
    labels = (OPTION_END,) * 255  # Each option is read at its own end.
    ordering = "no first"
    reads_images = uses_chat_template = False

    def render_state(self, state: Json) -> str:
        with within("state"):
            return _harmless(_flattened(state))

    def render(self, state: str, question: Question, options: Sequence[Option]) -> Prompt:
        messages = [_STATE, Message("user", state), _QUESTION]
        messages.append(Message("user", _harmless(_flattened(question.instructions))))
        for option in options:
            messages += [_OPEN, Message("user", _harmless(_shown(question, option))), _CLOSE]
        return PiecedPrompt((*messages, _DECIDE), self.labels[: len(options)], most_piece_tokens=_MOST_STATE_TOKENS)


def _harmless(text: str) -> str:
    return _CONTROL.sub("<\u00a6\\1\u00a6>", text)


def _shown(question: Question, option: Option) -> str:
    description = given_description(question, option)
    if question.type == "score":
        return _flattened(description)
    return option.id if description in (None, "") else f"{option.id}: {_flattened(description)}"


def _flattened(value: Json, depth: int = 0) -> str:
    if not isinstance(value, Mapping | list):
        return "" if value is None else str(value)
    entries, size = [], 0
    for entry in _entries(value, depth + 1):
        entries.append("  " * depth + entry)
        size += len(entries[-1])
        if size > MAX_RECORD_BYTES:  # Indentation can make a huge text of a small value.
            raise LimitError(f"as text it has over {MAX_RECORD_BYTES:,} characters. Shorten it.")
    return "\n".join(entries)


def _entries(value: Mapping[str, Json] | list[Json], deeper: int) -> Iterator[str]:
    if isinstance(value, list):
        yield from (f"- {_flattened(item, deeper).lstrip()}" for item in value)
        return
    for key, item in value.items():
        yield f"{key}:" + ("\n" if isinstance(item, Mapping | list) else " ") + _flattened(item, deeper)
