"""A cell of a frame or a Python row, as one of the few kinds of value that files hold."""

import datetime
import enum
import math
import os
import sys
import uuid
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from decision.core.compound.parts import Compound
from decision.core.questions import Question
from decision.datasets.rows import cell_text
from decision.support.errors import InputError, LimitError, quote
from decision.support.limits import MAX_NESTING

_EXACT_INTEGERS = 2**53
_WRITTEN_AS_TEXT = (datetime.date, datetime.time, datetime.timedelta, Decimal, uuid.UUID)


def plain_cell(value: Any, depth: int = 0) -> Any:
    """JSON, or bytes. Every library's mark for a gap becomes None, and dates become text."""
    if value is None or type(value) in (str, int, bool, bytes):
        return value
    if depth > MAX_NESTING:
        raise LimitError(f"nested more than {MAX_NESTING} levels deep. Flatten it.")
    if isinstance(value, Question | Compound):
        return value.to_wire()
    if isinstance(value, np.ndarray) and not value.ndim:
        return plain_cell(value[()], depth + 1)
    if isinstance(value, list | tuple | np.ndarray):
        return [plain_cell(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):  # Their own order changes from run to run.
        return sorted((plain_cell(item, depth + 1) for item in value), key=cell_text)
    if isinstance(value, Mapping):
        fields = {cell_text(plain_cell(key, depth + 1)): plain_cell(item, depth + 1) for key, item in value.items()}
        if len(fields) < len(value):
            raise InputError(f"two keys of {quote(value)} are the same as text. Rename one.")
        return fields
    return _scalar(value)


def _scalar(value: Any) -> Any:
    pandas: Any = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, enum.Enum):
        return plain_cell(value.value)
    if isinstance(value, float | np.floating):
        return None if math.isnan(value) else float(str(value))  # By its digits, or a float32 would gain some.
    if isinstance(value, np.datetime64 | np.timedelta64):  # In nanoseconds, item() would be an integer.
        return plain_cell(value.astype(f"{value.dtype.char}8[us]").item())
    if isinstance(value, np.generic):
        return plain_cell(value.item())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, (*_WRITTEN_AS_TEXT, *((pandas.Period, pandas.Interval) if pandas else ()))):
        return None if isinstance(value, Decimal) and value.is_nan() else cell_text(value)
    if kind := next((each for each in (str, int, bytes) if isinstance(value, each)), None):
        return kind(value)
    # Its repr would be read in silence, and might be no more than an address.
    remedy = "Make the column text, give an image as its path or bytes, or leave the column out."
    raise InputError(f"a {type(value).__name__} cannot be read. {remedy}")


def whole(value: object) -> object:
    """A float with no fraction, as an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_INTEGERS else value
