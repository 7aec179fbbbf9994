"""Answers that were made elsewhere: ``batch`` output, JevBench's ``{task_id, probs}``, or ``{id, pred}``."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

import numpy as np

from decision.core.questions import Question
from decision.core.scores import Floats, sums_to_one
from decision.datasets.cases import POSITIONAL_ID, Case
from decision.datasets.dataset import FAULTS_COUNTED, Dataset, refusal
from decision.datasets.images import cell_images
from decision.datasets.labels import Labels, fold
from decision.datasets.records import read_records
from decision.datasets.rows import Record, cell_text
from decision.datasets.text import source_name
from decision.support.errors import InputError, quote

logger = logging.getLogger(__name__)

# By question name: probabilities in the options' order, floored and summing to about 1, or why there are none.
Prediction: TypeAlias = Mapping[str, Floats | str]

_FLOOR = float(np.finfo(np.float64).eps)  # As in scikit-learn's log loss.
_ANSWER_KEYS = ("answers", "pred", "probs")


@dataclass(frozen=True)
class Predictions:
    model: str  # As the file names it, or else the file's own name.
    by_case: Mapping[str, Prediction]  # By id. A case may be missing.
    unmatched: tuple[str, ...]  # Ids that the data set does not have.


def read_predictions(source: str, dataset: Dataset) -> Predictions:
    """Match a file's rows to cases by id. An unusable answer is a failed one; an unusable row refuses the file."""
    name = source_name(source)
    cases = {case.id: case for case in dataset.cases}
    by_case: dict[str, Prediction] = {}
    places: dict[str, str] = {}
    models: dict[str, None] = {}
    faults: list[InputError] = []
    by_position_alone = False
    for record in read_records(source):
        try:
            key = _case_id(record, places)
        except InputError as error:
            faults.append(error)
            if len(faults) == FAULTS_COUNTED or _is_answer_table(record):
                break
            continue
        places[key] = record.place
        if isinstance(model := record.fields.get("model"), str) and model.strip():
            models[model[:200].encode(errors="backslashreplace").decode()] = None
        if key in cases:
            if POSITIONAL_ID.fullmatch(key):
                by_position_alone |= not _confirm_row(record, cases[key])
            by_case[key] = _prediction(record.fields, cases[key].request.questions)
    if faults:
        raise refusal(name, faults)
    if not places:
        raise InputError(f"{name}: there are no predictions.")
    if not by_case:
        raise InputError(
            f"{name}: no id is in {dataset.name}. Its first is {quote(next(iter(places)))}, and the data's is "
            f"{quote(dataset.cases[0].id)}. Check that the files belong together, or name the ids with --id-column."
        )
    if by_position_alone:
        logger.warning("%s has no ids, so its rows must be in the order in which they were answered.", dataset.name)
    model = " + ".join(sorted(models)[:4]) or name
    return Predictions(model, by_case, tuple(key for key in places if key not in cases))


def _confirm_row(record: Record, case: Case) -> bool:
    """Whether the line repeats a table's row, as ``batch`` does. If so, that must be the case's."""
    if not isinstance(row := record.fields.get("row"), dict):
        return False
    cells, state = {fold(cell_text(cell)) for cell in row.values()}, case.request.state
    readings = [[state], list(state.values())] if isinstance(state, dict) else [[state]]  # One column, or several.
    if not any({fold(cell_text(part)) for part in parts} <= {"", *cells} for parts in readings):
        raise _out_of_place("text", record, case)
    paths = [image.source for image in case.request.images if isinstance(image.source, Path)]
    named = [each for cell in row.values() for each in cell_images(cell) if isinstance(each, str)] if paths else []
    if not all(any(_names(text, path) for text in named) for path in paths):
        raise _out_of_place("image", record, case)
    return len(paths) == len(case.request.images)  # The line need not repeat an image that the row itself holds.


def _names(text: str, path: Path) -> bool:
    """From whichever folder. A name alone will not do, since each class's folder may have a 1.jpg."""
    parts = tuple(part for part in PureWindowsPath(text).parts if part not in ("..", "~", "\\"))
    return bool(parts) and path.parts[-len(parts) :] == parts


