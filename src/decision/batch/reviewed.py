"""The rows of a file that a person has labelled or corrected, for ``train --add``. A model's answers are left out."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice

from decision.batch.labels import Label, RowLabels, read_label
from decision.datasets.cases import BadRow, Case, Gold
from decision.datasets.dataset import FAULTS_COUNTED, refusal
from decision.datasets.finals import stem_in, typed_final
from decision.datasets.in_memory import InMemory
from decision.datasets.names import Expected, find_column
from decision.datasets.options import NO_GROUP, DataOptions
from decision.datasets.reader import CaseReader, Entry
from decision.datasets.records import open_rows
from decision.datasets.sources import Source
from decision.support.errors import InputError, quote

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 200


def read_reviewed(file: str | InMemory, options: DataOptions) -> list[Case]:
    """``options`` may name columns of labels and groups that only another file has."""
    source = Source(file, options)
    expected = Expected.of(source.questions or {}, source.options)
    with open_rows(file, expected) if isinstance(file, str) else nullcontext(file.rows()) as rows:
        columns = {*rows.columns, *(column for each in islice(rows.records, _SAMPLE_ROWS) for column in each.fields)}
    present = {name: each for name, each in source.options.labels.items() if find_column(each.split(".")[0], columns)}
    group = options.group_column and (find_column(options.group_column, columns) or NO_GROUP)
    if group != options.group_column and group == NO_GROUP:
        fault = "If its rows share a group with held-out ones, the holdout will certify too much"
        logger.warning("%s has no column %s. %s.", source.name, quote(options.group_column), fault)
    source = Source(file, replace(options, labels=present, group_column=group))
    labels, cases, faults, count = RowLabels(source), [], [], 0
    for reader in source.readers(labelled=False):
        for count, entry in enumerate(reader, 1):  # noqa: B007
            try:
                cases += _reviewed(entry, labels, reader)
            except InputError as error:
                faults.append(error)
            if len(faults) == FAULTS_COUNTED:
                break
    if faults := faults or labels.check_numbering():
        raise refusal(source.name, faults)
    if not cases:
        name = next(iter(labels.questions), "QUESTION")
        remedy = f"Put the labels in a column named {name} or {name}_final. The model's own answers teach it nothing."
        raise InputError(f"--add: no row of {source.name} has a person's label. {remedy}")
    logger.info("%s: %s of %s rows have a person's label.", source.name, f"{len(cases):,}", f"{count:,}")
    return cases


def _reviewed(entry: Entry, labels: RowLabels, reader: CaseReader) -> list[Case]:
    """One case, or none."""
    case, gold, fits_none = entry.case, dict[str, Gold](), list[str]()
    if isinstance(case, BadRow):
        raise case.error
    for name, (reading, label) in labels.read(entry, reader).items():
        cells = entry.record.fields
        column = reader.layout.labels.get(name, name) if reader.layout else name
        final = typed_final(cells, name, stem) if (stem := stem_in(name, cells)) else None
        typed = read_label(reading, final)
        if isinstance(label, Gold) and isinstance(typed, Gold) and label.option != typed.option:
            fault = f"{quote(column)} and {quote(f'{stem}_final')} hold different labels"
            raise InputError(f"{case.place}: {fault}. Make them agree, or clear one.")
        found: Label = label or typed
        if isinstance(found, Gold):
            gold |= reading.by_part(found)
        elif found and reading.says_none(cells.get(column) or final):
            fits_none.append(name)
        elif found:
            raise found.at(case.place)
    return (
        [replace(case, gold=gold, fits_none=tuple(fits_none))] if (gold or fits_none) and not case.request.blank else []
    )
