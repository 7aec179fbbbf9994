"""Slices of a run: its decisions by question, by type, or by anything that its cases carry."""

from collections.abc import Collection, Mapping

import numpy as np

from decision.analysis.outcomes import Outcomes
from decision.core.scores import Indices
from decision.runs.run import Run
from decision.support.errors import InputError, LimitError, quote, suggest
from decision.support.limits import MAX_SLICE_VALUES

BUILT_IN = ("question", "type")
BLANK = "(blank)"

_MOST_CATEGORIES = 30


def slice_values(run: Run) -> dict[str, set[str]]:
    """Every key that the run can be sliced by, with its values."""
    columns: dict[str, set[str]] = {}
    for case in run.cases:
        for key, value in case.slices.items():
            columns.setdefault(key, set()).add(value)
    built_in = {"question": {b.name for b in run.blocks}, "type": {str(b.question.type) for b in run.blocks}}
    return built_in | {key: values for key, values in columns.items() if key not in built_in}


def slice_keys(run: Run) -> list[str]:
    return list(slice_values(run))


def is_category(values: int, rows: int) -> bool:
    """Whether a column has few enough values, each of them recurring, to be sliced by unasked."""
    return values <= min(_MOST_CATEGORIES, rows / 2)


def require_slice(key: str, known: Mapping[str, Collection[str]]) -> None:
    if key not in known:
        raise InputError(f"there is no slice {quote(key)}. {suggest(key, known)}")
    if len(known[key]) > MAX_SLICE_VALUES:
        raise LimitError(f"{quote(key)} has more than {MAX_SLICE_VALUES:,} values. Slice by a column with fewer.")


def slice_rows(run: Run, outcomes: Outcomes, key: str) -> dict[str, Indices]:
    """Each value of ``key``, in order of first appearance, with its rows of ``outcomes``."""
    if key in BUILT_IN:
        values = [block.name if key == "question" else block.question.type for block in run.blocks]
        owner = outcomes.block
    else:
        if not any(key in case.slices for case in run.cases):
            require_slice(key, slice_values(run))
        values, owner = [case.slices.get(key) or BLANK for case in run.cases], outcomes.case
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    number_of_row = np.array([numbers[value] for value in values], np.intp)[owner]
    ends = np.cumsum(np.bincount(number_of_row, minlength=len(numbers)))
    rows = np.split(np.argsort(number_of_row, kind="stable"), ends[:-1])
    return {value: its_rows for value, its_rows in zip(numbers, rows, strict=False) if len(its_rows)}
