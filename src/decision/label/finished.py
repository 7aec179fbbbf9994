"""The finished sheet: every row, with a person's label or a certified answer."""

import logging
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path

import numpy as np

from decision.core.scores import Indices
from decision.datasets.answer_columns import MODEL, PERSON
from decision.datasets.finals import free_stem, stem_in
from decision.datasets.table_writer import Table, TableRow, kind_of
from decision.label.answers import UNLABELLED
from decision.label.handouts import note_written
from decision.label.ledger import Ledger
from decision.label.returns import FINISHED
from decision.label.sheet import Sheet
from decision.label.standing import Standing
from decision.support.storage import replacing
from decision.support.values import digest

logger = logging.getLogger(__name__)

_EARLIER_FOLDER = "earlier"


def finished_name(sheet: Sheet) -> str:
    return f"{FINISHED}.{kind_of(sheet.like)}"


def write_finished(folder: Path, sheet: Sheet, now: Standing) -> None:
    """Unless it is there as it would be."""
    ledger, texts, name = now.ledger, sheet.texts, finished_name(sheet)
    finals = {question: _finals(now, question) for question in texts.questions}
    seen = {
        question: {key: words[at] for key, at in zip(texts.keys, finals[question].tolist(), strict=True) if at >= 0}
        for question, words in ((question, each.words) for question, each in texts.questions.items())
    }
    source = digest([sheet.content, seen, [each.labelled.tobytes().hex() for each in now.known.values()]])
    if source == ledger.finished_from and (folder / name).exists():
        return
    own = sheet.columns.keys() - sheet.earlier
    stems = {each: stem_in(each, sheet.earlier) or free_stem(each, {*own, *texts.questions}) for each in finals}
    added: dict[str, set[type]] = {f"{stem}_{part}": {str} for stem in stems.values() for part in ("final", "source")}
    table = Table(kind_of(sheet.like), sheet.like, {**sheet.columns, **added}, list(added))
    with replacing(folder / name) as scratch:
        table.write_over(sheet.path or sheet.like.name, scratch, _rows(sheet, now, finals, stems))
        sheet.require_unchanged()
        put_aside(folder, ledger)
    note_written(folder, name, ledger, seen)
    ledger.finished_from = source


def put_aside(folder: Path, ledger: Ledger) -> None:
    """A finished sheet that no longer stands is moved and not removed, since it may hold a person's notes."""
    for path in sorted(folder.glob(f"{FINISHED}.*")):
        places = (folder / _EARLIER_FOLDER / f"{FINISHED}-{number}{path.suffix}" for number in count(1))
        place = next(each for each in places if not each.exists())
        place.parent.mkdir(exist_ok=True)
        path.rename(place)
        ledger.handouts.pop(path.name, None)
        logger.info("The earlier finished sheet is now %s.", place)
    ledger.finished_from = None


def _finals(now: Standing, question: str) -> Indices:
    """[texts]"""
    assert now.auditor
    assert not now.uncertified
    return np.where(now.auditor.kept(question), now.auditor.answers(question), now.known[question].labels)


def _rows(sheet: Sheet, now: Standing, finals: Mapping[str, Indices], stems: Mapping[str, str]) -> Iterator[TableRow]:
    columns: dict[str, list[str | None]] = {}
    for question, answers in sheet.texts.questions.items():
        own, by_person = sheet.own_labels[question], now.known[question].labelled[sheet.text_of].tolist()
        stands = (own != UNLABELLED) & ~now.known[question].overruled[sheet.text_of]
        labels = np.where(stands, own, finals[question][sheet.text_of]).tolist()
        columns[f"{stems[question]}_final"] = [None if at == UNLABELLED else answers.words[at] for at in labels]
        columns[f"{stems[question]}_source"] = [
            None if at == UNLABELLED else PERSON if known else MODEL
            for at, known in zip(labels, by_person, strict=True)
        ]
    for row, record in enumerate(sheet.records):
        yield TableRow(record.place, {**record.fields, **{name: cells[row] for name, cells in columns.items()}})
