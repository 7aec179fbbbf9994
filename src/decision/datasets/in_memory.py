"""Rows that a Python caller holds, read like a file's: a frame as Parquet would be, and a list as JSONL."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from decision.datasets.python_cells import plain_cell, whole
from decision.datasets.rows import Record, Rows, cell_size
from decision.datasets.text import too_large
from decision.support.errors import InputError, located, quote
from decision.support.limits import MAX_RECORD_BYTES
from decision.support.paths import expanded

TEXT_COLUMN = "text"  # For texts that come without a column's name.

_CHUNK_ROWS = 256


class Column(NamedTuple):
    kind: type  # str, float or bool
    cells: list[Any]


class InMemory(ABC):
    """It can be read again and again, and is never changed."""

    name: str

    @abstractmethod
    def rows(self) -> Rows:
        """Exactly one record for each row, in order."""

    @abstractmethod
    def with_columns(self, columns: Mapping[str, Column]) -> Any:
        """A copy, of the kind that the caller gave. A column that it has already is replaced."""


def data_source(given: object) -> str | InMemory:
    """What a function of the API is given as its data."""
    if isinstance(given, str | os.PathLike):
        return expanded(given)
    if _is(given, "datasets", "Dataset"):
        return _Dataset(given)
    if _is(given, "datasets", "IterableDataset"):  # As plain rows, it would lose the names of its classes.
        raise InputError("an IterableDataset cannot be read twice. Load the data set without streaming.")
    if _is(given, "datasets", "DatasetDict"):
        raise InputError("a DatasetDict holds several splits. Pass one, such as data['train'].")
    if _is(given, "pandas", "DataFrame") or _is(given, "pandas", "Series"):
        return _Pandas(given)

    import narwhals.stable.v2 as nw

    anything: Any = given
    found = nw.from_native(anything, pass_through=True, allow_series=True)
    if isinstance(found, nw.LazyFrame):
        raise InputError("a lazy frame has no rows yet. Collect it first.")
    if isinstance(found, nw.Series):
        found = found.alias(found.name or TEXT_COLUMN).to_frame()
    if isinstance(found, nw.DataFrame):
        return _Frame(found)
    if isinstance(given, Mapping | bytes | set | frozenset) or not isinstance(given, Iterable):
        raise InputError(f"expected a data frame, a Dataset, a list of rows or a path, not a {type(given).__name__}.")
    return _List(given)


def _is(value: object, module: str, name: str) -> bool:
    """Without importing the module, which whoever made such a value has done."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _column_names(labels: Iterable[object]) -> list[str]:
    """As a file's header would have them. The levels of a name in pandas are joined by spaces."""
    names: dict[str, None] = {}
    for label in labels:
        name = " ".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)
        if name in names:
            raise InputError(f"two columns are called {quote(name)}. Rename one.")
        names[name] = None
    return list(names)


def _record(place: str, cells: Iterable[tuple[str, object]], *, typed: bool) -> Record:
    """Without ``typed``, 2.0 is 2: pandas makes floats of a column of integers that has a gap."""
    fields = {}
    for column, cell in cells:
        try:
            fields[column] = plain_cell(cell) if typed and column != "gold" else whole(plain_cell(cell))
        except InputError as error:
            raise error.under(column).at(place) from None
    if (size := sum(map(cell_size, fields.values()))) > MAX_RECORD_BYTES:
        small = {column: cell for column, cell in fields.items() if cell_size(cell) < 1000}
        return Record(place, small, too_large().at(place))
    return Record(place, fields, size=size)


class _List(InMemory):
    name = "rows"

    def __init__(self, rows: Iterable[Any]) -> None:
        self._rows = [{TEXT_COLUMN: row} if isinstance(row, str) else row for row in rows]
        for number, row in enumerate(self._rows, 1):
            if not isinstance(row, Mapping):
                raise InputError(f"{self.name}:{number}: a row is a dict or a text, not {quote(row)}.")

    def rows(self) -> Rows:
        return Rows(self.name, "jsonl", map(self._record, range(len(self._rows))))

    def _record(self, at: int) -> Record:
        row, place = self._rows[at], f"{self.name}:{at + 1}"
        with located(place):
            names = _column_names(row)
        return _record(place, zip(names, row.values(), strict=True), typed=True)

    def with_columns(self, columns: Mapping[str, Column]) -> list[dict[str, Any]]:
        return [{**row, **{name: e.cells[at] for name, e in columns.items()}} for at, row in enumerate(self._rows)]


