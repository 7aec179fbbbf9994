"""Messages to text, through the model's chat template."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

from jinja2 import TemplateError

from decision.core.prompts import Message
from decision.support.errors import ModelError

# Some templates print today's date, which would change every answer, and void a calibration, overnight.
_FIXED_DAY = date(2025, 1, 1)
_TODAY = re.compile(r"""strftime_now\((["'])([^"'\\]*)\1\)""")
_PROBE = (Message("system", "system-probe"), Message("user", "user-probe"))


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self.present = bool(tokenizer.chat_template)
        self.source = _TODAY.sub(_fixed_day, tokenizer.get_chat_template()) if self.present else None
        self._takes_system = self.present and self._shows(_PROBE)
        if self.present and not self._takes_system and not self._shows(_PROBE[1:]):
            raise ModelError("the model's chat template does not render a user's message. Repair or remove it.")

    def render(self, messages: Sequence[Message]) -> str:
        """The text up to where the model's answer starts, with thinking off."""
        if not self._takes_system:
            messages = [Message("user", "\n\n".join(message.content for message in messages))]
        if not self.present:
            return messages[0].content
        text = self._apply(_turns(messages), add_generation_prompt=True)
        # A template that ignores enable_thinking leaves its thought open.
        return f"{text.rstrip()}\n\n</think>\n\n" if text[-32:].rstrip().endswith("<think>") else text

    def answer_lead(self) -> str:
        """The white space that the model writes before its first word: none after a header, a space after prose."""
        if not self.present:
            return " "
        turns = _turns(_PROBE[1:])
        asked = self._apply(turns, add_generation_prompt=True)
        try:
            answered = self._apply([*turns, {"role": "assistant", "content": "Z"}], add_generation_prompt=False)
        except (TemplateError, TypeError):
            return ""
        return " " if answered.startswith(f"{asked} Z") else ""

    def _shows(self, messages: Sequence[Message]) -> bool:
        try:
            text = self._apply(_turns(messages), add_generation_prompt=True)
        except (TemplateError, TypeError):
            return False
        return all(message.content in text for message in messages)

    def _apply(self, turns: list[dict[str, str]], *, add_generation_prompt: bool) -> str:
        text: str = self._tokenizer.apply_chat_template(
            turns,
            tokenize=False,
            add_generation_prompt=add_generation_prompt,
            enable_thinking=False,
            chat_template=self.source,
        )
        return text


def _fixed_day(call: re.Match[str]) -> str:
    return f"{call[1]}{_FIXED_DAY.strftime(call[2])}{call[1]}"


def _turns(messages: Sequence[Message]) -> list[dict[str, str]]:
    return [{"role": message.role, "content": message.content} for message in messages]
