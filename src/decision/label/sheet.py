"""The user's sheet: its rows, the distinct texts among them, and the labels that it already has."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from decision.batch.labels import RowLabels
from decision.core.questions import Question
from decision.core.scores import Indices
from decision.core.state_recipe import StateRecipe
from decision.datasets.answer_columns import MODEL, PERSON
from decision.datasets.cases import BadRow, Case, Gold
from decision.datasets.columns import Layout
from decision.datasets.dataset import FAULTS_COUNTED, refusal
from decision.datasets.finals import stem_in, typed_final
from decision.datasets.in_memory import InMemory
from decision.datasets.labels import fold
from decision.datasets.options import DataOptions
from decision.datasets.reader import CaseReader, Entry
from decision.datasets.rows import Record, Rows, cell_json, cell_text, with_paths
from decision.datasets.sources import Source
from decision.datasets.survey import note_kinds
from decision.label.answers import SKIP, UNLABELLED, Answers
from decision.label.texts import Texts, frequent
from decision.label.wording import Wording
from decision.support.errors import InputError, LimitError, quote
from decision.support.limits import MAX_LABELLED_ROWS
from decision.support.memory import collector_paused
from decision.support.storage import sha256_of
from decision.support.values import digest

logger = logging.getLogger(__name__)

ROW_COLUMN = "decision_row"


@dataclass(frozen=True, eq=False)
class Sheet:
    path: Path | None  # None for rows in memory, whose rounds and finished sheet are CSV files.
    content: str  # A hash of the file, or of the rows.
    like: Rows  # How it is laid out. Its records are spent.
    layout: Layout
    columns: Mapping[str, set[type]]  # With the classes of each one's values.
    earlier: frozenset[str]  # The columns that batch or label wrote.
    asked: Mapping[str, Question]  # As a model gets them.
    records: Sequence[Record]
    cases: Sequence[Case]
    text_of: Indices  # [rows]
    own_labels: Mapping[str, Indices]  # By question, [rows]. Copies of a text may differ in them.
    wording: Wording
    texts: Texts

    def case(self, text: int) -> Case:
        return self.cases[int(self.texts.row[text])]

    def record(self, text: int) -> Record:
        return self.records[int(self.texts.row[text])]

    def own_word(self, question: str, key: str) -> str | None:
        """The sheet's own label of a text."""
        text = self.texts.index.get(key)
        label = UNLABELLED if text is None else self.texts.own_labels[question][text]
        return None if label == UNLABELLED else self.texts.questions[question].words[label]

    @cached_property
    def recipe(self) -> StateRecipe | None:
        return StateRecipe.of((case.request.state for case in self.cases), self.layout.state)

    def require_unchanged(self) -> None:
        if self.path and sha256_of(self.path) != self.content:
            raise InputError(f"{self.path} was changed meanwhile. Every label is saved: run the same command again.")


@collector_paused()
def read_sheet(given: Path | InMemory, options: DataOptions, seed: int) -> Sheet:
    path = given if isinstance(given, Path) else None
    if path and not path.is_file():
        cause = "is not a file" if path.exists() or str(path) == "-" else "does not exist"
        raise InputError(f"{path} {cause}. Name a file, since each round reads it again.")
    content, source = path and sha256_of(path), Source(str(given) if isinstance(given, Path) else given, options)
    if not source.questions:
        raise InputError(f"{given.name}: a sheet needs questions. Pass --questions with a JSON or YAML file.")
    questions = Answers.of_each(source.questions, options.first_level)
    for reader in source.readers(labelled=False):
        entries = _entries(reader)
    assert reader.layout
    columns: dict[str, set[type]] = {column: set() for column in reader.rows.columns}
    for entry in entries:
        note_kinds(columns, entry.record.fields)
    own = _OwnLabels(questions, RowLabels(source), reader, _final_stems(questions, columns, entries))
    own.read(entries)
    finals = (f"{stem}_{part}" for stem in own.stems.values() for part in ("final", "source"))
    earlier = frozenset((*reader.answer_columns, *finals))
    others = [each for each in columns if each not in {*earlier, *reader.layout.labels.values(), ROW_COLUMN}]
    wording = Wording(tuple(sorted(reader.layout.state.values())), tuple(sorted(others)))
    records, cases = [each.record for each in entries], [each.case for each in entries if isinstance(each.case, Case)]
    text_of, texts = _texts([wording.of(each.fields) for each in records], cases, own, seed)
    by_row = {name: np.array(each, np.intp) for name, each in own.persons.items()}
    like = reader.rows if path else replace(reader.rows, format="csv", marked=True)
    content = content or digest([cell_json(dict(each.fields)) for each in records])
    sheet = Sheet(
        path, content, like, reader.layout, columns, earlier, source.questions, records, cases, text_of,
        by_row, wording, texts,
    )  # fmt: skip
    sheet.require_unchanged()
    return sheet


