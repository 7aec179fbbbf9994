"""Labels that a row itself shows to be a model's answers, by the columns that ``batch`` and ``label`` write."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from decision.datasets.labels import fold_name
from decision.datasets.rows import cell_text


def model_labelled(row: Mapping[str, Any], labels: Mapping[str, str], labelled: Iterable[str]) -> tuple[str, ...]:
    """Those of the ``labelled`` questions whose label is a model's. ``labels`` holds columns by question name."""
    found: tuple[str, ...] = ()
    for name in labelled:
        always, source = _signs(name, labels.get(name, name), tuple(row))
        if always or (source and fold_name(cell_text(row[source])) == "model"):
            found += (name,)
    return found


@lru_cache(maxsize=1024)
def _signs(question: str, column: str, columns: tuple[str, ...]) -> tuple[bool, str | None]:
    """Whether the whole column is a model's, and the column that says so row by row, if there is one."""
    names = {fold_name(each): each for each in columns}
    return _holds_answers(column, names), _source(question, column, names)


def _holds_answers(column: str, names: Mapping[str, str]) -> bool:
    stem, _, part = fold_name(column).rpartition(" ")
    in_response = column.startswith("answers.") and column.endswith((".choice", ".noul", ".score", ".probabilities"))
    return in_response or (part == "answer" and bool({f"{stem} probability", f"{stem} confidence"} & names.keys()))


def _source(question: str, column: str, names: Mapping[str, str]) -> str | None:
    """The ``Q_source`` of a ``Q_final``, which may have been renamed."""
    stem, _, part = fold_name(column).rpartition(" ")
    if part == "final":
        return names.get(f"{stem} source")
    stem = fold_name(question)
    return None if f"{stem} final" in names else names.get(f"{stem} source")
