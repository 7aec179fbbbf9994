"""What a batch job writes for each row: a wire response, or the row itself with answer columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from decision.batch.review import Outcome
from decision.core.answers import Answer, NoulAnswer, ScoreAnswer, options_in_set
from decision.core.compound.act import ActAnswer
from decision.core.compound.multi import joined_names
from decision.datasets.answer_columns import ERROR, ERROR_COLUMN, KEPT, KEPT_COLUMN, Part, level_text
from decision.datasets.finals import free_stem
from decision.datasets.rows import cell_json
from decision.support.errors import DecisionError, InputError, quote

# The other parts are text.
KINDS: dict[str, type] = {"probability": float, "confidence": float, "automate": bool, "expected_cost": float}
_OF_ACTS = ("action", "expected_cost")
_NOT_FOR = {"multi": {"answer_set"}, "act": {"answer_set"}, "rank": {"answer_set", "final", "source"}}


def wire_line(outcome: Outcome) -> dict[str, Any]:
    entry, result = outcome.entry, outcome.result
    line: dict[str, Any] = {"id": entry.given_id if type(entry.given_id) is int else entry.case.id}
    line |= {"error": str(result)} if isinstance(result, DecisionError) else result.to_wire()
    if outcome.finals is not None:
        line["final"] = {name: final.text for name, final in outcome.finals.items()}
        line["source"] = {name: final.source for name, final in outcome.finals.items()}
    if outcome.kept:
        line["kept"] = "\n".join(outcome.kept)
    if entry.record.fields and (entry.in_table or "error" in line):
        line["row"] = {key: cell_json(cell) for key, cell in entry.record.fields.items() if key not in outcome.replaced}
    return line


class AnswerTable:
    """The input's columns, then each question's, then the error. Those that are ``replaced`` keep their places."""

    def __init__(
        self,
        original: Iterable[str],
        questions: Mapping[str, set[str]],
        replaced: Mapping[str, Part],
        every: Sequence[str],
    ) -> None:
        """``questions`` has the types under each name, and ``every`` the parts that plain questions get."""
        self.columns = list(original)
        self.added = {**replaced, ERROR_COLUMN: ERROR}
        self.may_keep = bool(replaced) and KEPT_COLUMN not in replaced  # Whether a row may call for that column.
        self._users = set(self.columns) - replaced.keys()
        if not replaced:
            self._insert(len(self.columns), ERROR_COLUMN, ERROR)
        present = {part: column for column, part in replaced.items()}
        for question, types in questions.items():
            parts = [part for part in every if any(part not in _NOT_FOR.get(kind, ()) for kind in types)]
            parts += _OF_ACTS * ("act" in types)
            stem, at = question, self.columns.index(ERROR_COLUMN)
            if "final" in parts and Part(question, "final") not in present:
                stem = free_stem(question, self._users.union(questions))
            for part in (Part(question, name) for name in parts):
                if part in present:
                    at = self.columns.index(present[part])
                else:
                    self._insert(at, f"{stem if part.name in ('final', 'source') else question}_{part.name}", part)
                at += 1

    def add_kept_column(self) -> None:
        self._insert(len(self.columns), KEPT_COLUMN, KEPT)

    def _insert(self, at: int, column: str, part: Part) -> None:
        if column in self._users:
            raise InputError(
                f"the answers need the column {quote(column)}, which the input already has. "
                "Rename or remove it there, or write JSONL."
            )
        self.columns.insert(at, column)
        self.added[column] = part

    def answers(self, outcome: Outcome) -> dict[str, object]:
        """The cells of the added columns."""
        failed = isinstance(outcome.result, DecisionError)
        values: dict[str | None, dict[str, object]]
        values = {None: {"error": str(outcome.result) if failed else None, "kept": "\n".join(outcome.kept) or None}}
        if not isinstance(outcome.result, DecisionError):
            for name, answer in outcome.result.answers.items():
                values[name] = _parts(answer)
        for name, final in (outcome.finals or {}).items():
            values.setdefault(name, {}).update(final=final.text, source=final.source)
        return {column: values.get(question, {}).get(part) for column, (question, part) in self.added.items()}


def _action(answer: ActAnswer) -> dict[str, object]:
    return {"action": answer.action, "expected_cost": answer.expected_costs[answer.action]}


def _parts(answer: Answer) -> dict[str, object]:
    option, probability = answer.option, answer.probability
    # The wire format gives a noul no confidence. This is a two-option choice's.
    confidence = 2 * probability - 1 if isinstance(answer, NoulAnswer) else answer.confidence
    return {
        "answer": _option_text(answer, option),
        "probability": round(probability, 6),
        "confidence": round(confidence, 6),
        "automate": answer.automate,
        "reason": answer.reason,
        "answer_set": _set_text(answer) if answer.answer_set else None,
        "model": answer.model,
        **(_action(answer) if isinstance(answer, ActAnswer) else {}),
    }


def _set_text(answer: Answer) -> str:
    texts = {option: _option_text(answer, option) for option in answer.probabilities}
    return joined_names([texts[option] for option in options_in_set(answer)], texts.values())


def _option_text(answer: Answer, option: str) -> str:
    return level_text(list(answer.legend.values()), int(option)) if isinstance(answer, ScoreAnswer) else option
