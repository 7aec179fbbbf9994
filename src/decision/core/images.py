"""An image: checked from its header, known by its content, and decoded only when a model reads it."""

import base64
import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import PIL.Image
import PIL.ImageOps

from decision.core.errors import DecisionError, InputError, LimitError, located, quote
from decision.core.limits import MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS, MAX_IMAGE_RATIO
from decision.core.paths import user_path

ImageSource: TypeAlias = str | os.PathLike[str] | bytes | PIL.Image.Image

# Pillow knows dozens more, some of which it hands to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_REMEDY = "Save it as JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF."
_DATA_URI = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
_BASE64_STARTS = ("/9j/", "iVBORw0KGgo", "UklGR", "R0lGOD")  # JPEG, PNG, WebP and GIF.
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_ORIENTATION = 0x0112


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
        with _opened(data) as picture:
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
        _check_size(picture.size)
        with _decoding():
            data = _encoded(_as_seen(picture), "BMP")  # Uncompressed, so it costs only a copy.
        return cls(_digest(data), picture.size, data)

    def data(self) -> bytes:
        if isinstance(self.source, bytes):
            return self.source
        with self._located():
            data = _read(self.source)
            if _digest(data) != self.digest:
                raise InputError("the file has changed since it was first read. Run the command again.")
        return data

    def pixels(self) -> PIL.Image.Image:
        """As a viewer shows it: upright, in 8-bit RGB, on white, and of an animation the first frame."""
        data = self.data()
        with self._located(), _opened(data) as picture:
            return _as_seen(picture)

    def portable(self) -> tuple[str, bytes]:
        """``jpeg`` or ``png``, and a file that another program shows as ``pixels`` does, whatever it ignores."""
        data = self.data()
        with self._located(), _opened(data) as picture:
            kind = "jpeg" if picture.format in ("JPEG", "MPO") else "png"
            upright = picture.getexif().get(_ORIENTATION, 1) == 1
            opaque = picture.mode in ("RGB", "L") and not picture.has_transparency_data
            if picture.format in ("JPEG", "PNG") and upright and opaque and not getattr(picture, "is_animated", False):
                return kind, data
            return kind, _encoded(_as_seen(picture), kind, quality=95)

    def data_uri(self) -> str:
        kind, data = self.portable()
        return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process takes the bytes along, since that may be on another machine."""
        source = self.source
        with suppress(DecisionError):  # The request then fails there, by itself.
            source = self.data()
        return type(self), (self.digest, self.size, source)

    @contextmanager
    def _located(self) -> Iterator[None]:
        try:
            yield
        except DecisionError as error:
            raise (error.at(quote(str(self.source), 200)) if isinstance(self.source, Path) else error) from None


def read_image(value: object, folder: Path | None) -> Image:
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
        return Image.of_file(folder / user_path(text))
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


@contextmanager
def _opened(data: bytes) -> Iterator[PIL.Image.Image]:
    """Only the header has been read."""
    with _decoding(), PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as picture:
        _check_size(picture.size)
        yield picture


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (DecisionError, MemoryError):
        raise
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        raise LimitError(f"the image has more than the limit of {MAX_IMAGE_PIXELS:,} pixels. Scale it down.") from None
    except PIL.UnidentifiedImageError:
        raise InputError(f"not an image in a format that can be read. {_REMEDY}") from None
    except Exception as error:  # Pillow's decoders raise many unrelated classes.
        raise InputError(f"the image is cut short or damaged ({str(error)[:100]}). Save it again.") from None


def _check_size(size: tuple[int, int]) -> None:
    shown = f"{size[0]:,} × {size[1]:,} pixels"
    if size[0] * size[1] > MAX_IMAGE_PIXELS:
        raise LimitError(f"{shown} are more than the limit of {MAX_IMAGE_PIXELS:,}. Scale the image down.")
    if not min(size):
        raise InputError(f"the image is empty, at {shown}.")
    if max(size) > MAX_IMAGE_RATIO * min(size):
        raise LimitError(f"at {shown}, one side is over {MAX_IMAGE_RATIO} times the other. Crop the image.")


def _as_seen(picture: PIL.Image.Image) -> PIL.Image.Image:
    picture = PIL.ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):
        picture = _in_eight_bits(picture)
    if picture.has_transparency_data:  # Hidden pixels are often black, as is the text of a screenshot or a logo.
        picture = PIL.Image.alpha_composite(PIL.Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    seen = picture.convert("RGB")
    seen.info = {}
    return seen


def _in_eight_bits(picture: PIL.Image.Image) -> PIL.Image.Image:
    """Pillow would clip at 255, which turns a 16-bit scan white. Wider types state no range, so theirs is inferred."""
    values = np.nan_to_num(np.asarray(picture, np.float32), posinf=0, neginf=0)
    brightest = float(values.max())
    ranges = (65535,) if picture.mode.startswith("I;16") else (1, 255, 65535)
    white = next((top for top in ranges if brightest <= top), brightest)
    return PIL.Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))


def _encoded(picture: PIL.Image.Image, kind: str, **settings: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **settings)
    return file.getvalue()
