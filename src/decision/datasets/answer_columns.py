"""The columns that ``batch`` adds to a table, and telling them from the user's own when that table is read again."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from decision.core.compound.multi import joined_names
from decision.core.questions import Question, Score
from decision.datasets.rows import Record, cell_text
from decision.support.errors import InputError

logger = logging.getLogger(__name__)

ERROR_COLUMN = "decision_error"
KEPT_COLUMN = "decision_kept"
SPARE_PREFIX = "decision_"  # Leads Q_final and Q_source where the user has a column of either name.
PERSON, MODEL = "person", "model"

_LINE_KEYS = {"id", "model", "answers", "usage", "warnings", "error", "final", "source", "kept", "row"}


class Part(NamedTuple):
    """What an added column holds."""

    question: str | None  # None for the error and the kept text, which are the whole row's.
    name: str  # Such as "answer" or "probability".


ERROR, KEPT = Part(None, "error"), Part(None, "kept")


def answer_columns(columns: Sequence[str], sample: Iterable[Mapping[str, Any]]) -> dict[str, Part]:
    """Those that ``batch`` wrote. A name alone proves nothing: it comes with its companions, after ``Q_answer``."""
    if ERROR_COLUMN not in columns:
        return {}
    found: dict[str, Part] = {}
    position = {column: at for at, column in enumerate(columns)}
    for question in (column.removesuffix("_answer") for column in columns if column.endswith("_answer")):
        if f"{question}_probability" not in position:
            continue
        start = position[f"{question}_answer"]
        groups = [("", "answer", "probability"), ("", "confidence"), ("", "automate", "reason")]
        groups += [("", "answer_set"), ("", "model"), ("", "action", "expected_cost")]
        spare = f"{SPARE_PREFIX}{question}_final" in position
        for prefix, *names in (*groups, (SPARE_PREFIX * spare, "final", "source")):
            group = {f"{prefix}{question}_{name}": Part(question, name) for name in names}
            *_, last = group
            if "answer" not in names and any(position.get(column, -1) < start for column in group):
                continue
            # Past the error is where a user would add a column, and also where a workbook gains ours.
            if position[last] < position[ERROR_COLUMN] or _could_be_ours(group[last], last, sample):
                found |= group
    ends = {ERROR_COLUMN: ERROR, KEPT_COLUMN: KEPT}
    return found and found | {column: part for column, part in ends.items() if column in position}


def is_own_output(name: str, first_row: Sequence[str]) -> bool:
    """Whether ``batch`` wrote the table. It is asked where flags were given that may have been meant for its input."""
    if found := bool(answer_columns(first_row, ())):
        logger.info("%s: an output of batch, so its header is its first row.", name)
    return found


def _could_be_ours(part: Part, column: str, sample: Iterable[Mapping[str, Any]]) -> bool:
    if part.name != "source":
        return part.name != "model"
    values = {cell_text(row.get(column)) for row in sample} - {""}
    return not values or bool(values & {PERSON, MODEL})


def level_text(levels: Sequence[object], index: int) -> str:
    """A score's level as a label would give it: its text, unless only its index tells it from the others."""
    level = levels[index]
    return level if isinstance(level, str) and level.strip() and levels.count(level) == 1 else str(index)


def answer_text(question: Question, option: int) -> str:
    """An option as ``Q_answer`` and ``Q_final`` give it."""
    return level_text(list(question.criteria), option) if isinstance(question, Score) else question.option_ids[option]


def as_table_row(record: Record, questions: Collection[str]) -> Record:
    """A line of ``batch``'s JSONL, as the row that it would have written to a table. Any other record is unchanged."""
    line = record.fields
    is_answered = "usage" in line and isinstance(line.get("answers"), dict)
    if not (is_answered or ("error" in line and isinstance(line.get("row"), dict))) or not line.keys() <= _LINE_KEYS:
        return record
    try:
        fields = dict(line["row"])
        answers, finals = line.get("answers", {}), line.get("final", {})
        for name in dict.fromkeys((*questions, *answers, *finals)):
            parts = _wire_parts(answers[name]) if name in answers else dict.fromkeys(("answer", "probability"))
            if fields.keys().isdisjoint(cells := {f"{name}_{part}": value for part, value in parts.items()}):
                fields |= cells
            if "final" in line:
                prefix = SPARE_PREFIX * (f"{name}_final" in fields or f"{name}_source" in fields)
                fields[f"{prefix}{name}_final"] = finals.get(name)
                fields[f"{prefix}{name}_source"] = line["source"].get(name)
    except (LookupError, TypeError, ValueError, AttributeError):
        fault = InputError("this is an answer without its row. Give the file that was answered.")
        return replace(record, error=fault.at(record.place))
    kept = {KEPT_COLUMN: line["kept"]} if "kept" in line else {}
    return replace(record, fields=fields if ERROR_COLUMN in fields else {**fields, ERROR_COLUMN: None, **kept})


def _wire_parts(answer: Mapping[str, Any]) -> dict[str, object]:
    if answer.get("type") == "multi":
        text = joined_names(answer["selected"], answer["probabilities"])
        return {"answer": text, "probability": round(answer["set_confidence"], 6)}
    if answer.get("type") == "rank":
        keys, best = [each["key"] for each in answer["ranking"]], answer["ranking"][0]
        return {"answer": joined_names(keys), "probability": round(best.get("yes", best["score"]), 6)}
    weights = answer.get("probabilities") or {"yes": answer["noul"], "no": 1 - answer["noul"]}
    option = max(weights, key=weights.__getitem__)
    text = level_text(list(answer["legend"].values()), int(option)) if "legend" in answer else option
    return {"answer": text, "probability": round(weights[option], 6)}
