"""Answers that were made elsewhere: ``batch`` output, JevBench's ``{task_id, probs}``, or ``{id, pred}``."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

from decision.core.scores import Floats
from decision.datasets.answers import AnswerReader
from decision.datasets.cases import POSITIONAL_ID, Case
from decision.datasets.dataset import FAULTS_COUNTED, Dataset, refusal
from decision.datasets.images import cell_images
from decision.datasets.labels import fold
from decision.datasets.records import read_records
from decision.datasets.rows import Record, cell_text
from decision.datasets.text import source_name
from decision.support.errors import InputError, quote
from decision.support.memory import collector_paused
from decision.support.values import Json

logger = logging.getLogger(__name__)

# By question name: probabilities in the options' order, summing to about 1, or why there are none.
Prediction: TypeAlias = Mapping[str, Floats | str]

_ANSWER_KEYS = frozenset({"answers", "pred", "probs", "error"})


@dataclass(frozen=True)
class Predictions:
    model: str  # As the file names it, or else the file's own name.
    by_case: Mapping[str, Prediction]  # By id. A case may be missing.
    unmatched: tuple[str, ...]  # Ids that the data set does not have.


@collector_paused()
def read_predictions(source: str, dataset: Dataset, records: Iterable[Record] | None = None) -> Predictions:
    """Match a file's rows to cases by id. An unusable answer is a failed one; an unusable row refuses the file.

    ``records`` are the file's, if their reading has been begun.
    """
    name = source_name(source)
    cases = {case.id: case for case in dataset.cases}
    by_case: dict[str, Prediction] = {}
    places: dict[str, str] = {}
    models: dict[str, None] = {}
    faults: list[InputError] = []
    by_position_alone = False
    answers = AnswerReader()
    state_columns = set(dataset.state_recipe.columns.values()) if dataset.state_recipe else {"state"}
    for record in records or read_records(source):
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
        if case := cases.get(key):
            if POSITIONAL_ID.fullmatch(key):
                by_position_alone |= not _confirm_row(record, case)
            elif _is_stale(record, case, state_columns):
                cause = "the prediction's 'row' has another text than the data. Run decision batch on the data again."
                by_case[key] = dict.fromkeys(case.request.questions, cause)
                continue
            by_case[key] = answers.read(record.fields, case.request.questions)
    if faults:
        raise refusal(name, faults)
    if not places:
        raise InputError(f"{name}: there are no predictions.")
    if not by_case:
        raise InputError(
            f"{name}: no id is in {dataset.name}. Its first is {quote(next(iter(places)))}, and the data's is "
            f"{quote(dataset.cases[0].id)}. Check that the files belong together, or name the ids with --id-column."
        )
    answers.settle()
    if by_position_alone:
        logger.warning("%s has no ids, so its rows must be in the order in which they were answered.", dataset.name)
    model = " + ".join(sorted(models)[:4]) or name
    return Predictions(model, by_case, tuple(key for key in places if key not in cases))


def _confirm_row(record: Record, case: Case) -> bool:
    """Whether the line repeats a table's row, as ``batch`` does. If so, that must be the case's."""
    if not isinstance(row := record.fields.get("row"), dict):
        return False
    if "error" in record.fields and "state" in row:  # A request that failed, whose state may since have been unpacked.
        return False
    if not _holds(row, case.request.state):
        raise _out_of_place("text", record, case)
    paths = [image.source for image in case.request.images if isinstance(image.source, Path)]
    named = [each for cell in row.values() for each in cell_images(cell) if isinstance(each, str)] if paths else []
    if not all(any(_names(text, path) for text in named) for path in paths):
        raise _out_of_place("image", record, case)
    return len(paths) == len(case.request.images)  # The line need not repeat an image that the row itself holds.


def _is_stale(record: Record, case: Case, state_columns: set[str]) -> bool:
    """Whether the line repeats a row that has the data's state columns, with other text in them."""
    if not isinstance(row := record.fields.get("row"), dict) or "error" in record.fields:
        return False
    has_columns = all(column in row or column.partition(".")[0] in row for column in state_columns)
    return has_columns and not _holds(row, case.request.state)


def _holds(row: Mapping[str, Any], state: Json) -> bool:
    if isinstance(state, str) and state in row.values():  # Only text, since 1 equals True.
        return True
    cells = {fold(cell_text(cell)) for cell in _parts(row)}
    readings = [[state], list(state.values())] if isinstance(state, dict) else [[state]]  # One column, or several.
    return any({fold(cell_text(part)) for part in parts} <= {"", *cells} for parts in readings)


def _parts(row: Mapping[str, Any]) -> Iterator[object]:
    """Its cells, and what is nested in them, which a dotted path may have made the state."""
    for cell in row.values():
        yield cell
        for inner in cell if isinstance(cell, list) else [cell]:
            yield from _parts(inner) if isinstance(inner, dict) else [inner]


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
    if _ANSWER_KEYS.isdisjoint(row):
        raise InputError(f"{record.place}: the row has no 'answers', 'pred', 'probs' or 'error'. Is it a prediction?")
    if key in places:
        raise InputError(f"{record.place}: the id {quote(key)} is also at {places[key]}. Keep one.")
    return key
