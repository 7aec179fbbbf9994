"""``Q_final`` and ``Q_source``: what they are called in a table, and what a person has said in them."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from decision.datasets.answer_columns import MODEL, SPARE_PREFIX
from decision.datasets.labels import fold
from decision.datasets.rows import cell_text
from decision.support.errors import quote

logger = logging.getLogger(__name__)


def free_stem(question: str, taken: Collection[str]) -> str:
    """What leads the two names. A sheet may well have a "lead_source" of its own."""
    for column in (f"{question}_final", f"{question}_source"):
        if column in taken:
            stem = SPARE_PREFIX + question
            message = "%s is not ours to fill in, so the final answers are in %s, and their sources in %s."
            logger.warning(message, quote(column), quote(f"{stem}_final"), quote(f"{stem}_source"))
            return stem
    return question


def stem_in(question: str, columns: Collection[str]) -> str | None:
    """None where the table lacks either column."""
    stems = (SPARE_PREFIX + question, question)
    return next((stem for stem in stems if f"{stem}_final" in columns and f"{stem}_source" in columns), None)


def typed_final(row: Mapping[str, Any], question: str, stem: str) -> object:
    """The cell of ``Q_final``, or None if that is still the model's answer."""
    final = row.get(f"{stem}_final")
    if fold(cell_text(row.get(f"{stem}_source"))) != MODEL:
        return final
    answer = fold(cell_text(row.get(f"{question}_answer")))
    return final if answer and answer != fold(cell_text(final)) else None
