"""The labels in a row that is being answered. Each is read by itself, so that a bad one fails nothing else."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeAlias

from decision.datasets import shapes
from decision.datasets.answer_columns import PERSON, SPARE_PREFIX
from decision.datasets.cases import Case, Gold
from decision.datasets.labels import Labels, fold
from decision.datasets.model_labels import model_labelled
from decision.datasets.reader import CaseReader, Entry
from decision.datasets.rows import Record, cell_text, with_paths
from decision.datasets.shapes import Asked, Fields
from decision.datasets.sources import Source
from decision.support.errors import InputError
from decision.support.values import parse_json

Label: TypeAlias = Gold | InputError | None  # An error for one that cannot be read, and None for a blank.


class RowLabels:
    """For the rows of one source, through both passes."""

    def __init__(self, source: Source) -> None:
        self._named = source.options.labels
        self._paths = [column for column in self._named.values() if "." in column]
        self.questions = source.questions or {}
        self._asked = Asked.of(self.questions, source.options.first_level).labels
        self._pool = shapes.QuestionPool(source.questions)
        self._doubts: dict[str, InputError] = {}  # By question: why its numerals cannot be read.

    def read(self, entry: Entry, reader: CaseReader) -> dict[str, tuple[Labels, Label]]:
        """For each question of the row: the reader of its labels, and the label that the row gives it."""
        record = entry.record
        row = with_paths(record.fields, self._paths) if self._paths else record.fields
        if not shapes.has_questions(row):
            # With an error, its cells may have slipped into other columns.
            return {
                name: (labels, None if record.error else self._of_table_row(record, row, labels, reader))
                for name, labels in self._asked.items()
            }
        if not isinstance(entry.case, Case):
            return {}
        own, inside = shapes.own_questions(row, self._pool)
        return {name: (labels, self._of_request(row, labels, inside, reader)) for name, labels in own.labels.items()}

    def check_numbering(self) -> list[InputError]:
        """Once every row is read: the scores whose numerals may count from 0 or 1. Those are then bad labels."""
        for name, labels in self._asked.items():
            try:
                labels.check_numbering()
            except InputError as error:
                self._doubts[name] = error
        return list(self._doubts.values())

    def _of_table_row(self, record: Record, row: Fields, labels: Labels, reader: CaseReader) -> Label:
        layout, name, label = reader.layout, labels.name, None
        column = layout.labels.get(name, name) if layout else name
        if column not in reader.answer_columns and (cell := row.get(column)) is not None:
            if name in self._doubts and fold(cell_text(cell)).isdecimal():
                return self._doubts[name]
            label = _attempt(lambda: labels.in_cell(_unguarded(labels, cell), (record.shown or {}).get(column)))
            if label and model_labelled(row, {name: column}, [name]):
                label = None
        if label is None and (keys := [key for key in shapes.LABEL_KEYS if isinstance(row.get(key), dict)]):
            keyed = {key: _only(name, row[key]) for key in keys if not layout or key not in layout.used}
            label = _attempt(lambda: shapes.named_gold(keyed, _asking(labels)).get(name))
        # A sheet may have finals, but no answers of ours beside them to refresh.
        for stem in () if label else (SPARE_PREFIX + name, name):
            if row.get(f"{stem}_source") == PERSON and f"{stem}_final" not in reader.answer_columns:
                return read_label(labels, row.get(f"{stem}_final"))
        return label

    def _of_request(self, row: Fields, labels: Labels, inside: Mapping[str, object], reader: CaseReader) -> Label:
        name = labels.name
        column = self._named.get(name)
        if column and column not in reader.answer_columns and (label := read_label(labels, row.get(column))):
            return label
        if row.get("questions") is not None:
            row = {**row, **{key: _only(name, row.get(key)) for key in shapes.LABEL_KEYS}}
        inside = {name: inside[name]} if name in inside else {}
        return _attempt(lambda: shapes.own_gold(row, _asking(labels), inside).get(name))


def read_label(labels: Labels, value: object) -> Label:
    return _attempt(lambda: labels.gold(_unguarded(labels, value)))


def _unguarded(labels: Labels, value: object) -> object:
    """Our CSV puts an apostrophe before an option such as "-ve"."""
    is_guarded = isinstance(value, str) and value[:1] == "'" and not labels.knows(value) and labels.knows(value[1:])
    return str(value)[1:] if is_guarded else value


def _attempt(read: Callable[[], Gold | None]) -> Label:
    try:
        return read()
    except InputError as error:
        return error


def _asking(labels: Labels) -> Asked:
    return Asked({labels.name: labels.question}, {labels.name: labels})


def _only(name: str, value: object) -> dict[str, object] | None:
    """This question's entry in an object of labels, which may be JSON inside a string. A list of tags has none."""
    with suppress(InputError):
        value = parse_json(value) if isinstance(value, str) else value
    return {name: value.get(name)} if isinstance(value, dict) else None
