"""Stored files: replaced atomically, versioned, and validated when they are read."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from platformdirs import user_cache_path
from pydantic import BaseModel, ValidationError

from decision.support.errors import InputError, located, quote
from decision.support.values import digest, parse_json

FORMAT = 1  # Of every report, and of each kind of file whose schema has no later one as its default.

Model = TypeVar("Model", bound=BaseModel)


def cache_folder() -> Path:
    return Path(os.environ.get("DECISION_CACHE") or user_cache_path("decision", appauthor=False))


def size_text(size: int) -> str:
    """A number of bytes in the largest unit that it fills."""
    units = (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3))
    return next((f"{size / unit:.1f} {name}" for name, unit in units if size >= unit), f"{size} bytes")


def require_room(place: Path, size: int = 1) -> None:
    """Refuse before long work, and not after it, a file or folder that cannot take ``size`` bytes."""
    path = place.absolute()
    nearest = next(each for each in (path if path.is_dir() else path.parent, *path.parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK, effective_ids=os.access in os.supports_effective_ids):
        raise InputError(f"{place}: cannot be written, since {nearest} is not a writable folder. Name another place.")
    total, _, free = shutil.disk_usage(nearest)
    if total and free < size:  # Some network and FUSE file systems report no size at all.
        cause = f"needs about {size_text(size)}, and {size_text(free)} are free" if free else "its disk is full"
        raise InputError(f"{place}: {cause}. Make room, or name another place.")


def already_claimed(place: Path) -> InputError:
    return InputError(f"{place}: another process is at work on it. Wait for that to end, or stop it.")


@contextmanager
def claimed(place: Path) -> Iterator[None]:
    """Keep this user's other processes from claiming ``place`` until the block or the process ends."""
    from filelock import FileLock, Timeout

    lock = FileLock(cache_folder() / "locks" / digest(str(place.resolve())))
    with suppress(OSError):  # A read-only cache must not stop the work.
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise already_claimed(place) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def faults_naming(path: Path, instead_of: Path | None = None) -> Iterator[None]:
    """Give ``path`` to the block's OSErrors that name no file, as those of writing do, or name ``instead_of``."""
    try:
        yield
    except OSError as error:
        if error.filename is None or Path(error.filename) == instead_of:
            error.filename = str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` once the block succeeds, so readers never see half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with faults_naming(path, instead_of=scratch):
            yield scratch
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
    finally:
        if scratch.exists():
            scratch.unlink()


@contextmanager
def whole_folder(out: Path, work: str) -> Iterator[Path]:
    """Yield a scratch folder that becomes ``out`` once the block succeeds. Claim ``out`` first."""
    target = out.resolve()
    scratch = target.with_name(f".{target.name}.{work}")
    shutil.rmtree(scratch, ignore_errors=True)  # Left by a process that was killed, since this one has the claim.
    try:
        scratch.mkdir(parents=True)
        yield scratch
        if target.is_dir():
            target.rmdir()  # Fails if something was put there meanwhile.
        scratch.rename(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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


def check_format(found: object, latest: int = FORMAT) -> None:
    if isinstance(found, int) and found > latest:
        raise InputError(f"written in format {found}, and this release reads format {latest}. Upgrade decision.")
    if found not in range(1, latest + 1):
        raise InputError(f"not written by decision: its 'format' is {quote(found)}, not {latest}.")


def format_of(schema: type[BaseModel]) -> int:
    """The format in which this kind of file is written. Every earlier one is read too."""
    return int(schema.model_fields["format"].default)


def validate(schema: type[Model], stored: object) -> Model:
    try:
        return schema.model_validate(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        found = "" if fault["type"] == "missing" else f", not {quote(fault['input'])}"
        raise InputError(f"{fault['msg'].removeprefix('Value error, ')}{found}.", fault["loc"]) from None


def read_settings(path: Path, schema: type[Model], *, strict: bool = True) -> Model:
    """A JSON file of another program's. Not ``strict``, it may hold NaN where the schema does not look."""
    stored = read_object(path, strict=strict)
    with located(str(path)):
        return validate(schema, stored)


def read_stored(path: Path, schema: type[Model]) -> Model:
    """One of our own versioned JSON files."""
    stored = read_object(path)
    with located(str(path)):
        check_format(stored.get("format"), format_of(schema))
        return validate(schema, stored)
