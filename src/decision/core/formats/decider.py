"""The format that decider checkpoints were trained on, bare or inside one turn of a chat.

Every literal here is part of the trained format, and so is where one piece ends and the next begins.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from decision.core.formats.startlux import indexed
from decision.core.formats.verbatim import named_option, verbatim_description, verbatim_instructions, verbatim_text
from decision.core.prompts import Message, PiecedPrompt, Prompt, PromptFormat
from decision.core.questions import Option, Question
from decision.support.errors import InputError
from decision.support.values import Json

_NO_INSTRUCTIONS = "Which answer fits the context?"
_ANSWER = "Answer: ("
_MOST_IN_ONE_PIECE = 10  # Options. With more, each code is a piece, so that it is one token.
_MOST_CONTEXT_TOKENS = 32_768  # The publisher's runtime cuts there.
_LEVEL_NUMBER = re.compile(r"^\s*-?\d+\s*:\s*")


@dataclass(frozen=True)
class Turn:
    """A chat template's text before and after one user's message."""

    head: str
    tail: str


class DeciderFormat(PromptFormat):
    answer_prefix = _ANSWER
    ordering = "no first"
    reads_images = uses_chat_template = False

    def __init__(self, codes: Sequence[str], turn: Turn | None, *, isolates_levels: bool, neutralizes: bool) -> None:
        """With ``neutralizes``, an option such as "none of the above" is reworded."""
        self.labels, self.isolates_levels = tuple(codes), isolates_levels
        self._turn, self._neutralizes = turn, neutralizes
        self.name = "decider" + "-chat" * bool(turn) + "-isolated" * isolates_levels + "-neutral" * neutralizes

    def render_state(self, state: Json) -> str:
        return f"Context:\n{verbatim_text(indexed(state))}"

    def render(self, state: str, question: Question, options: Sequence[Option]) -> Prompt:
        asked = _instructions(question)
        if self.isolates_levels and question.type == "score" and options:
            (level,) = options
            proposed = _LEVEL_NUMBER.sub("", _level(question, level))
            asked, texts = f"{asked}\nProposed answer: {proposed}\nDoes the proposed answer fit?", ["no", "yes"]
        else:
            texts = [self._shown(question, option) for option in options]
        messages = self._messages(state, f"\n\nQuestion: {asked}\nOptions:", texts)
        return PiecedPrompt(tuple(messages), self.labels[: len(texts)], most_piece_tokens=_MOST_CONTEXT_TOKENS)

    def _messages(self, state: str, asked: str, texts: Sequence[str]) -> list[Message]:
        coded, narrow = list(zip(self.labels, texts, strict=False)), len(texts) <= _MOST_IN_ONE_PIECE
        lines = [piece for code, text in coded for piece in ("\n(", code, f") {text}")]
        if self._turn is None:
            pieces = [asked, *lines, f"\n{_ANSWER}"]
            return [Message("user", piece) for piece in (state, *(["".join(pieces)] if narrow else pieces))]
        inside = [Message("user", piece) for piece in (state, asked, *(["".join(lines)] if narrow else lines))]
        return [
            Message("markup", self._turn.head),
            *inside,
            Message("markup", self._turn.tail),
            Message("user", _ANSWER),
        ]

    def _shown(self, question: Question, option: Option) -> str:
        text = (
            f"{option.id}: {_level(question, option)}" if question.type == "score" else named_option(question, option)
        )
        folded = text.strip().lower()
        means_none = folded.startswith("none of the above") or folded in ("none", "n/a", "none of these")
        return "not listed here" if self._neutralizes and means_none else text


def _level(question: Question, level: Option) -> str:
    return "null" if (text := verbatim_description(question, level)) is None else text


def _instructions(question: Question) -> str:
    if given := verbatim_instructions(question):
        return given
    if question.type == "noul" and any(verbatim_description(question, side) for side in question.options):
        return _NO_INSTRUCTIONS
    raise InputError("a decider checkpoint needs them. Say what it should answer.", ("instructions",))
