"""An image: checked from its header, known by its content, and decoded only when a model reads it."""

import base64
import hashlib
import os
import re
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import PIL.Image

from decision.core.pixels import as_seen, check_size, decoding, encoded, opened, portable
from decision.support.errors import DecisionError, InputError, LimitError, located, quote
from decision.support.limits import MAX_IMAGE_BYTES
from decision.support.paths import user_path

ImageSource: TypeAlias = str | os.PathLike[str] | bytes | PIL.Image.Image

_DATA_URI = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
_BASE64_STARTS = ("/9j/", "iVBORw0KGgo", "UklGR", "R0lGOD")  # JPEG, PNG, WebP and GIF.
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Image:
    """Equal images have equal bytes. One from a file holds only its path, so that a data set of any size fits."""

    digest: str
    size: tuple[int, int] = field(compare=False)  # Width and height as stored, before any rotation.
    source: bytes | Path = field(compare=False, repr=False)

    @classmethod
    def of_bytes(cls, data: bytes) -> Self:
        if len(data) > MAX_IMAGE_BYTES:
            raise LimitError(f"the image is larger than the limit of {MAX_IMAGE_BYTES:,} bytes. Scale it down.")
        with opened(data) as picture:
            return cls(_digest(data), picture.size, data)

    @classmethod
    def of_file(cls, path: Path) -> Self:
        with located(quote(str(path), 200)):
            return replace(cls.of_bytes(_read(path)), source=path.absolute())

    @classmethod
    def of_base64(cls, text: str) -> Self:
        """Plain, or as a data URI. Never a path or a URL, so this is safe for a client's text."""
        _refuse_url(text)
        prefix = _DATA_URI.match(text)
        letters = "".join(text[prefix.end() if prefix else 0 :].split()).rstrip("=")
        try:
            data = base64.b64decode(letters + "=" * (-len(letters) % 4), altchars=b"-_", validate=True)
        except ValueError:
            raise InputError(f"{quote(text)} is neither base64 nor a data URI. Send the file's bytes so.") from None
        return cls.of_bytes(data)

    @classmethod
    def of_picture(cls, picture: PIL.Image.Image) -> Self:
        check_size(picture.size)
        with decoding():
            data = encoded(as_seen(picture), "BMP")  # Uncompressed, so it costs only a copy.
        return cls(_digest(data), picture.size, data)

    @property
    def held_bytes(self) -> int:
        return len(self.source) if isinstance(self.source, bytes) else 0

    def data(self) -> bytes:
        if isinstance(self.source, bytes):
            return self.source
        with self._located():
            data = _read(self.source)
            if _digest(data) != self.digest:
                raise InputError("the file has changed since it was first read. Run the command again.")
        return data

    def pixels(self) -> PIL.Image.Image:
        """As a viewer shows it."""
        data = self.data()
        with self._located(), opened(data) as picture:
            return as_seen(picture)

    def portable(self) -> tuple[str, bytes]:
        """``jpeg`` or ``png``, and the file to send to a server."""
        data = self.data()
        with self._located():
            return portable(data)

    def data_uri(self) -> str:
        kind, data = self.portable()
        return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process takes the bytes along, since that may be on another machine."""
        source = self.source
        with suppress(DecisionError):  # The request then fails there, by itself.
            source = self.data()
        return type(self), (self.digest, self.size, source)

    def _located(self) -> AbstractContextManager[None]:
        return located(quote(str(self.source), 200)) if isinstance(self.source, Path) else nullcontext()


@dataclass(frozen=True)
class Folder:
    """Where images' paths start. A file may be a stranger's, and the model remote, so its paths stay inside."""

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
                f"{quote(text, 200)} is outside {quote(str(home), 200)}, where this file's images are looked for. "
                "Move it there, or for a data file allow it by naming its column with --image-column."
            )
        return Path(os.path.normpath(path))


def read_image(value: object, folder: Folder | None) -> Image:
    """From bytes, a Pillow image, base64, or a path from ``folder``. With no folder, no file is ever opened."""
    if isinstance(value, Image):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return Image.of_bytes(bytes(value))
    if isinstance(value, PIL.Image.Image):
        return Image.of_picture(value)
    if isinstance(value, str) and (folder is None or is_inline(value)):
        return Image.of_base64(value)
    if isinstance(value, str | os.PathLike) and folder is not None:
        _refuse_url(text := os.fsdecode(value))
        return Image.of_file(folder.find(text))
    expected = "base64 or a data URI" if folder is None else "a path, a data URI, bytes or a Pillow image"
    raise InputError(f"an image is {expected}, not {quote(value)}.")


def is_inline(text: str) -> bool:
    """Whether the text is an image itself, as against its path. Base64 has no dots."""
    return bool(_DATA_URI.match(text)) or (text.startswith(_BASE64_STARTS) and "." not in text)


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def _refuse_url(text: str) -> None:
    if is_url(text):
        raise InputError(f"{quote(text)} is a URL, and those are never fetched. Download the image first.")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _read(path: Path) -> bytes:
    """At most one byte past the limit."""
    try:
        if not path.is_file():  # Opening a pipe would wait for ever.
            raise InputError("not a file. Name an image file." if path.exists() else "no such file. Check the path.")
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, MAX_IMAGE_BYTES) + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
