"""Taking labels from the files that a person has typed in. A cell counts when it differs from what it last held.

So a label can be corrected in any earlier file, and a file that is saved again undoes nothing. A blank never takes a
label away, since it may only mean that an older copy was saved over a newer one.
"""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from decision.datasets.dataset import FAULTS_COUNTED
from decision.datasets.finals import stem_in
from decision.datasets.labels import fold, fold_name
from decision.datasets.names import Expected
from decision.datasets.options import DataOptions
from decision.datasets.records import open_rows
from decision.datasets.rows import Record, Rows, cell_text
from decision.label.answers import SKIP
from decision.label.handouts import HANDOUT_FOLDER
from decision.label.ledger import GIVEN_UP, Handout, Ledger
from decision.label.sheet import ROW_COLUMN, Sheet
from decision.label.wording import Wording
from decision.support.errors import InputError, quote
from decision.support.storage import sha256_of

logger = logging.getLogger(__name__)

FINISHED = "finished"

_NUMBERED = re.compile(r"(round|second-look)-(\d+)")
_NOT_SAVED = re.compile(r"[.~#].*|.*(~|\.tmp|\.bak|\.swp)|thumbs\.db|desktop\.ini|[0-9a-f]{8}", re.IGNORECASE)


@dataclass
class Returns:
    folder: Path
    sheet: Sheet
    ledger: Ledger
    faults: list[InputError] = field(default_factory=list)
    taken: int = 0  # New labels.
    corrected: int = 0  # Those of them that replace another.
    orders: dict[str, list[str]] = field(default_factory=dict)  # By file that was read: its texts, from the top.

    def read_all(self) -> None:
        """The latest file has the last word. Good labels are taken whatever the ``faults`` beside them."""
        handed = [each for each in (self.folder / HANDOUT_FOLDER).glob("*") if not _NOT_SAVED.fullmatch(each.name)]
        files = [each for each in (*handed, *self.folder.glob(f"{FINISHED}.*")) if each.is_file()]
        for path in sorted(files, key=lambda each: (each.stat().st_mtime_ns, each.name)):
            name, content, before = path.relative_to(self.folder).as_posix(), sha256_of(path), len(self.faults)
            handout = self.ledger.handouts.get(name) or self._like_its_original(name)
            if content != handout.content and (handout.cells or path.parent != self.folder):
                self._read(path, name, handout)
                self.ledger.handouts[name] = handout
                handout.content = content if len(self.faults) == before else ""

    def _like_its_original(self, name: str) -> Handout:
        """A file that was saved under another name began as a copy of ours."""
        stems = {key.rpartition(".")[0]: each for key, each in self.ledger.handouts.items() if each.written}
        original = next((each for stem, each in stems.items() if name.startswith(stem)), None)
        return Handout(cells=original.model_copy(deep=True).cells if original else {})

    def _read(self, path: Path, name: str, handout: Handout) -> None:
        texts, like = self.sheet.texts, self.sheet.like
        is_finished = path.parent == self.folder
        names = frozenset(map(fold_name, (ROW_COLUMN, *texts.questions, *self.sheet.wording.state)))
        options = DataOptions(sheet=like.sheet if is_finished and path.suffix == ".xlsx" and like.header_row else None)
        try:
            with open_rows(path, Expected(names, names), options) as rows:
                records = list(rows.records)
        except InputError as error:
            self.faults.append(InputError(f"{error} It may hold labels: mend it, or move it out of {path.parent}."))
            return
        columns = list(dict.fromkeys((*rows.columns, *(column for each in records for column in each.fields))))
        file = _File(self, name, rows, columns, handout, is_finished)
        if not is_finished and not any(file.label_columns.values()) and not any(handout.cells.values()):
            wanted = " or ".join(map(quote, texts.questions))
            if not set(map(fold_name, columns)) & set(map(fold_name, self.ledger.options)):
                self.faults.append(InputError(f"{rows.name}: there is no column {wanted}. Put the labels in one."))
        for position, record in enumerate(records):
            try:
                file.take(record, position if len(records) == len(self.sheet.records) else None)
            except InputError as error:
                self.faults.append(error)
            if len(self.faults) >= FAULTS_COUNTED:
                break
        file.commit()
        if file.strangers:
            fault = (
                f"no row of the sheet has this text, so no correction is taken from it ({len(file.strangers):,} in all)"
            )
            logger.warning("%s: %s. Was the file saved in another encoding?", file.strangers[0], fault)

    @cached_property
    def by_loose_wording(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for text, key in enumerate(self.sheet.texts.keys):
            found.setdefault(Wording.loose(self.sheet.wording.of(self.sheet.record(text).fields)), []).append(key)
        return found

    @cached_property
    def standing(self) -> dict[str, dict[str, str | None]]:
        """By question and text."""
        ledger = self.ledger
        return {name: {key: each.value for key, each in ledger.standing(name).items()} for name in ledger.options}

    def overruling(self, question: str, key: str) -> str | None:
        """The label that already stands in place of the sheet's own."""
        label = self.ledger.standing(question).get(key)
        return label.value if label and label.overrules == self.sheet.own_word(question, key) else None

    def note(self, question: str, key: str, word: str) -> None:
        earlier = self.standing[question].get(key)
        if word == SKIP:
            self.ledger.blanks[key] = GIVEN_UP
            return
        self.ledger.add_label(key, question, word, self.sheet.own_word(question, key))
        self.standing[question][key] = word
        self.taken += earlier != word
        self.corrected += earlier not in (None, word)


class _File:
    def __init__(
        self, returns: Returns, name: str, rows: Rows, columns: Sequence[str], handout: Handout, is_finished: bool
    ) -> None:
        self._returns, self._rows, self._handout, self._is_finished = returns, rows, handout, is_finished
        self._sheet, self._order = returns.sheet, returns.orders.setdefault(name, [])
        self._new: dict[tuple[str, str], tuple[str, str]] = {}  # By question and text: the word, and its place.
        self.strangers: list[str] = []  # The places of a finished sheet's rows whose text is past knowing.
        self._row_column = next((each for each in columns if fold_name(each) == fold_name(ROW_COLUMN)), None)
        self.label_columns = {question: self._columns_of(question, columns) for question in self._sheet.texts.questions}
        rounds, numbered = returns.ledger.rounds, _NUMBERED.match(Path(name).name)
        own = rounds[int(numbered[2]) - 1 : int(numbered[2])] if numbered else []
        self._by_row = {str(ask.row): ask.text for each in own for ask in (*each.asks, *each.second_look)}

    def _columns_of(self, question: str, columns: Sequence[str]) -> list[str]:
        """Ours first, and then the sheet's own column of labels, into which a person may type as well."""
        if self._is_finished:
            return [f"{stem}_final"] if (stem := stem_in(question, columns)) else []
        alike = [each for each in columns if fold_name(each) == fold_name(question)]
        own = self._sheet.layout.labels.get(question)
        return list(dict.fromkeys([*sorted(alike, key=question.__ne__), *[own] * (own in columns and bool(own))]))  # type: ignore[list-item]

    def take(self, record: Record, position: int | None) -> None:
        """``position`` is the row's in the sheet, if this file has as many."""
        if record.error:
            raise record.error
        filled = {
            question: column
            for question, columns in self.label_columns.items()
            if (column := next((each for each in columns if cell_text(record.fields.get(each)).strip()), None))
        }
        key = self._key(record, position, required=bool(filled))
        self._order.append(key or "")
        for question, column in filled.items() if key else ():
            assert key
            seen, cell = self._handout.cells.get(question, {}).get(key), record.fields[column]
            if cell_text(cell) == seen:
                continue
            try:
                word = self._sheet.texts.questions[question].read(cell, (record.shown or {}).get(column))
            except InputError as error:
                remedy = "For a new option, add it to the questions."
                raise InputError(f"{error.message} {remedy}").at(self._cell(record, column)) from None
            if word and word != seen and not self._sheet_wins(question, key, word, seen, record):
                first = self._new.setdefault((question, key), (word, record.place))
                if first[0] != word:
                    raise InputError(f"{record.place}: the same text has another label at {first[1]}. Keep one.")

    def commit(self) -> None:
        for (question, key), (word, _) in self._new.items():
            self._returns.note(question, key, word)
            if not self._is_finished:  # That one is written anew, and until then a text's other copies are as before.
                self._handout.cells.setdefault(question, {})[key] = word

    def _sheet_wins(self, question: str, key: str, word: str, seen: str | None, record: Record) -> bool:
        """Its own label gives way only to a person who saw that label in this file, and changed it."""
        sheet = self._sheet
        if (own := sheet.own_word(question, key)) is None:
            return False
        text = sheet.texts.index[key]
        of_copies = set(sheet.own_labels[question][sheet.text_of == text].tolist())
        if self._is_finished and word != own and sheet.texts.questions[question].place(word) in of_copies:
            return True  # A copy with a label of its own, as we wrote it.
        if seen is not None and seen in (own, self._returns.overruling(question, key)):
            return False
        if word not in (own, SKIP):
            remedy = f"Correct it at {sheet.case(text).place}."
            logger.warning("%s: the sheet's own label wins over %s. %s", record.place, quote(word), remedy)
        return True

    def _key(self, record: Record, position: int | None, *, required: bool) -> str | None:
        """By its number and its words together. Either will do where saving or an edit has spoilt the other."""
        sheet, wording = self._sheet, self._sheet.wording.of(record.fields)
        number = fold(cell_text(record.fields.get(self._row_column or "")))
        exact, numbered = Wording.key(wording), self._by_row.get(number)
        if exact == numbered or (numbered is None and (exact in sheet.texts.index or self._has_seen(exact))):
            return exact
        alike = self._returns.by_loose_wording.get(Wording.loose(wording), [])
        if numbered and (numbered in alike or set(alike).isdisjoint(self._by_row.values())):
            return numbered
        if not required:
            return None
        if numbered:
            cause = f"the text is not that of row {number}. Were some columns sorted without the others?"
            remedy = f"If each label stands beside its text, delete the column {quote(ROW_COLUMN)}."
            raise InputError(f"{record.place}: {cause} {remedy}")
        if len(alike) == 1:
            return alike[0]
        if self._is_finished and position is not None and self._has_same_id(record, position):
            return sheet.texts.keys[int(sheet.text_of[position])]
        if self._is_finished:
            self.strangers.append(record.place)
            return None
        remedy = f"Give the row its {quote(ROW_COLUMN)} or its text again, or delete it."
        raise InputError(f"{record.place}: no row of {sheet.like.name} is known by this text. {remedy}")

    def _has_seen(self, key: str) -> bool:
        return any(key in each for each in self._handout.cells.values())

    def _has_same_id(self, record: Record, position: int) -> bool:
        column = self._sheet.layout.id
        return bool(column) and cell_text(record.fields.get(column or "")) == self._sheet.cases[position].id

    def _cell(self, record: Record, column: str) -> str:
        positions: Mapping[str, int] = self._rows.positions
        if column not in positions:
            return record.place
        letters, index = "", positions[column] + 1
        while index:
            index, rest = divmod(index - 1, 26)
            letters = chr(ord("A") + rest) + letters
        return f"{record.place} (cell {letters}{record.place.rpartition(':')[2]})"
