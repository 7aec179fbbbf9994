"""Slices of a run: its decisions by question, by type, or by anything that its cases carry."""

import numpy as np

from decision.core.errors import InputError, quote, suggest
from decision.core.scores import Indices
from decision.evaluate.outcomes import Outcomes
from decision.evaluate.runs import Run

BLANK = "(blank)"


def slice_keys(run: Run) -> list[str]:
    return list(dict.fromkeys(["question", "type", *(key for case in run.cases for key in case.slices)]))


def slice_rows(run: Run, outcomes: Outcomes, key: str) -> dict[str, Indices]:
    """Each value of ``key``, in order of first appearance, with its rows of ``outcomes``."""
    if key in ("question", "type"):
        values = [block.name if key == "question" else block.question.type for block in run.blocks]
        owner = outcomes.block
    elif any(key in case.slices for case in run.cases):
        values, owner = [case.slices.get(key) or BLANK for case in run.cases], outcomes.case
    else:
        raise InputError(f"the run has no slice {quote(key)}. {suggest(key, slice_keys(run))}")
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    number_of_row = np.array([numbers[value] for value in values], np.intp)[owner]
    ends = np.cumsum(np.bincount(number_of_row, minlength=len(numbers)))
    rows = np.split(np.argsort(number_of_row, kind="stable"), ends[:-1])
    return {value: its_rows for value, its_rows in zip(numbers, rows, strict=False) if len(its_rows)}
