"""A format for stock models in which the question comes before the state.

Over a file of many states and one question, the question and its options are then a shared prefix, computed once.
Several questions about one state share nothing, so each reads the state again.
"""

from collections.abc import Sequence

from decision.core.formats.startlux import SYSTEM, StartLux, question_block
from decision.core.prompts import Prompt
from decision.core.questions import Option, Question


class QuestionFirst(StartLux):
    name = "question-first"
    needs_causal_model = True  # One that reads in both directions would share nothing.

    def render(self, state: str, question: Question, options: Sequence[Option]) -> Prompt:
        return self._prompt(options, f"{question_block(question, options)}\n\nEvidence:\n{state}\nAnswer:", SYSTEM)
