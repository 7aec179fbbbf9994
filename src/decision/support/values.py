"""JSON values: strict parsing, validation and content hashes."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

from decision.support.errors import InputError, LimitError, quote
from decision.support.limits import MAX_NESTING

Json: TypeAlias = "str | int | float | bool | Sequence[Json] | Mapping[str, Json] | None"

_TOO_DEEP = f"nested more than {MAX_NESTING} levels deep. Flatten it."


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise InputError(f"the key {quote(key)} appears twice in one object. Remove or rename one.")
            seen.add(key)
    return result


def _refuse_constant(name: str) -> NoReturn:
    raise InputError(f"{name} is not a JSON value. Write null or a number.")


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_constant=_refuse_constant)
_COMPACT = json.JSONEncoder(separators=(",", ":"))
_NAN_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def parse_json(text: str, *, strict: bool = True, allow_nan: bool = False) -> Any:
    """Parse JSON, and if ``strict`` refuse the repeated keys and NaN that ``json.loads`` lets through."""
    try:
        return (_NAN_DECODER if allow_nan else _DECODER).decode(text) if strict else json.loads(text)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text.rstrip() else ""
        raise InputError(f"not valid JSON: {error.msg.removesuffix(' at')} at {line}column {error.colno}.") from None
    except RecursionError:
        raise LimitError(_TOO_DEEP) from None
    except InputError:
        raise
    except ValueError:  # Python refuses to convert an integer of thousands of digits.
        raise LimitError("a number has too many digits. Put it in quotes.") from None


def check_text(text: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            half = quote(text[error.start])
            raise InputError(f"the text holds {half}, which is no Unicode character. Remove it.") from None
    return text


def plain_json(value: object, depth: int = 0) -> Json:
    """A copy of ``value`` in plain lists and dicts, or an error that names the part that is not JSON."""
    if isinstance(value, str):
        return check_text(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise InputError(f"{value} is not a JSON value. Use null or a finite number.")
        return value
    if depth >= MAX_NESTING:
        raise LimitError(_TOO_DEEP)
    if isinstance(value, Mapping):
        return {_key(key): _member(key, item, depth) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_member(index, item, depth) for index, item in enumerate(value)]
    raise InputError(f"a {type(value).__name__} is not a JSON value. Convert it to text, a number, a list or a dict.")


def _key(key: object) -> str:
    if isinstance(key, bool) or not isinstance(key, str | int):
        raise InputError(f"the key {quote(key)} is not text.")
    return check_text(str(key))


def _member(key: str | int, item: object, depth: int) -> Json:
    try:
        return plain_json(item, depth + 1)
    except LimitError:
        raise  # Its path would be as long as the limit.
    except InputError as error:
        raise error.under(_key(key)) from None


def listed(given: object) -> tuple[Any, ...]:
    """The values of a repeatable flag's keyword, which may be a single one."""
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        return tuple(given)
    return () if given is None else (given,)


def is_blank(value: Json) -> bool:
    """True for null, an empty array or object, and text that is only white space."""
    return not value.strip() if isinstance(value, str) else value is None or value == {} or value == []


def digest(value: object) -> str:
    """A stable 128-bit hash of a JSON value. Key order counts, because a model sees it."""
    return hashlib.sha256(_COMPACT.encode(value).encode()).hexdigest()[:32]
