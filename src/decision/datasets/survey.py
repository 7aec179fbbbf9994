"""A first pass over a source, which finds what a job must know before it starts, and keeps no rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from decision.core.compound.parts import wholes_of
from decision.datasets.cases import BadRow
from decision.datasets.reader import CaseReader, Entry
from decision.datasets.rows import Rows
from decision.support.errors import InputError
from decision.support.limits import MAX_TABLE_NAMES

_EXACT_INTEGERS = 2**53


@dataclass(frozen=True)
class Survey:
    rows: int
    columns: Mapping[str, set[type]]  # With the classes of each one's values.
    questions: Mapping[str, set[str]]  # Every name that some row asks, with its types.
    overflowed: bool  # Whether there were more columns or questions than these.
    first: Rows  # How the first file is laid out. Its records are spent.
    first_image: str | None  # The place of the first row that has one, or a clip.
    first_clip: str | None


def survey_rows(readers: Iterable[CaseReader], notice: Callable[[Entry], None]) -> Survey:
    """Refuses a source in which no row can be answered. ``notice`` is shown every row."""
    columns: dict[str, set[type]] = {}
    questions: dict[str, set[str]] = {}
    count, overflowed = 0, False
    fault: InputError | None = None
    files: list[Rows] = []
    first_image = first_clip = asked = None
    for reader in readers:
        files.append(reader.rows)
        columns |= {column: set() for column in reader.rows.columns if column not in columns}
        for entry in reader.skim():
            count += 1
            notice(entry)
            if overflowed := len(columns) + len(questions) > MAX_TABLE_NAMES:
                continue
            note_kinds(columns, entry.record.fields)
            if isinstance(entry.case, BadRow):
                fault = fault or entry.case.error
            else:
                if entry.case.request.questions is not asked:  # Rows share their questions.
                    asked = entry.case.request.questions
                    for name, each in wholes_of(asked).items():
                        questions.setdefault(name, set()).add(each.type)
                first_image = first_image or (entry.case.place if entry.case.request.images else None)
                first_clip = first_clip or (entry.case.place if entry.case.request.has_audio else None)
    if fault and not questions:
        raise InputError(f"no row can be answered. The first: {fault}") if count > 1 else fault
    return Survey(count, columns, questions, overflowed, files[0], first_image, first_clip)


def note_kinds(columns: dict[str, set[type]], fields: Mapping[str, object]) -> None:
    for column, value in fields.items():
        kinds = columns.setdefault(column, set())
        if value is not None:
            kinds.add(str if isinstance(value, int) and abs(value) > _EXACT_INTEGERS else type(value))
