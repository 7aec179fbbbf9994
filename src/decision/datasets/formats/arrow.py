"""Parquet, and the Arrow tables of hub data sets."""

import datetime
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from decision.datasets.rows import Record, Rows, cell_size, cell_text
from decision.datasets.text import too_large
from decision.support.errors import InputError
from decision.support.limits import MAX_RECORD_BYTES

_BATCH_ROWS = 256
_GROUP_BYTES = 32 << 20
_TYPES = {
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({datetime.datetime}): pa.timestamp("us"),
}


def read_parquet(stream: IO[bytes], name: str) -> Rows:
    with _readable(name):
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        rows = min((_fitting_rows(group.num_rows, group.total_byte_size) for group in groups), default=1)
        return read_batches(name, file.schema_arrow, file.iter_batches(rows, use_threads=False))


def _fitting_rows(rows: int, size: int) -> int:
    """How many to hold at a time, of rows that have this size together. A row may hold a photo."""
    return max(1, min(_BATCH_ROWS, _GROUP_BYTES * rows // size)) if rows and size else _BATCH_ROWS


def read_batches(name: str, schema: Any, batches: Iterable[Any]) -> Rows:
    if len(set(schema.names)) < len(schema.names):
        raise InputError(f"{name}: two columns have the same name. Rename one.")
    classes = _class_names(schema)
    types = {field.name: field.type for field in schema if field.name not in classes}
    return Rows(name, "parquet", _records(name, batches, classes), tuple(schema.names), arrow_types=types)


@contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise InputError(f"{name}: cannot be read as Parquet: {str(error).strip().rstrip('.')}.") from None


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Hub data sets store a class as a number, and its name in the schema. A list of classes is a row's tags."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        inner = {column: each.get("feature", each) for column, each in features.items() if isinstance(each, dict)}
        return {column: inner[column]["names"] for column in schema.names if "names" in inner.get(column, ())}
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}


def _records(name: str, batches: Iterable[Any], classes: Mapping[str, Sequence[str]]) -> Iterator[Record]:
    number = 0
    with _readable(name):
        for batch in batches:
            for fields in _as_python(batch):
                number += 1
                place = f"{name}:{number}"
                for column, words in classes.items():
                    if isinstance(index := fields[column], int):
                        fields[column] = words[index] if 0 <= index < len(words) else None
                    elif isinstance(index, list):
                        fields[column] = [words[at] if at in range(len(words)) else at for at in index]
                sizes = {column: cell_size(value) for column, value in fields.items()}
                if (size := sum(sizes.values())) > MAX_RECORD_BYTES:
                    small = {column: value for column, value in fields.items() if sizes[column] < 1000}
                    yield Record(place, small, too_large().at(place))
                else:
                    yield Record(place, fields, size=size)


def _as_python(batch: Any) -> Iterator[dict[str, Any]]:
    step = _fitting_rows(batch.num_rows, batch.nbytes)
    for start in range(0, batch.num_rows, step):
        yield from batch.slice(start, step).to_pylist(maps_as_pydicts="strict")


def arrow_type(kinds: Collection[type]) -> Any:
    """The type for a column whose values are of these classes. A mixture becomes text."""
    return _TYPES.get(frozenset(kinds), pa.string())


def write_parquet(path: Path, types: Mapping[str, Any], rows: Iterable[Sequence[object]]) -> None:
    schema = pa.schema(list(types.items()))
    unread = iter(rows)
    with pq.ParquetWriter(path, schema) as writer:
        group: list[Any] = []
        size = 0
        while batch := list(islice(unread, 32)):
            arrays = [
                _array(values, field.type) for values, field in zip(zip(*batch, strict=True), schema, strict=True)
            ]
            group.append(pa.record_batch(arrays, schema=schema))
            size += group[-1].nbytes
            if size > _GROUP_BYTES or len(group) == 1024:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _array(values: Sequence[object], kind: Any) -> Any:
    if kind == pa.string():
        values = [None if value is None else cell_text(value).encode("utf-8", "backslashreplace") for value in values]
    return pa.array(values, kind)
