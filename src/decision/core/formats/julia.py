"""The input of Julia's encoder, which scores each option at a marker before its text and reads no letters."""

from collections.abc import Sequence
from dataclasses import dataclass

from decision.core.formats.verbatim import SIDE_KEYS, verbatim_description, verbatim_instructions, verbatim_text
from decision.core.prompts import Message, Prompt, PromptFormat
from decision.core.questions import Option, Question, QuestionType
from decision.support.values import Json


@dataclass(frozen=True, slots=True, kw_only=True)
class MarkedPrompt(Prompt):
    """Its messages are the question and the state, and its labels are the options' own texts."""

    type: QuestionType


class Julia(PromptFormat):
    name = "julia"
    ordering = "no first"
    reads_images = False

    def render_state(self, state: Json) -> str:
        return verbatim_text(state)

    def render(self, state: str, question: Question, options: Sequence[Option]) -> Prompt:
        asked = f"{question.type} question: {verbatim_instructions(question)}"
        texts = tuple(_shown(question, option) for option in options)
        return MarkedPrompt((Message("system", asked), Message("user", state)), texts, type=question.type)


def _shown(question: Question, option: Option) -> str:
    if option.description and (given := verbatim_description(question, option)):
        return given
    return SIDE_KEYS[option.id] if question.type == "noul" else option.id
