"""Turning a file's rows into cases."""

import logging
import re
import sys
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from decision.core.compound.parts import wholes_of
from decision.core.questions import Question
from decision.core.requests import Request, parse_state
from decision.core.wire_questions import with_none_settings
from decision.datasets import shapes
from decision.datasets.answer_columns import answer_columns, as_table_row
from decision.datasets.cases import BadRow, Case, Gold
from decision.datasets.columns import Layout, check_request_flags, choose_layout, point_out_labels
from decision.datasets.decision_log import SOME_OUTCOMES
from decision.datasets.footers import key_column, with_fragments_named, without_footer
from decision.datasets.images import holds_audio, is_picture_column
from decision.datasets.labels import fold_name
from decision.datasets.model_labels import model_labelled
from decision.datasets.names import is_prose
from decision.datasets.options import NO_GROUP, DataOptions
from decision.datasets.row_evidence import RowMedia, table_state
from decision.datasets.row_labels import label_objects, request_label, table_label
from decision.datasets.rows import Record, Rows, cell_text, with_paths
from decision.datasets.shapes import Asked, Fields
from decision.support.errors import InputError, located, quote
from decision.support.limits import MAX_RECORD_BYTES
from decision.support.packing import packed
from decision.support.values import check_text

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 200
_BULK_ROWS = 32
_LONGEST_SLICE = 80
_NESTED = (dict, list)
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)

Item = TypeVar("Item")


@dataclass(slots=True)
class Entry:
    record: Record
    case: Case | BadRow
    given_id: object  # As the row has it, where the case's is always text.
    in_table: bool  # Whether it is a row of columns, as against a request.


