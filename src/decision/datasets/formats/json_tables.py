"""A file of one JSON object that is no row, but wraps a table: an API's reply, or a data frame by columns."""

import logging
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from decision.datasets import shapes
from decision.datasets.labels import fold_name
from decision.datasets.names import HEADINGS, Expected, is_prose
from decision.datasets.rows import Record, cell_size, leaves, with_paths
from decision.support.errors import InputError, quote, suggest

logger = logging.getLogger(__name__)

_ROW_KEYS = frozenset({"state", "answers", "pred", "probs"})
_EXPORT_KEYS = frozenset({"id", "description", "message", "query", *HEADINGS})  # These may describe the whole export.
_DEEPEST = 3

Table = list[Any]


def unwrapped(name: str, records: Iterator[Record], expected: Expected, key: str | None) -> Iterator[Record]:
    """The ``records``, or the rows inside the only one. Given their dotted path as ``key``, those inside each."""
    if (first := next(records, None)) is None:
        return
    if first.error and key is not None:  # Its fields end at the fault, and would give only some of the rows.
        raise first.error
    tables = _tables(first.fields) if key is not None or not _is_row(first, expected) else {}
    if name.lower().endswith(".json") and not first.error and (column := _as_column(first.fields)):
        tables = {"": column}
    second = next(records, None) if tables else None  # Only then, since a pipe's second row may be long in coming.
    if key is not None and key not in tables:
        remedy = suggest(key, tables) if tables else "Leave out --sheet."
        raise InputError(f"{name}: not an object with a list of rows under {quote(key)}. {remedy}")
    if tables and key is None:
        if second:
            _point_out_pages(name, first, tables, expected)
        else:
            key = _choose(name, first.fields, tables, expected)
    records = chain(filter(None, (first, second)), records)
    if key is None:
        yield from records
        return
    for page in records:
        if page.error:
            yield Record(page.place, {}, page.error)
        elif (table := (tables if page is first else _tables(page.fields)).get(key)) is not None:
            yield from _rows(f"{page.place if second else name}:{key}", table)
        elif with_paths(page.fields, [key]).get(key) != []:
            yield Record(page.place, {}, InputError(f"{page.place}: there is no list of rows under {quote(key)}."))


def _rows(table_place: str, table: Table) -> Iterator[Record]:
    for index, row in enumerate(table):
        place = f"{table_place}[{index}]"
        if isinstance(row, dict):
            yield Record(place, row, size=cell_size(row))
        else:
            yield Record(place, {}, InputError(f"{place}: a row is a JSON object, not {quote(row)}."))


def _point_out_pages(name: str, first: Record, tables: dict[str, Table], expected: Expected) -> None:
    """A line may be a page of an API's replies, or a thread with its messages. Only a thread has an id or a text."""
    paths = [path for path, rows in tables.items() if path and _merit(rows[0], expected.names)]
    if paths and not _merit(first.fields, expected.names):
        found = f"{name}: each line is read as one row, though it holds a list under {quote(paths[0])}"
        logger.warning("%s. If those are the rows, give that name to --sheet.", found)


def _is_row(record: Record, expected: Expected) -> bool:
    plain = {key: None for key, value in record.fields.items() if not isinstance(value, dict | list)}
    is_named = _merit(plain, expected.names - _EXPORT_KEYS)
    return bool(record.error or is_named or _ROW_KEYS & record.fields.keys()) or shapes.has_questions(record.fields)


def _tables(fields: Mapping[str, Any], path: str = "") -> dict[str, Table]:
    """Each table in the object, by its dotted path."""
    if whole := _as_table(fields):
        return {path: whole}
    found = {}
    for key, value in fields.items():
        inner = f"{path}.{key}" if path else key
        if isinstance(value, list) and value and isinstance(value[0], dict) and "role" not in value[0]:  # No chat.
            found[inner] = value
        elif isinstance(value, dict) and inner.count(".") < _DEEPEST:
            found |= _tables(value, inner)
    return found


def _as_table(fields: Mapping[str, Any]) -> Table | None:
    """The rows of an object in one of the forms that pandas' ``to_json`` and ``to_dict`` give."""
    values = list(fields.values())
    columns, data = fields.get("columns"), fields.get("data")
    if isinstance(columns, list) and isinstance(data, list) and len(set(map(str, columns))) == len(columns):
        if all(isinstance(row, list) and len(row) == len(columns) for row in data):
            return [dict(zip(map(str, columns), row, strict=True)) for row in data]
    elif len(values) > 1 and all(isinstance(each, list) and len(each) == len(values[0]) > 1 for each in values):
        if not any(isinstance(each[0], dict) for each in values):
            return [dict(zip(fields, row, strict=True)) for row in zip(*values, strict=True)]
    elif values and all(isinstance(each, dict) and each and each.keys() == values[0].keys() for each in values):
        if all(label.isdecimal() for label in values[0]):
            return [{column: cells[label] for column, cells in fields.items()} for label in values[0]]
        if len(values) > 1 and all(any(map(str.isdigit, label)) for label in fields):  # Keyed by id.
            return [{"id": label, **row} for label, row in fields.items()]
    return None


def _as_column(fields: Mapping[str, Any]) -> Table | None:
    """The rows of an object that is one list of texts."""
    match list(fields.items()):
        case [(key, [_, _, *_] as texts)] if key not in _ROW_KEYS and all(isinstance(text, str) for text in texts):
            return [{key: text} for text in texts]
    return None


def _choose(name: str, fields: Mapping[str, Any], tables: dict[str, Table], expected: Expected) -> str | None:
    """The path of the table with the most expected names, or None where the object has as many itself."""
    if "" in tables:
        return ""
    merits = {path: _merit(rows[0], expected.names) for path, rows in tables.items()}
    plain = {key: None for key in fields if not any(path.partition(".")[0] == key for path in tables)}
    own = _merit(plain, expected.names)
    if _merit(fields, expected.sure_names) > _merit(plain, expected.sure_names) or 0 < own >= max(merits.values()):
        return None
    # Beside a text of its own, a list is the row's attachments or replies, unless it has text too and may be wrapped.
    has_text = _has_prose([{key: fields[key] for key in plain if fold_name(key[:200]) in expected.names}])
    if has_text and (name.lower().endswith((".jsonl", ".ndjson")) or not any(map(_has_prose, tables.values()))):
        return None
    best = [
        path for path, merit in merits.items() if merit == max(merits.values()) and (merit or _has_prose(tables[path]))
    ]
    if not best:
        return None
    if len(best) > 1:
        raise InputError(f"{name}: the rows could be under {' or '.join(map(quote, best[:8]))}. Choose with --sheet.")
    logger.info("%s: reading the rows under %s.", name, quote(best[0]))
    return best[0]


def _has_prose(rows: Table) -> bool:
    return any(isinstance(value, str) and is_prose(value) for _, value in leaves(rows[:20]))


def _merit(row: Mapping[str, Any], names: frozenset[str]) -> int:
    return sum(fold_name(key[:200]) in names for key in row)
