"""An image: checked from its header, known by its content, and decoded only when a model reads it."""

import base64
import os
from dataclasses import dataclass, field
from typing import Self, TypeAlias

import PIL.Image

from decision.core.media import Folder, Media, content_digest
from decision.core.pixels import as_seen, check_size, decoding, encoded, opened, portable
from decision.support.errors import LimitError
from decision.support.limits import MAX_IMAGE_BYTES

ImageSource: TypeAlias = str | os.PathLike[str] | bytes | PIL.Image.Image


@dataclass(frozen=True, slots=True)
class Image(Media):
    noun = "image"
    forms = "a path, a data URI, bytes or a Pillow image"
    base64_starts = ("/9j/", "iVBORw0KGgo", "UklGR", "R0lGOD")  # JPEG, PNG, WebP and GIF.

    size: tuple[int, int] = field(compare=False)  # Width and height as stored, before any rotation.

    @classmethod
    def of_bytes(cls, data: bytes) -> Self:
        if len(data) > MAX_IMAGE_BYTES:
            raise LimitError(f"the image is larger than the limit of {MAX_IMAGE_BYTES:,} bytes. Scale it down.")
        with opened(data) as picture:
            return cls(content_digest(data), data, picture.size)

    @classmethod
    def read(cls, value: object, folder: Folder | None) -> Self:
        return super(Image, cls).read(cls.of_picture(value) if isinstance(value, PIL.Image.Image) else value, folder)

    @classmethod
    def of_picture(cls, picture: PIL.Image.Image) -> Self:
        check_size(picture.size)
        with decoding():
            data = encoded(as_seen(picture), "BMP")  # Uncompressed, so it costs only a copy.
        return cls(content_digest(data), data, picture.size)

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