class CaseReader:
    """Reads each row by its own questions if it has any, and otherwise as a table's row, by ``questions``.

    Creating it checks the header. With ``labelled`` off, labels are kept from the model but not read.
    The paths of images start from ``folder``, and may leave it only where the user named their column.
    """

    def __init__(
        self,
        rows: Rows,
        questions: Mapping[str, Question] | None,
        options: DataOptions,
        *,
        labelled: bool = True,
        folder: Path = Path(),
    ) -> None:
        if rows.format == "jsonl":
            names = wholes_of(questions or {})
            rows = replace(rows, records=(as_table_row(record, names) for record in rows.records))
        if labelled and questions:
            _refuse_allow_none(questions)
        self.rows = rows
        self.layout: Layout | None = None
        self._asked = Asked.of(questions, options.first_level) if questions else None
        self._options = options
        self._labelled = labelled
        self._media = RowMedia(options, folder)
        self._paths = [name for name in options.named_columns if "." in name]
        self._guessed_from: set[str] = set()
        self._warned = False  # Of text under a key that the guess did not see.
        self._pool = shapes.QuestionPool(questions)
        may_guess = questions or rows.columns or replace(options, stored_questions=None) != DataOptions()
        self._ahead = self._read_ahead(_SAMPLE_ROWS if may_guess else 1)
        if not self._ahead:
            raise InputError(f"{rows.name}: there are no rows{' below the header' if rows.columns else ''}.")
        sample = [with_paths(record.fields, self._paths) for record in self._ahead if not record.error]
        self.answer_columns = answer_columns(list(dict.fromkeys(chain(rows.columns, *sample))), sample)
        plain = [row for row in sample if not shapes.has_questions(row)]
        if self._asked and (plain or (rows.columns and not sample)):
            self._guessed_from = set(chain(rows.columns, *plain))
            named = options.state_columns or (options.recipe and options.recipe.columns_in(plain))
            if rows.format == "jsonl" and "state" in self._guessed_from and not named:
                options = replace(options, state_columns=("state",))  # As in a request: no need to guess.
            with located(rows.name):
                choose = partial(choose_layout, rows, plain, self._asked.labels)
                self.layout = options.recipe.layout(plain, options, choose) if options.recipe else choose(options)
            logger.info("%s: %s.", rows.name, self.layout)
            if labelled:
                point_out_labels(self.layout, plain, self._asked.labels)
        elif rows.columns and len(plain) == len(sample):
            raise InputError(f"{rows.name}: a table needs questions. Pass --questions with a JSON or YAML file.")
        elif sample and not plain:
            with located(rows.name):
                check_request_flags({key: None for row in sample for key in row}, options)

    def _read_ahead(self, count: int) -> list[Record]:
        """Enough rows to guess the columns by."""
        ahead, size = [], 0
        for record in self.rows.records:
            ahead.append(record)
            size += record.size
            if len(ahead) == count or size > MAX_RECORD_BYTES:
                break
        return ahead

    def skim(self) -> Iterator[Entry]:
        """Like iterating, but where every row is asked alike, the first good row's case stands for all after it."""
        is_uniform = self.rows.columns and {"questions", "question", "assets", "media"}.isdisjoint(self.rows.columns)
        records = self._records()
        for entry in self._entries(records):
            yield entry
            is_text = self.layout and not (self.layout.images or self.layout.audio)
            if is_uniform and is_text and isinstance(entry.case, Case):
                yield from (Entry(record, entry.case, None, in_table=True) for record in records)
                return

    def __iter__(self) -> Iterator[Entry]:
        return self._entries(self._records())

    def in_bulk(self) -> Iterator[Entry]:
        """Like iterating, where no row is waited for. Each step takes several rows in turn, which is a sixth faster."""
        return _ahead_of_use(self._entries(_ahead_of_use(self._records())))

    def _records(self) -> Iterator[Record]:
        ahead, self._ahead = self._ahead, []
        records: Iterator[Record] = chain(ahead, self.rows.records)
        columns, layout = self.rows.columns, self.layout
        if layout and self.rows.format in ("csv", "xlsx"):
            read = (*layout.state.values(), *layout.images, *layout.audio, *layout.label_columns)
            if columns[0] not in (*read, *layout.candidates.values()):
                records = without_footer(records, columns[0], ahead)
            unread = [column for column in columns if column not in read]
            if self.rows.format == "csv" and (key := key_column(unread, ahead)):
                records = with_fragments_named(records, key, is_first=key == columns[0])
        return records

    def _entries(self, records: Iterator[Record]) -> Iterator[Entry]:
        for number, record in enumerate(records, 1):
            own = shapes.has_questions(record.fields)
            nested = replace(record, fields=with_paths(record.fields, self._paths)) if self._paths else record
            given_id = self._given_id(nested)
            case = self._case(cell_text(given_id).strip() or f"row-{number}", nested, own)
            yield Entry(record, case, given_id, not own and (bool(self.rows.columns) or "state" not in record.fields))
        with located(self.rows.name):
            for labels in self._asked.labels.values() if self._asked else ():
                labels.check_numbering()

    def _case(self, name: str, record: Record, own: bool) -> Case | BadRow:
        if record.error:
            return BadRow(name, record.error)
        try:
            return (self._own_case if own else self._table_case)(check_text(name), record)
        except InputError as error:
            return BadRow(name, error.at(record.place))

    def _given_id(self, record: Record) -> object:
        column = self.layout.id if self.layout else self._options.id_column
        return record.fields.get(column if column and column in record.fields else "id")

    def _own_case(self, name: str, record: Record) -> Case:
        row = record.fields
        asked, inside = shapes.own_questions(row, self._pool)
        request = Request(parse_state(shapes.own_state(row)), with_none_settings(asked.questions, row))
        if "image" in row or "images" in row or "assets" in row or "media" in row:
            request = self._media.with_images(request, row, ("image", "images"))
        if "audio" in row and ("audio" in self._options.audio_columns or holds_audio([row["audio"]])):
            request = self._media.with_audio(request, row, ("audio",))
        group = None if self._options.group_column == NO_GROUP else row.get(self._options.group_column or "group")
        if not self._labelled:
            return Case(name, record.place, request, group=_word(group))
        _refuse_allow_none(request.questions)
        if row.get("questions") is not None:
            shapes.check_label_names(row, asked)
        gold = {
            question: found
            for question, labels in asked.labels.items()
            if (found := request_label(labels, row, self._options.labels.get(question), inside))
        }
        slices = _slices(row, {"family", "workflow", "tier", SOME_OUTCOMES} & row.keys())
        by_model = _with_parts(asked, gold, model_labelled(row, self._options.labels, gold))
        return Case(name, record.place, request, asked.by_part(gold), _word(group), slices, by_model)

    def _table_case(self, name: str, record: Record) -> Case:
        row = record.fields
        if self._asked is None:
            raise InputError("the row has no 'questions'. Add them, or pass --questions with a JSON or YAML file.")
        # Where the first rows all had their own questions, there was nothing to guess by until now.
        if (layout := self.layout) is None:
            layout = self.layout = choose_layout(self.rows, [row], self._asked.labels, self._options)
            self._guessed_from = set(row)
        asked = self._asked.of_row(row, layout.candidates)
        request = Request(parse_state(table_state(row, layout, is_json=not self.rows.columns)), asked.questions)
        request = self._media.with_images(request, row, self._image_columns(row, layout))
        if layout.audio:
            request = self._media.with_audio(request, row, layout.audio)
        lacks_id = layout.id and not cell_text(row.get(layout.id)).strip()
        if (
            (request.state == "" or lacks_id)
            and not request.images
            and _TOTAL.fullmatch(next(filter(None, map(cell_text, row.values())), "").strip())
        ):
            raise InputError("this is a row of totals. Remove it.")
        # A JSON row has no header, and may have a key that the first rows lacked.
        if not (self._options.state_columns or self._options.recipe or row.keys() <= self._guessed_from):
            self._point_out_new_text(record)
        is_new = not (self._options.group_column or "group" in self._guessed_from or "group" in self._asked.labels)
        group = _word(row.get(layout.group or "group")) if layout.group or is_new else None
        if not self._labelled:
            return Case(name, record.place, request, group=group)
        gold: dict[str, Gold] = {}
        if objects := label_objects(row, layout):
            shapes.check_label_names(objects, self._asked)
        for question, labels in asked.labels.items():
            column = layout.labels.get(question, None if question in self.answer_columns else question)
            if found := table_label(labels, record, column, objects):
                gold[question] = found
        slices, by_model = _slices(row, row.keys() - layout.used), model_labelled(row, layout.labels, gold)
        return Case(name, record.place, request, asked.by_part(gold), group, slices, _with_parts(asked, gold, by_model))

    def _point_out_new_text(self, record: Record) -> None:
        for key, value in record.fields.items():
            if key not in self._guessed_from and not self._warned and isinstance(value, str) and is_prose(value):
                self._warned = True
                found = f"{record.place}: {quote(key)} holds text, but is not read, since the first rows lack it"
                logger.warning("%s. To read it, name each column of the state with --state-column.", found)

    def _image_columns(self, row: Fields, layout: Layout) -> tuple[str, ...]:
        """A JSON row has no header, and a key that the first rows lacked was never guessed at."""
        if self._options.image_columns or row.keys() <= self._guessed_from:
            return layout.images
        known = self._guessed_from.union(self._asked.questions if self._asked else ())
        later = (key for key in row if key not in known and is_picture_column(fold_name(key)))
        return (*layout.images, *later)


