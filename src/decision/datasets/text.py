"""Opening a file or standard input, and reading its text in bounded pieces whatever its encoding."""

import io
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import filterfalse
from pathlib import Path
from typing import Any

from decision.datasets.encodings import (
    REAL_CHARACTER,
    STRAY_BYTE,
    Legacy,
    legacy_encoding,
    named_encoding,
    unicode_form,
)
from decision.support.errors import InputError, LimitError, quote
from decision.support.limits import MAX_RECORD_BYTES

logger = logging.getLogger(__name__)

STDIN = "-"

_PIECE = 1 << 16
_REMEDY = "save the file as UTF-8, or name a data file's encoding with --encoding."
_WORD_BEYOND_ASCII = re.compile(r"\w{0,12}[^\x00-\x7f]\S{0,12}")


def source_name(source: str | Path) -> str:
    """What messages and stored files call a source. It holds no folder."""
    return "stdin" if str(source) == STDIN else Path(source).name


@contextmanager
def open_bytes(source: str | Path) -> Iterator[io.BufferedReader]:
    if str(source) == STDIN:
        stream: Any = sys.stdin.buffer
        yield stream if hasattr(stream, "peek") else io.BufferedReader(stream)
        return
    try:
        file: io.BufferedReader = io.BufferedReader(io.FileIO(source), _PIECE)
    except OSError as error:
        raise InputError(f"{source}: cannot be read: {error.strerror}.") from None
    with file:
        yield file


class Text:
    """A stream's text. Readers gather ``pieces`` into a ``Span`` for each row, and ``finish`` it.

    Without an ``encoding`` it is detected. A byte-order mark wins over both.
    """

    def __init__(self, stream: io.BufferedReader, name: str, encoding: str | None = None) -> None:
        self.name = name
        self._stream = stream
        form = unicode_form(stream.peek())
        self.marked = form is not None
        self._given = encoding is not None
        self._legacy = None if encoding or form not in (None, "utf-8-sig") else _look_ahead(stream)
        whole = self._legacy.encoding if self._legacy and not (self._legacy.mixed or form) else "utf-8"
        self.encoding = form or (named_encoding(encoding) if encoding else whole)
        self.is_unicode = self._legacy is None and not self._given
        self._warned = False

    def head(self) -> str:
        """The start of the text, which stays unread."""
        return self._stream.peek().decode(self.encoding, "replace")

    def pieces(self) -> Iterator[str]:
        """Each line with its end, which is always a line feed. A long line comes in several pieces."""
        errors = "strict" if self.encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
        # Left unclosed, so that dropping it does not close standard input.
        reader = _Unclosed(self._stream, self.encoding, errors)
        if is_file(self._stream):  # What is unread in a pipe is evidence of its encoding.
            reader._CHUNK_SIZE = _PIECE  # type: ignore[attr-defined]  # It would decode 8 KiB at a time.
        try:
            while piece := reader.readline(_PIECE):
                yield piece
        except UnicodeError:
            raise InputError(f"{self.name}: its {self.encoding.upper()} text is damaged or cut short.") from None

    def finish(self, span: "Span") -> str:
        """One row's text. Bytes that cannot be decoded fail their own row, and garble no other."""
        text = span.text()
        if text.isascii():
            return text
        if STRAY_BYTE.search(text):
            text = self._in_legacy_encoding(text)
        elif self.encoding.startswith("utf"):
            return text
        if self._legacy and not self._warned and (example := _WORD_BEYOND_ASCII.search(text)):
            self._warned = True
            guess = f"not UTF-8, so read as {self._legacy.encoding}, as in {quote(example[0])}"
            logger.warning("%s:%d: %s. If that is wrong, %s", self.name, span.line, guess, _REMEDY)
        return text

    def _in_legacy_encoding(self, text: str) -> str:
        """A row that another program added to a UTF-8 file."""
        if not self._given and self.encoding.startswith("utf-8") and not REAL_CHARACTER.search(text):
            content = text.encode("utf-8", "surrogateescape")
            self._legacy = self._legacy or legacy_encoding([content, self._stream.peek()])  # Late in a pipe.
            with suppress(UnicodeError):
                return content.decode(self._legacy.encoding if self._legacy else "utf-8")
        raise InputError(f"the text is not valid {self.encoding.removesuffix('-sig').upper()}. Mend it, or {_REMEDY}")


def _look_ahead(stream: io.BufferedReader) -> Legacy | None:
    """By all of a file, or the whole lines that a pipe has ready. The stream stays where it was."""
    if not is_file(stream):
        head = stream.peek()
        return legacy_encoding([head[: head.rfind(b"\n") + 1]])
    start = stream.tell()
    blocks = iter(lambda: stream.read(_PIECE) + stream.readline(_PIECE), b"")
    found = legacy_encoding(filterfalse(bytes.isascii, blocks))
    stream.seek(start)
    return found


def is_file(stream: io.BufferedReader) -> bool:
    """Whether it can be read twice. On Windows, standard input claims that even for a pipe."""
    return stream.seekable() and getattr(stream, "name", None) != "<stdin>"


class _Unclosed(io.TextIOWrapper):
    def close(self) -> None:
        pass


class Span:
    """The text of one row or document. Past the size limit it is counted but no longer kept."""

    __slots__ = ("line", "parts", "size")

    def __init__(self, line: int, first: str = "") -> None:
        self.line = line
        self.size = len(first) if first.isascii() else len(first.encode("utf-8", "surrogateescape"))
        self.parts = [first] if first else []

    def add(self, piece: str) -> None:
        self.size += len(piece) if piece.isascii() else len(piece.encode("utf-8", "surrogateescape"))
        if self.size <= MAX_RECORD_BYTES:
            self.parts.append(piece)

    def beginning(self) -> str:
        return "".join(self.parts[:20])[:2000]

    def text(self) -> str:
        if self.size > MAX_RECORD_BYTES:
            raise too_large()
        return "".join(self.parts)


def too_large() -> LimitError:
    return LimitError(f"larger than the limit of {MAX_RECORD_BYTES >> 20} MiB. Shorten or split it.")
