"""The files that a person fills in. Each is written once and never again, since it may hold labels."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from decision.datasets.labels import fold_name
from decision.datasets.table_writer import Table, TableRow, kind_of
from decision.label.answers import SKIP, UNLABELLED, Answers
from decision.label.belief import Known
from decision.label.ledger import Ask, Handout, Ledger
from decision.label.sheet import ROW_COLUMN, Sheet
from decision.support.storage import replacing, sha256_of

HANDOUT_FOLDER = "to-label"


def handout_name(sheet: Sheet, kind: str, number: int) -> str:
    return f"{HANDOUT_FOLDER}/{kind}-{number:03}.{kind_of(sheet.like)}"


def write_handout(
    folder: Path, name: str, sheet: Sheet, ledger: Ledger, asks: Sequence[Ask], known: Mapping[str, Known]
) -> None:
    """The labels that a row already has are filled in. Beside them go a second look's ``guesses``."""
    texts = sheet.texts
    replaced = {fold_name(each) for each in (ROW_COLUMN, *texts.questions)}
    columns = {
        column: kinds
        for column, kinds in sheet.columns.items()
        if column not in sheet.earlier and fold_name(column) not in replaced
    }
    added: dict[str, set[type]] = {ROW_COLUMN: {int}}
    seen: dict[str, dict[str, str]] = {question: {} for question in texts.questions}
    rows = []
    for ask in asks:
        text = texts.index[ask.text]
        cells: dict[str, object] = {ROW_COLUMN: int(texts.row[text]) + 1}
        for question, answers in texts.questions.items():
            label, cells[question] = known[question].labels[text], None
            if label != UNLABELLED and not known[question].outdated[text]:
                cells[question] = seen[question][ask.text] = answers.words[label]
            if ask.why == "doubtful":
                cells[f"{question}_suggested"] = ask.guesses.get(question, (None,))[0]
        added |= {column: {str} for column in cells if column not in added}
        record = sheet.record(text)
        rows.append(TableRow(record.place, {**record.fields, **cells}))
    choices = {question: _choices(each) for question, each in texts.questions.items()}
    with replacing(folder / name) as scratch:
        Table(kind_of(sheet.like), sheet.like, columns | added, list(added)).write(scratch, rows, choices)
    note_written(folder, name, ledger, seen)


def note_written(folder: Path, name: str, ledger: Ledger, cells: dict[str, dict[str, str]]) -> None:
    path = folder / name
    ledger.handouts[name] = Handout(content=sha256_of(path), written=path.stat().st_mtime_ns, cells=cells)


def _choices(answers: Answers) -> list[str]:
    return list(dict.fromkeys([*answers.words[: len(answers.options) + 1], SKIP]))
