"""Messages to text, through the model's chat template, up to where the model writes its answer."""

import re
from collections.abc import Sequence
from datetime import date
from itertools import product
from typing import Any

from jinja2 import TemplateError

from decision.core.prompts import Message
from decision.support.errors import ModelError

# Some templates print today's date, which would change every answer, and void a calibration, overnight.
_FIXED_DAY = date(2025, 1, 1)
_TODAY = re.compile(r"""strftime_now\((["'])([^"'\\]*)\1\)""")
_PROBE = (Message("system", "system-probe"), Message("user", "user-probe"))

_THINK_CLOSER = "\n\n</think>\n\n"
# A template that ignores enable_thinking leaves its thought open. By each marker: what makes it an empty thought.
_CLOSERS = {
    "<think>": _THINK_CLOSER,
    "<thought>": "\n\n</thought>\n\n",
    "<longcat_think>": "\n</longcat_think>\n",
    "<mm:think>": "</mm:think>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "<|think:start|>": "<|think:end|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",
    "<|channel>thought": "\n<channel|>",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant",
}
# gpt-oss and Cohere's models write one of these before an answer, and their templates stop short of it.
_ANSWER_OPENERS = ("<|channel|>final<|message|>", "<|START_RESPONSE|>", "<|START_TEXT|>")


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self.present = bool(tokenizer.chat_template)
        self.source: str | None = None  # All that decides the text around the messages, for provenance to hash.
        self._takes_system = self._takes_parts = False
        self._ending = ""  # What follows the template's own text.
        if not self.present:
            return
        self._jinja = _TODAY.sub(_fixed_day, tokenizer.get_chat_template())
        for self._takes_parts, self._takes_system in product((False, True), (True, False)):
            if self._shows(_PROBE if self._takes_system else _PROBE[1:]):
                break
        else:
            raise ModelError("the model's chat template does not render a user's message. Repair or remove it.")
        self._ending = self._find_ending()
        # Stored hashes have the closer of <think> implied.
        self.source = self._jinja + self._ending.removeprefix(_THINK_CLOSER)

    def render(self, messages: Sequence[Message]) -> str:
        """The text up to where the model's answer starts, with thinking off."""
        if not self._takes_system:
            messages = [Message("user", "\n\n".join(message.content for message in messages))]
        if not self.present:
            return messages[0].content
        text = self._apply(messages)
        return text.rstrip() + self._ending if self._ending else text

    def own_text(self, content: str) -> str:
        """One user's message as the template itself writes it, with any thought left open."""
        return self._apply([Message("user", content)])

    def answer_lead(self) -> str:
        """The white space that the model writes before its first word: none after a header, a space after prose."""
        if not self.present:
            return " "
        return " " if self._answered().startswith(f"{self.render(_PROBE[1:])} Z") else ""

    def _find_ending(self) -> str:
        asked, answered = self._apply(_PROBE[1:]).rstrip(), self._answered()
        closer = next((closer for marker, closer in _CLOSERS.items() if asked.endswith(marker)), "")
        opener = next((each for each in _ANSWER_OPENERS if f"{each}Z" in answered and not asked.endswith(each)), "")
        return closer + opener

    def _answered(self) -> str:
        """A conversation that the model has answered with "Z", or nothing where the template cannot write one."""
        try:
            return self._apply(_PROBE[1:], answer="Z")
        except (TemplateError, TypeError):
            return ""

    def _shows(self, messages: Sequence[Message]) -> bool:
        try:
            text = self._apply(messages)
        except (TemplateError, TypeError):
            return False
        return all(message.content in text for message in messages)

    def _apply(self, messages: Sequence[Message], answer: str | None = None) -> str:
        turns = [(each.role, each.content) for each in messages] + ([("assistant", answer)] if answer else [])
        text: str = self._tokenizer.apply_chat_template(
            [
                {"role": role, "content": [{"type": "text", "text": content}] if self._takes_parts else content}
                for role, content in turns
            ],
            tokenize=False,
            add_generation_prompt=answer is None,
            enable_thinking=False,
            chat_template=self._jinja,
        )
        return text


def _fixed_day(call: re.Match[str]) -> str:
    return f"{call[1]}{_FIXED_DAY.strftime(call[2])}{call[1]}"
