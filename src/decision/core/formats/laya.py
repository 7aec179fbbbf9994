"""The input of laya's encoder. It is laid out as Julia's, but each option also shows its id.

Every literal here is part of the trained format.
"""

from collections.abc import Sequence

from decision.core.formats.julia import Julia, MarkedPrompt
from decision.core.formats.verbatim import SIDE_KEYS, named_option, verbatim_description, verbatim_instructions
from decision.core.prompts import Message, Prompt
from decision.core.questions import Option, Question
from decision.support.errors import InputError
from decision.support.values import Json

_SIDES = {"yes": "yes, the statement holds", "no": "no, the statement does not hold"}


class Laya(Julia):
    name = "laya"

    def __init__(self, marker: str) -> None:
        """``marker`` is the mask token's spelling, which the model was trained to see as a space."""
        self._marker = marker

    def render_state(self, state: Json) -> str:
        return super().render_state(state).replace(self._marker, " ")

    def render(self, state: str, question: Question, options: Sequence[Option]) -> Prompt:
        instructions = verbatim_instructions(question)
        if not instructions.strip() or question.instructions in ([], {}):
            raise InputError("a laya checkpoint needs them. Say what it should answer.", ("instructions",))
        asked = f"{question.type} question: {instructions.replace(self._marker, ' ')}"
        texts = tuple(_shown(question, option).replace(self._marker, " ") for option in options)
        return MarkedPrompt((Message("system", asked), Message("user", state)), texts, type=question.type)


def _shown(question: Question, option: Option) -> str:
    if question.type == "choice":
        return named_option(question, option)
    description = verbatim_description(question, option)
    if question.type == "noul":
        return f"{SIDE_KEYS[option.id]}: {description or _SIDES[option.id]}"
    if description is None:
        raise InputError(f"level {option.id} is null, and a laya checkpoint needs each described.", ("criteria",))
    return f"level {option.id}: {description}"