def _entries(reader: CaseReader) -> list[Entry]:
    entries, faults = [], []
    for entry in reader:
        case = entry.case
        if isinstance(case, BadRow):
            faults.append(case.error)
        elif reader.layout is None or not (entry.in_table or "questions" not in entry.record.fields):
            raise InputError(f"{case.place}: the row has questions of its own. Give a table, and --questions for all.")
        elif case.request.images:
            remedy = "For the text alone, pass --image-column none or --audio-column none."
            raise InputError(f"{case.place}: decision label reads text only. {remedy}")
        entries.append(entry)
        if len(entries) > MAX_LABELLED_ROWS:
            remedy = "Label a random part with --new-rows, and answer the rest with decision batch."
            raise LimitError(f"{reader.rows.name} has more rows than the limit of {MAX_LABELLED_ROWS:,}. {remedy}")
        if len(faults) == FAULTS_COUNTED:
            break
    if faults:
        raise refusal(reader.rows.name, faults)
    return entries


def _final_stems(questions: Mapping[str, Answers], columns: Mapping[str, Any], rows: list[Entry]) -> dict[str, str]:
    """By question, where the sheet has our two columns, and not ones of the user's that are called alike."""
    found = {}
    for name in questions:
        if stem := stem_in(name, columns):
            sources = {cell_text(row.record.fields.get(f"{stem}_source")) for row in rows}
            if set(map(fold, sources)) <= {PERSON, MODEL, ""}:
                found[name] = stem
    return found


@dataclass
class _OwnLabels:
    """By question, each row's label from a person and from a model."""

    questions: Mapping[str, Answers]
    labels: RowLabels
    reader: CaseReader
    stems: Mapping[str, str]
    persons: dict[str, list[int]] = field(default_factory=dict)
    models: dict[str, list[int]] = field(default_factory=dict)

    def read(self, entries: Sequence[Entry]) -> None:
        self.persons = {name: [UNLABELLED] * len(entries) for name in self.questions}
        self.models = {name: [UNLABELLED] * len(entries) for name in self.questions}
        faults = []
        for row, entry in enumerate(entries):
            for name, (_, label) in self.labels.read(entry, self.reader).items():
                try:
                    self._note(self.questions[name], row, entry.record, label)
                except InputError as error:
                    faults.append(error.at(entry.record.place))
            if len(faults) >= FAULTS_COUNTED:
                break
        if faults := faults or [each.at(self.reader.rows.name) for each in self.labels.check_numbering()]:
            raise refusal(self.reader.rows.name, faults[:FAULTS_COUNTED])

    def _note(self, answers: Answers, row: int, record: Record, label: Gold | InputError | None) -> None:
        name, cells = answers.name, record.fields
        if isinstance(label, Gold):
            self.persons[name][row] = answers.of_option(label.option)
            return
        assert self.reader.layout
        column = self.reader.layout.labels.get(name)
        given = answers.read(with_paths(cells, [column]).get(column)) if column else None
        typed = answers.read(typed_final(cells, name, self.stems[name])) if name in self.stems else None
        if label and not (given or typed):
            raise label
        # A cell that gave no label and no fault is a model's, and a fault that is read here is none or skip.
        for word, into in ((typed, self.persons), (given, self.persons if label else self.models)):
            if word not in (None, SKIP):
                into[name][row] = answers.place(word)


def _texts(wordings: list[str], cases: Sequence[Case], own: _OwnLabels, seed: int) -> tuple[Indices, Texts]:
    by_row = [Wording.key(each) for each in wordings]
    distinct, first, text_of, copies = np.unique(by_row, return_index=True, return_inverse=True, return_counts=True)
    groups: dict[int, str] = {}
    for text, case in zip(text_of.tolist(), cases, strict=True):
        if case.group is not None:
            groups[text] = min(case.group, groups.get(text, case.group))
    kin = (groups.get(text) or Wording.loose(wordings[row]) for text, row in enumerate(first.tolist()))
    lot = np.array([int(Wording.key(f"{seed} {each}")[:12], 16) for each in kin]) / 16**12
    blank = np.array([cases[row].request.blank for row in first.tolist()])
    persons, models = (
        {name: _commonest(name, labels, text_of, cases, warn=each is own.persons) for name, labels in each.items()}
        for each in (own.persons, own.models)
    )
    lot[frequent(copies)] = 1
    return text_of, Texts(distinct.tolist(), copies, first, blank, lot, own.questions, persons, models)


def _commonest(name: str, labels: list[int], text_of: Indices, cases: Sequence[Case], *, warn: bool) -> Indices:
    """[texts], from the labels of the rows."""
    found = np.full(text_of.max() + 1, UNLABELLED)
    counts = Counter(pair for pair in zip(text_of.tolist(), labels, strict=True) if pair[1] != UNLABELLED)
    for text, label in sorted(counts, key=lambda pair: (counts[pair], -pair[1])):
        found[text] = label
    odd = np.flatnonzero((found[text_of] != labels) & (np.array(labels) != UNLABELLED))
    if warn and len(odd):
        effect = "Each row keeps its own, and copies without a label get the commonest"
        fault = f"a copy of this text has another label of {quote(name)} ({len(odd):,} such rows)"
        logger.warning("%s: %s. %s.", cases[odd[0]].place, fault, effect)
    return found