class _Frame(InMemory):
    name = "frame"

    def __init__(self, frame: Any) -> None:
        """``frame`` is narwhals'."""
        self._frame = frame

    def rows(self) -> Rows:
        if self._frame.implementation.is_pyarrow():
            return _arrow_rows(self.name, (table := self._frame.to_native()).schema, table.to_batches(_CHUNK_ROWS))
        return Rows(self.name, "parquet", self._records(), tuple(self._frame.columns))

    def _records(self) -> Iterator[Record]:
        names = self._frame.columns
        for start in range(0, len(self._frame), _CHUNK_ROWS):
            columns = map(_cells, self._frame[start : start + _CHUNK_ROWS].iter_columns())
            for number, cells in enumerate(zip(*columns, strict=True), start + 1):
                yield _record(f"{self.name}:{number}", zip(names, cells, strict=True), typed=False)

    def with_columns(self, columns: Mapping[str, Column]) -> Any:
        import narwhals.stable.v2 as nw

        backend, types = self._frame.implementation, {str: nw.String(), float: nw.Float64(), bool: nw.Boolean()}
        added = (nw.new_series(name, cells, types[kind], backend=backend) for name, (kind, cells) in columns.items())
        return self._frame.with_columns(*added).to_native()


class _Pandas(_Frame):
    """Its columns' names need not be text, and the levels of its index that have a name are read as first columns."""

    def __init__(self, given: Any) -> None:
        import narwhals.stable.v2 as nw

        self._given = given if given.ndim == 2 else given.to_frame(TEXT_COLUMN if given.name is None else given.name)
        with located(self.name):
            flat = self._given.set_axis(_column_names(self._given.columns), axis="columns")
        for name in reversed(flat.index.names):
            if name is not None and str(name) not in flat.columns:
                flat.insert(0, str(name), flat.index.get_level_values(name).array)
        super().__init__(nw.from_native(flat.reset_index(drop=True)))

    def with_columns(self, columns: Mapping[str, Column]) -> Any:
        pandas, types = self._frame.implementation.to_native_namespace(), {str: "string", float: float, bool: bool}
        answered, below = self._given.copy(), ("",) * (self._given.columns.nlevels - 1)
        for name, (kind, cells) in columns.items():  # An array goes by position, whatever the index.
            answered[(name, *below) if below else name] = pandas.Series(cells, dtype=types[kind]).array
        return answered


def _cells(series: Any) -> Sequence[object]:
    import narwhals.stable.v2 as nw

    # As a Python float, the float32 0.1 is 0.10000000149.
    return list(series.to_numpy()) if series.dtype == nw.Float32 else list(series.to_list())


def _arrow_rows(name: str, schema: Any, batches: Iterable[Any]) -> Rows:
    from decision.datasets.formats.arrow import read_batches

    return read_batches(name, schema, batches)


class _Dataset(InMemory):
    name = "dataset"

    def __init__(self, dataset: Any) -> None:
        if dataset.format["type"] == "custom":
            raise InputError("this Dataset has a transform, which would not be applied. Apply it with map().")
        self._dataset = dataset

    def rows(self) -> Rows:
        # Its own table still has the rows that a filter took out, in their first order.
        tables = self._dataset.with_format("arrow").iter(_CHUNK_ROWS)
        return _arrow_rows(self.name, self._dataset.features.arrow_schema, tables)

    def with_columns(self, columns: Mapping[str, Column]) -> Any:
        import pyarrow as pa

        from decision.datasets.formats.arrow import arrow_type

        # Under a format, adding a column would pass the others through it, and turn a class into a number.
        answered, shown = self._dataset.with_format(None), self._dataset.format
        answered = answered.remove_columns([name for name in columns if name in answered.column_names])
        for name, (kind, cells) in columns.items():
            answered = answered.add_column(name, pa.array(cells, arrow_type({kind})))
        listed = list(dict.fromkeys([*shown["columns"], *columns]))
        return answered.with_format(shown["type"], listed, shown["output_all_columns"], **shown["format_kwargs"])
