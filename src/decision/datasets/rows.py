"""A file's rows, before anything is known of what they mean."""

import datetime
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain
from typing import Any

from decision.support.errors import InputError

_IMAGE_FILE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF.{4}WEBP|II\*\0|MM\0\*|BM.{4}\0{4}|.{4}ftypavi", re.DOTALL
)


@dataclass(frozen=True, slots=True)
class Record:
    place: str  # Such as "tickets.csv:412".
    fields: Mapping[str, Any]  # By key or column. For a row with an error, as much as could be read.
    error: InputError | None = None  # Led by the place.
    size: int = 0  # In bytes, roughly.


@dataclass(frozen=True)
class Rows:
    name: str
    format: str  # "jsonl", "json", "csv", "xlsx" or "parquet"
    records: Iterator[Record]
    columns: tuple[str, ...] = ()  # Empty for JSON, which has no header.
    delimiter: str | None = None  # This and the next two let a table be written back as it came.
    marked: bool = False  # Whether the text began with a byte-order mark.
    arrow_types: Mapping[str, Any] = field(default_factory=dict)  # By column.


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
