"""What a batch job writes for each row: a wire response, or the row itself with answer columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from decision.core.answers import Answer, NoulAnswer, Response, ScoreAnswer
from decision.datasets.reader import Entry
from decision.datasets.rows import cell_json
from decision.support.errors import DecisionError, InputError, quote

ERROR_COLUMN = "decision_error"

_ANSWER_KINDS: dict[str, type] = {"answer": str, "probability": float, "confidence": float}
_AUTOMATE_KINDS: dict[str, type] = {"automate": bool, "reason": str}


@dataclass(frozen=True, slots=True)
class Outcome:
    entry: Entry
    result: Response | DecisionError  # An error is led by the row's place.


def wire_line(outcome: Outcome) -> dict[str, Any]:
    entry, result = outcome.entry, outcome.result
    line = {"error": str(result)} if isinstance(result, DecisionError) else result.to_wire()
    row = {"row": cell_json(entry.record.fields)} if entry.in_table and entry.record.fields else {}
    return {"id": entry.given_id if type(entry.given_id) is int else entry.case.id, **line, **row}


class AnswerTable:
    """The input's columns, then each question's, then the error."""

    def __init__(self, original: Iterable[str], questions: Iterable[str], *, automate: bool, cascade: bool) -> None:
        self.original = tuple(original)
        self._questions = tuple(questions)
        self._kinds = _ANSWER_KINDS | (_AUTOMATE_KINDS if automate else {}) | ({"model": str} if cascade else {})
        self.added = {f"{name}_{part}": kind for name in self._questions for part, kind in self._kinds.items()}
        self.added[ERROR_COLUMN] = str
        self.columns = (*self.original, *self.added)
        if taken := [column for column in self.original if column in self.added]:
            raise InputError(
                f"the answers need the column {quote(taken[0])}, which the input already has. "
                "Rename or remove it there, or write JSONL."
            )

    def cells(self, outcome: Outcome) -> list[object]:
        fields, result = outcome.entry.record.fields, outcome.result
        answers = {} if isinstance(result, DecisionError) else result.answers
        cells = [fields.get(column) for column in self.original]
        for name in self._questions:
            parts = _parts(answers[name]) if name in answers else {}
            cells += [parts.get(part) for part in self._kinds]
        return [*cells, str(result) if isinstance(result, DecisionError) else None]


def _parts(answer: Answer) -> Mapping[str, object]:
    # The wire format gives a noul no confidence. This is a two-option choice's.
    confidence = 2 * answer.probability - 1 if isinstance(answer, NoulAnswer) else answer.confidence
    return {
        "answer": _level(answer, list(answer.legend.values())) if isinstance(answer, ScoreAnswer) else answer.option,
        "probability": round(answer.probability, 6),
        "confidence": round(confidence, 6),
        "automate": answer.automate,
        "reason": answer.reason,
        "model": answer.model,
    }


def _level(answer: ScoreAnswer, levels: Sequence[object]) -> str:
    """The level's text, as a label would give it, unless only its index tells it from the others."""
    level = levels[int(answer.option)]
    return level if isinstance(level, str) and level.strip() and levels.count(level) == 1 else answer.option
