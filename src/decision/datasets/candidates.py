"""A rank's candidates, as one cell of a table holds them."""

import re
from ast import literal_eval
from contextlib import suppress
from typing import Any

from decision.core.compound.rank import Rank
from decision.support.errors import InputError, quote
from decision.support.values import is_blank, parse_json

_PYTHON_TEXT = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_PYTHON_LIST = re.compile(rf"\[(?:(?:{_PYTHON_TEXT.pattern})[,\s]*+)++\]")
_JSON_START = re.compile(r"""\s*(\[\s*["'{\]]|\{\s*["'}])""")  # A text may itself begin with "[1]".


def with_candidates(rank: Rank, cell: Any, column: str) -> Rank:
    """A cell has them as a request does, as JSON, or as a text a line."""
    if is_blank(cell):
        raise InputError(f"the row has no candidates in {quote(column)}. Add them, or remove the row.")
    if isinstance(cell, str):
        cell = _parsed(cell.strip()) if _JSON_START.match(cell) else [*filter(str.strip, cell.splitlines())]
    return rank.of_row(cell)


def _parsed(text: str) -> object:
    """pandas writes a list to CSV as Python prints it."""
    try:
        return parse_json(text)
    except InputError as error:
        if _PYTHON_LIST.fullmatch(text):
            with suppress(ValueError, SyntaxError):
                return [literal_eval(each) for each in _PYTHON_TEXT.findall(text)]
        raise error.under("candidates") from None
