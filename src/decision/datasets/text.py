"""Opening a file or standard input, and reading its text in bounded pieces whatever its encoding."""

import codecs
import io
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from decision.support.errors import InputError, LimitError
from decision.support.limits import MAX_RECORD_BYTES

logger = logging.getLogger(__name__)

STDIN = "-"

_PIECE = 1 << 16
# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_STRAY_BYTE = re.compile("[\udc80-\udcff]")  # How "surrogateescape" passes on a byte that is not UTF-8.
_REAL_UTF8 = re.compile("[^\x00-\x7f\udc80-\udcff]")
# Western text has few accented letters in a row. Cyrillic, Greek or Japanese read as Windows-1252 has little else.
_ANOTHER_SCRIPT = re.compile("[\udc80-\udcff]{4}")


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


def detect_encoding(head: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows by the zero that goes with each ASCII character.
    even, odd = head[0:256:2], head[1:256:2]
    if odd.count(0) > len(odd) / 2 and even.count(0) < len(even) / 4:
        return "utf-16-le"
    if even.count(0) > len(even) / 2 and odd.count(0) < len(odd) / 4:
        return "utf-16-be"
    return "utf-8"


class Text:
    """A stream's text. Readers gather ``pieces`` into a ``Span`` for each row, and ``finish`` it."""

    def __init__(self, stream: io.BufferedReader, name: str) -> None:
        self.name = name
        self.encoding = detect_encoding(stream.peek())
        self._errors = "surrogateescape" if self.encoding.startswith("utf-8") else "strict"
        self._stream = stream
        self._warned = False

    def head(self) -> str:
        """The start of the text, which stays unread."""
        return self._stream.peek().decode(self.encoding, "replace")

    def pieces(self) -> Iterator[str]:
        """Each line with its end, which is always a line feed. A long line comes in several pieces."""
        # Left unclosed, so that dropping it does not close standard input.
        reader = _Unclosed(self._stream, self.encoding, self._errors)
        try:
            while piece := reader.readline(_PIECE):
                yield piece
        except UnicodeError:
            raise InputError(f"{self.name}: its {self.encoding.upper()} text is damaged or cut short.") from None

    def finish(self, span: "Span") -> str:
        """One row's text. Each row is UTF-8 or else Windows-1252, so one stray byte cannot garble the others."""
        text = span.text()
        if text.isascii() or not _STRAY_BYTE.search(text):
            return text
        try:
            repaired = text.encode("utf-8", "surrogateescape").decode("cp1252")
        except UnicodeError:
            repaired = None
        if repaired is None or _REAL_UTF8.search(text) or _ANOTHER_SCRIPT.search(text):
            raise InputError("the text is neither UTF-8, UTF-16 nor Windows-1252. Save the file as UTF-8.")
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s:%d: not UTF-8, so read as Windows-1252. If it is in another encoding, save it as UTF-8.",
                self.name,
                span.line,
            )
        return repaired


class _Unclosed(io.TextIOWrapper):
    def close(self) -> None:
        pass


class Span:
    """The text of one row or document. Past the size limit it is counted but no longer kept."""

    __slots__ = ("_parts", "line", "size")

    def __init__(self, line: int) -> None:
        self.line = line
        self.size = 0
        self._parts: list[str] = []

    def add(self, piece: str) -> None:
        self.size += len(piece) if piece.isascii() else len(piece.encode("utf-8", "surrogateescape"))
        if self.size <= MAX_RECORD_BYTES:
            self._parts.append(piece)

    def beginning(self) -> str:
        return "".join(self._parts[:20])[:2000]

    def text(self) -> str:
        if self.size > MAX_RECORD_BYTES:
            raise too_large()
        return "".join(self._parts)


def too_large() -> LimitError:
    return LimitError(f"larger than the limit of {MAX_RECORD_BYTES >> 20} MiB. Shorten or split it.")
