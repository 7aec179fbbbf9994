"""Stored files: replaced atomically, versioned, and validated when they are read."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from platformdirs import user_cache_path
from pydantic import BaseModel, ValidationError

from decision.core.errors import InputError, located, quote
from decision.core.values import parse_json

FORMAT = 1

Model = TypeVar("Model", bound=BaseModel)


def cache_folder() -> Path:
    return Path(os.environ.get("DECISION_CACHE") or user_cache_path("decision", appauthor=False))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` once the block succeeds, so readers never see half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.filename is None or Path(error.filename) == scratch:
            error.filename = str(path)
        raise
    finally:
        if scratch.exists():
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def read_object(path: Path, *, strict: bool = True) -> dict[str, Any]:
    """The JSON object in a file that a program wrote. Not ``strict``, it may hold Infinity and repeated keys."""
    with located(str(path)):
        try:
            stored = parse_json(path.read_text(encoding="utf-8-sig"), strict=strict)
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError("not UTF-8 text. Is it damaged?") from None
        if not isinstance(stored, dict):
            raise InputError(f"expected a JSON object, not {quote(stored)}.")
    return stored


def check_format(found: object) -> None:
    if isinstance(found, int) and found > FORMAT:
        raise InputError(f"written in format {found}, and this release reads format {FORMAT}. Upgrade decision.")
    if found != FORMAT:
        raise InputError(f"not written by decision: its 'format' is {quote(found)}, not {FORMAT}.")


def validate(schema: type[Model], stored: object) -> Model:
    try:
        return schema.model_validate(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        found = "" if fault["type"] == "missing" else f", not {quote(fault['input'])}"
        raise InputError(f"{fault['msg'].removeprefix('Value error, ')}{found}.", fault["loc"]) from None


def read_stored(path: Path, schema: type[Model]) -> Model:
    """One of our own versioned JSON files."""
    stored = read_object(path)
    with located(str(path)):
        check_format(stored.get("format"))
        return validate(schema, stored)
