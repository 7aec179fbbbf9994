"""The input of Julia's encoder, which scores each option at a marker before its text and reads no letters."""

from collections.abc import Sequence
from dataclasses import dataclass

from decision.core.formats.verbatim import verbatim_text
from decision.core.prompts import Message, Prompt
from decision.core.questions import Option, Question, QuestionType, as_text
from decision.core.values import Json

_SIDES = {"yes": "true", "no": "false"}


@dataclass(frozen=True, slots=True, kw_only=True)
class MarkedPrompt(Prompt):
    """Its messages are the question and the state, and its labels are the options' own texts."""

    type: QuestionType


class Julia:
    name = "julia"
    version = 1

    def render_state(self, state: Json) -> str:
        return verbatim_text(state)

    def render(self, state: str, question: Question, options: Sequence[Option]) -> Prompt:
        asked = f"{question.type} question: {as_text(question.instructions) or ''}"
        texts = tuple(o.description or (_SIDES[o.id] if question.type == "noul" else o.id) for o in options)
        return MarkedPrompt((Message("system", asked), Message("user", state)), texts, type=question.type)