def _out_of_place(what: str, record: Record, case: Case) -> InputError:
    return InputError(
        f"{record.place}: answers another {what} than {case.place}. Rows without ids are matched by position: "
        "use the file as it was answered, or run decision batch on it again, which scores only what is new."
    )


def _is_answer_table(record: Record) -> bool:
    return "decision_error" in record.fields


def _case_id(record: Record, places: Mapping[str, str]) -> str:
    row = record.fields
    if record.error:
        raise record.error
    if _is_answer_table(record):
        raise InputError(
            f"{record.place}: a table of answers has only each answer's own probability, and scoring needs every "
            "option's. Run decision batch with --out FILE.jsonl."
        )
    if not (key := cell_text(row.get("task_id", row.get("id"))).strip()):
        raise InputError(f"{record.place}: the row has no 'id' or 'task_id'. Add the id of its case.")
    if not any(each in row for each in (*_ANSWER_KEYS, "error")):
        raise InputError(f"{record.place}: the row has no 'answers', 'pred', 'probs' or 'error'. Is it a prediction?")
    if key in places:
        raise InputError(f"{record.place}: the id {quote(key)} is also at {places[key]}. Keep one.")
    return key


def _prediction(row: Mapping[str, Any], questions: Mapping[str, Question]) -> Prediction:
    if error := row.get("error"):
        message = error.get("message", error) if isinstance(error, dict) else error
        return dict.fromkeys(questions, cell_text(message)[:500])
    answers = row.get("answers") or row.get("pred")
    if not answers and row.get("probs") is not None:
        if len(questions) > 1:
            return dict.fromkeys(questions, "'probs' answers one question, and the case has several.")
        answers = {name: {"probabilities": row["probs"]} for name in questions}
    if not isinstance(answers, dict):
        return dict.fromkeys(questions, "the prediction holds no answers.")
    if len(questions) == 1 and not answers.keys() & questions.keys():
        answers = dict.fromkeys(questions, _only_answer(answers))
    return {name: _answer(answers.get(name), name, question) for name, question in questions.items()}


def _only_answer(answers: dict[str, Any]) -> object:
    """The answer to a case's one question, given bare."""
    return answers if answers.keys() & {"probabilities", "noul"} else None


def _answer(wire: object, name: str, question: Question) -> Floats | str:
    if not isinstance(wire, dict):
        return f"the prediction has no answer to {quote(name)}."
    if wire.get("type") not in (None, question.type):
        return f"the answer to {quote(name)} is a {quote(wire['type'])}, and the question a {question.type}."
    given = wire.get("probabilities")
    if given is None and question.type == "noul" and wire.get("noul") is not None:
        given = {"yes": (yes := _number(wire["noul"])), "no": 1 - yes}
    if not isinstance(given, dict) or not given:
        return f"the answer to {quote(name)} has no probabilities by option."
    try:
        return _distribution(given, name, question)
    except InputError as error:
        return str(error)


def _number(value: object) -> float:
    """NaN for anything that is no number. One in quotes counts."""
    try:
        return float(cell_text(value))
    except ValueError:
        return np.nan


def _distribution(given: dict[str, Any], name: str, question: Question) -> Floats:
    if set(map(type, given.values())) != {float}:
        given = {option: _number(value) for option, value in given.items()}
    p = np.array(list(given.values()))
    if not 0 <= p.min() <= p.max() <= 1 + 1e-6:
        raise InputError(f"a probability of {quote(name)} is not a number from 0 to 1.")
    if not sums_to_one(p, len(question.options)):
        raise InputError(f"the probabilities of {quote(name)} sum to {p.sum():.3g}, which rounding cannot explain.")
    if (keys := tuple(given)) != (ids := question.option_ids):
        known = len(keys) == len(ids) and given.keys() == set(ids)
        p = np.array([given[option] for option in ids] if known else _by_label(given, name, question), np.float64)
    return p.clip(min=_FLOOR)


def _by_label(given: dict[str, Any], name: str, question: Question) -> list[float]:
    """Keys as a label may be written, such as "true" or a level's text. An option that is left out has none."""
    gold = Labels(name, question).gold(given)
    assert gold  # The values were checked.
    total = sum(given.values())
    return [share * total for share in gold.distribution or ()]
