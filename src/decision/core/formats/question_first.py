"""A format for stock models in which the question comes before the state.

Over a file of many states and one question, the question and its options are then a shared prefix, computed once.
Several questions about one state share nothing, so each reads the state again.
"""

from collections.abc import Sequence

from decision.core.formats.startlux import SYSTEM, StartLux, question_block
from decision.core.prompts import LETTERS, Message, Prompt
from decision.core.questions import Option, Question


class QuestionFirst(StartLux):
    name = "question-first"
    version = 1

    def render(self, state: str, question: Question, options: Sequence[Option]) -> Prompt:
        user = f"{question_block(question, options)}\n\nEvidence:\n{state}\nAnswer:"
        return Prompt((Message("system", SYSTEM), Message("user", user)), LETTERS[: len(options)])
