"""The format for SmolVLM: the wording of the multiple-choice questions that it was tuned on.

Under any other, a model this small picks one letter whatever it sees.
"""

from collections.abc import Sequence

from decision.core.formats.startlux import StartLux, option_texts, question_text
from decision.core.prompts import IMAGE_SLOT, LETTERS, Prompt
from decision.core.questions import Option, Question


class SmolVlm(StartLux):
    name = "smolvlm"
    answer_prefix = " Answer:"

    def render(self, state: str, question: Question, options: Sequence[Option]) -> Prompt:
        lead = state if state.endswith(IMAGE_SLOT) else f"{state}\n"
        lines = "".join(f"{a}. {text}\n" for a, text in zip(LETTERS, option_texts(question, options), strict=False))
        user = f"{lead}Question: {question_text(question)}\nChoices:\n{lines}Answer with the letter."
        return self._prompt(options, user)