def _ahead_of_use(items: Iterator[Item]) -> Iterator[Item]:
    return chain.from_iterable(packed(items, lambda _: 1, _BULK_ROWS))


def _with_parts(asked: Asked, gold: Mapping[str, Gold], names: tuple[str, ...]) -> tuple[str, ...]:
    """The names, and those of any tags that they stand for."""
    return names and tuple(dict.fromkeys((*names, *asked.by_part({name: gold[name] for name in names}))))


def _word(value: object) -> str | None:
    word = cell_text(value).strip()
    return sys.intern(word if word.isascii() else unicodedata.normalize("NFC", check_text(word))) or None


def _slices(row: Fields, columns: set[str]) -> dict[str, str]:
    """Short values only: longer ones are text, which a run may have been told not to store."""
    return {
        sys.intern(key): word
        for key, value in row.items()
        if key in columns and not isinstance(value, _NESTED) and (word := _word(value)) and len(word) <= _LONGEST_SLICE
    }


def _refuse_allow_none(questions: Mapping[str, Question]) -> None:
    for name, question in questions.items():
        if question.allow_none:
            remedy = "Use none_check, which asks the model the same, or list an option of your own for those rows."
            raise InputError(
                f"no label can say 'none', so these answers cannot be judged. {remedy}",
                ("questions", name, "allow_none"),
            )
