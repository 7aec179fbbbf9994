"""The labels that a person gave a row that is being answered. A model's are passed over, and a bad one is kept."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from decision.core.compound.parts import wholes_of
from decision.datasets import shapes
from decision.datasets.answer_columns import PERSON, SPARE_PREFIX
from decision.datasets.cases import Case, Gold
from decision.datasets.compound_labels import RankLabels
from decision.datasets.labels import Labels, fold
from decision.datasets.model_labels import model_labelled
from decision.datasets.reader import CaseReader, Entry
from decision.datasets.row_labels import label_objects, request_label, table_label, written_label
from decision.datasets.rows import Record, cell_text, with_paths
from decision.datasets.shapes import Asked
from decision.datasets.sources import Source
from decision.support.errors import InputError

Label: TypeAlias = Gold | InputError | None  # An error for one that cannot be read, and None for a blank.


class RowLabels:
    """For the rows of one source, through both passes."""

    def __init__(self, source: Source) -> None:
        self._named = source.options.labels
        self._paths = [column for column in self._named.values() if "." in column]
        self._asked = Asked.of(source.questions or {}, source.options.first_level).labels
        self.questions = wholes_of(source.questions or {})
        self._pool = shapes.QuestionPool(source.questions)
        self._doubts: dict[str, InputError] = {}  # By question: why its numerals cannot be read.

    def read(self, entry: Entry, reader: CaseReader) -> dict[str, tuple[Labels, Label]]:
        """For each question of the row: the reader of its labels, and the label that the row gives it.

        A rank is left out, since it is never automated and so has no final answer.
        """
        record = entry.record
        if self._paths:
            record = replace(record, fields=with_paths(record.fields, self._paths))
        if not shapes.has_questions(record.fields):
            # With an error, its cells may have slipped into other columns.
            return {
                name: (labels, None if record.error else self._of_table_row(record, labels, reader))
                for name, labels in self._asked.items()
                if not isinstance(labels, RankLabels)
            }
        if not isinstance(entry.case, Case):
            return {}
        own, inside = shapes.own_questions(record.fields, self._pool)
        named = {name: column for name, column in self._named.items() if column not in reader.answer_columns}
        return {
            name: (labels, _attempt(partial(request_label, labels, record.fields, named.get(name), inside)))
            for name, labels in own.labels.items()
            if not isinstance(labels, RankLabels)
        }

    def check_numbering(self) -> list[InputError]:
        """Once every row is read: the scores whose numerals may count from 0 or 1. Those are then bad labels."""
        for name, labels in self._asked.items():
            try:
                labels.check_numbering()
            except InputError as error:
                self._doubts[name] = error
        return list(self._doubts.values())

    def _of_table_row(self, record: Record, labels: Labels, reader: CaseReader) -> Label:
        row, name = record.fields, labels.name
        column = reader.layout.labels.get(name, name) if reader.layout else name
        is_given = column not in reader.answer_columns and row.get(column) is not None
        if is_given and name in self._doubts and fold(cell_text(row[column])).isdecimal():
            return self._doubts[name]
        persons = column if is_given and not model_labelled(row, {name: column}, [name]) else None
        label = _attempt(partial(table_label, labels, record, persons, label_objects(row, reader.layout)))
        # A sheet may have finals, but no answers of ours beside them to refresh.
        for stem in () if label else (SPARE_PREFIX + name, name):
            if row.get(f"{stem}_source") == PERSON and f"{stem}_final" not in reader.answer_columns:
                return read_label(labels, row.get(f"{stem}_final"))
        return label


def read_label(labels: Labels, value: object) -> Label:
    return _attempt(partial(written_label, labels, value))


def _attempt(read: Callable[[], Gold | None]) -> Label:
    try:
        return read()
    except InputError as error:
        return error
