"""What images and audio clips share: each is known by its content, and held as its bytes or only as its path."""

import base64
import hashlib
import os
import re
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from decision.support.errors import DecisionError, InputError, located, quote
from decision.support.limits import MAX_IMAGE_BYTES
from decision.support.paths import user_path

DATA_URI = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


@dataclass(frozen=True)
class Folder:
    """Where media's paths start. A file may be a stranger's, and the model remote, so its paths stay inside."""

    path: Path
    confined: bool = True

    def find(self, text: str) -> Path:
        path = self.path / user_path(text.replace("\\", "/"))
        if not self.confined:
            return path
        # By name alone, since caches and data versioning keep a folder's files as links.
        found, home = (Path(os.path.normpath(each.absolute())) for each in (path, self.path))
        if not (found.is_relative_to(home) or found.is_relative_to(self.path.resolve())):
            raise InputError(
                f"{quote(text, 200)} is outside {quote(str(home), 200)}, where this file's media are looked for. "
                "Move it there, or in a data file name its column with --image-column or --audio-column."
            )
        return Path(os.path.normpath(path))


@dataclass(frozen=True, slots=True)
class Media(ABC):
    """Equal ones have equal bytes. One from a file holds only its path, so that a data set of any size fits."""

    noun: ClassVar[str]  # As in "Download the image first".
    forms: ClassVar[str]  # What a program may give for one.
    base64_starts: ClassVar[tuple[str, ...]]  # Of its usual formats.

    digest: str
    source: bytes | Path = field(compare=False, repr=False)

    @classmethod
    @abstractmethod
    def of_bytes(cls, data: bytes) -> Self: ...

    @classmethod
    def read(cls, value: object, folder: Folder | None) -> Self:
        """From bytes, base64, or a path from ``folder``. With no folder, no file is ever opened."""
        if isinstance(value, cls):
            return value
        if isinstance(value, bytes | bytearray | memoryview):
            return cls.of_bytes(bytes(value))
        if isinstance(value, str) and (folder is None or cls.is_inline(value)):
            return cls.of_base64(value)
        if isinstance(value, str | os.PathLike) and folder is not None:
            cls._refuse_url(text := os.fsdecode(value))
            return cls.of_file(folder.find(text))
        expected = "base64 or a data URI" if folder is None else cls.forms
        raise InputError(f"an {cls.noun} is {expected}, not {quote(value)}.")

    @classmethod
    def is_inline(cls, text: str) -> bool:
        """Whether the text is the file itself, as against its path. Base64 has no dots."""
        return bool(DATA_URI.match(text)) or (text.startswith(cls.base64_starts) and "." not in text)

    @classmethod
    def of_file(cls, path: Path) -> Self:
        with located(quote(str(path), 200)):
            return replace(cls.of_bytes(cls._read(path)), source=path.absolute())

    @classmethod
    def of_base64(cls, text: str) -> Self:
        """Plain, or as a data URI. Never a path or a URL, so this is safe for a client's text."""
        cls._refuse_url(text)
        prefix = DATA_URI.match(text)
        letters = "".join(text[prefix.end() if prefix else 0 :].split()).rstrip("=")
        try:
            data = base64.b64decode(letters + "=" * (-len(letters) % 4), altchars=b"-_", validate=True)
        except ValueError:
            raise InputError(f"{quote(text)} is neither base64 nor a data URI. Send the file's bytes so.") from None
        return cls.of_bytes(data)

    @property
    def held_bytes(self) -> int:
        return len(self.source) if isinstance(self.source, bytes) else 0

    def data(self) -> bytes:
        if isinstance(self.source, bytes):
            return self.source
        with self._located():
            data = self._read(self.source)
            if content_digest(data) != self.digest:
                raise InputError("the file has changed since it was first read. Run the command again.")
        return data

    def data_uri(self) -> str:
        """For a server that reads images."""
        raise InputError(f"an {self.noun} is never sent to a server. Use a local model.")

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process takes the bytes along, since that may be on another machine."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        with suppress(DecisionError):  # The request then fails there, by itself.
            values["source"] = self.data()
        return type(self), tuple(values.values())

    def _located(self) -> AbstractContextManager[None]:
        return located(quote(str(self.source), 200)) if isinstance(self.source, Path) else nullcontext()

    @classmethod
    def _refuse_url(cls, text: str) -> None:
        if is_url(text):
            raise InputError(f"{quote(text)} is a URL, and those are never fetched. Download the {cls.noun} first.")

    @classmethod
    def _read(cls, path: Path) -> bytes:
        """At most one byte past the limit."""
        try:
            if not path.is_file():  # Opening a pipe would wait for ever.
                other = f"not a file. Name an {cls.noun} file."
                raise InputError(other if path.exists() else "no such file. Check the path.")
            with path.open("rb") as file:
                return file.read(min(path.stat().st_size, MAX_IMAGE_BYTES) + 1)
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}.") from None


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def content_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
