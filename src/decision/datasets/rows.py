"""A file's rows, before anything is known of what they mean."""

import datetime
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain
from typing import Any

from decision.core.audio import is_audio
from decision.support.errors import InputError

_ABSENT = object()
_IMAGE_FILE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF.{4}WEBP|II\*\0|MM\0\*|BM.{4}\0{4}|.{4}ftypavi", re.DOTALL
)


@dataclass(slots=True)  # There is one for every row, and a frozen one takes four times as long to make.
class Record:
    place: str  # Such as "tickets.csv:412".
    fields: Mapping[str, Any]  # By key or column. For a row with an error, as much as could be read.
    error: InputError | None = None  # Led by the place.
    size: int = 0  # In bytes, roughly.
    shown: Mapping[str, str] | None = None  # By column: a workbook's numbers that look otherwise, such as 50%.


@dataclass(frozen=True)
class Rows:
    name: str
    format: str  # "jsonl", "json", "csv", "xlsx", "parquet" or "log"
    records: Iterator[Record]
    columns: tuple[str, ...] = ()  # Empty for JSON, which has no header.
    delimiter: str | None = None  # This and the next two let a table be written back as it came.
    marked: bool = False  # Whether the text began with a byte-order mark.
    arrow_types: Mapping[str, Any] = field(default_factory=dict)  # By column.
    header_row: int | None = None  # The header's line, where a grid has one.
    titles: Mapping[str, str] = field(default_factory=dict)  # By column: a name that the header has several times.
    positions: Mapping[str, int] = field(default_factory=dict)  # By column: its place in a grid, from 0.
    sheet: str | None = None  # The one that was read, in a workbook.

    @property
    def headerless(self) -> bool:
        return self.format in ("csv", "xlsx") and self.header_row is None


def is_image_file(value: object) -> bool:
    return isinstance(value, bytes) and bool(_IMAGE_FILE.match(value))


def cell_size(value: object) -> int:
    """In bytes, roughly."""
    if isinstance(value, dict | list):
        return sum(map(cell_size, chain(value, value.values()) if isinstance(value, dict) else value)) + 4 * len(value)
    return len(value if isinstance(value, bytes) else cell_text(value))


def cell_text(value: object) -> str:
    """A cell as a CSV file would hold it, so that every format gives the same cases."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, datetime.datetime) and value.tzinfo is None and value.time() == datetime.time():
        return str(value.date())
    if isinstance(value, list | tuple | dict):
        return json.dumps(cell_json(value), ensure_ascii=False)
    if isinstance(value, bytes) and is_audio(value):
        return f"(audio of {len(value):,} bytes)"
    if isinstance(value, bytes):
        return (
            f"(an image of {len(value):,} bytes)" if is_image_file(value) else value.decode(errors="backslashreplace")
        )
    return str(value)


def cell_json(value: object) -> Any:
    """A cell as a JSON value: dates and decimals become text, and NaN, which tables use for a gap, becomes null."""
    if isinstance(value, float):
        return value if math.isfinite(value) else cell_text(value) or None
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | Decimal | bytes):
        return cell_text(value)
    if isinstance(value, dict):
        return {key: cell_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [cell_json(item) for item in value]
    return value if value is None or isinstance(value, str | int) else str(value)


def with_paths(fields: Mapping[str, Any], paths: Iterable[str]) -> Mapping[str, Any]:
    """The row, and under each dotted path that it has, such as ``fields.text``, the nested value there."""
    found = {path: value for path in paths if (value := _at_path(fields, path)) is not _ABSENT}
    return {**fields, **found} if found else fields


def _at_path(value: object, path: str) -> object:
    """A number picks one item of a list, and a key is looked up in every item. A key may itself hold dots."""
    if isinstance(value, list):
        step, _, rest = path.partition(".")
        if not step.isdecimal():
            return [found for item in value if (found := _at_path(item, path)) is not _ABSENT]
        item = value[int(step)] if len(step) < 10 and int(step) < len(value) else _ABSENT
        return _at_path(item, rest) if rest else item
    if not isinstance(value, Mapping):
        return _ABSENT
    if path in value:
        return value[path]
    cuts = (at for at, character in enumerate(path) if character == "." and path[:at] in value)
    return next((found for at in cuts if (found := _at_path(value[path[:at]], path[at + 1 :])) is not _ABSENT), _ABSENT)


def leaves(value: object, path: str = "", depth: int = 6) -> Iterator[tuple[str, Any]]:
    """Each plain value inside, with its dotted path."""
    if isinstance(value, Mapping) and depth:
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}" if path else str(key), depth - 1)
    elif isinstance(value, list) and value and depth:
        for item in value:
            yield from leaves(item, path, depth - 1)
    else:
        yield path, value
