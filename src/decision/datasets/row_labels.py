"""Where a row keeps the label of one question. Each is read by itself, so that a bad one need fail no other."""

from collections.abc import Mapping

from decision.datasets import shapes
from decision.datasets.cases import Gold
from decision.datasets.columns import Layout
from decision.datasets.labels import Labels
from decision.datasets.rows import Record
from decision.datasets.shapes import LABEL_KEYS, Fields


def label_objects(row: Fields, layout: Layout | None) -> Fields:
    """The cells of a table's row that hold labels by question name, as those of a request do.

    Where a multi's tags have a column each, those cells are among them as one object.
    """
    found = {
        key: row[key] for key in LABEL_KEYS if isinstance(row.get(key), dict) and not (layout and key in layout.used)
    }
    if layout and layout.tags:
        ticks = {name: {tag: row.get(column) for tag, column in own.items()} for name, own in layout.tags.items()}
        found["labels"] = ticks | {name: each for name, each in found.get("labels", {}).items() if each is not None}
    return found


def table_label(labels: Labels, record: Record, column: str | None, objects: Fields) -> Gold | None:
    """From its ``column``, or where that is blank from the row's ``label_objects``."""
    if column is not None and (cell := record.fields.get(column)) is not None:
        shown = record.shown.get(column) if record.shown else None
        if gold := labels.in_cell(unguarded(labels, cell), shown):
            return gold
    return shapes.named_label(labels, objects) if objects else None


def request_label(labels: Labels, row: Fields, column: str | None, inside: Mapping[str, object]) -> Gold | None:
    """From a ``column`` that the user named, or else from where the row's shape has it."""
    return (written_label(labels, row.get(column)) if column else None) or shapes.own_label(labels, row, inside)


def written_label(labels: Labels, cell: object) -> Gold | None:
    return labels.gold(unguarded(labels, cell))


def unguarded(labels: Labels, cell: object) -> object:
    """Our CSV puts an apostrophe before an option such as "-ve"."""
    is_guarded = isinstance(cell, str) and cell[:1] == "'" and not labels.knows(cell) and labels.knows(cell[1:])
    return str(cell)[1:] if is_guarded else cell
