"""The rows of a file in any format that we read, streamed in bounded memory."""

import io
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from decision.datasets.formats.delimited import read_delimited
from decision.datasets.formats.json_rows import read_json
from decision.datasets.rows import Record, Rows
from decision.datasets.text import Text, open_bytes, source_name
from decision.support.errors import InputError

_WORKBOOK, _PARQUET = b"PK\x03\x04", b"PAR1"
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an old XLS workbook, or one with a password. Save it as XLSX or CSV, with no password.",
    b"\x1f\x8b": "compressed with gzip. Unpack it, or pipe it in: gunzip -c FILE | decision ... -",
    b"%PDF-": "a PDF, not a table. Export the rows as CSV or XLSX.",
}


def read_records(source: str | Path) -> Iterator[Record]:
    """Each row of a file or of ``-``. A row's own fault is in its ``error``; a fault of the whole file is raised."""
    with open_rows(source) as rows:
        yield from rows.records


@contextmanager
def open_rows(source: str | Path, *, names: Collection[str] = ("id",), sheet: str | None = None) -> Iterator[Rows]:
    """The content decides the format. ``names`` are the keys of likely columns, by which a header is found."""
    name = source_name(source)
    with ExitStack() as stack:
        stream = stack.enter_context(open_bytes(source))
        head = stream.peek()
        if sheet is not None and not head.startswith(_WORKBOOK):
            raise InputError(f"{name}: not a workbook, so it has no sheets. Leave out --sheet.")
        if head.startswith(_WORKBOOK):
            from decision.datasets.formats.workbooks import open_workbook

            yield stack.enter_context(open_workbook(_seekable(stream, stack), name, names, sheet))
        elif head.startswith(_PARQUET):
            from decision.datasets.formats.arrow import read_parquet

            yield read_parquet(_seekable(stream, stack), name)
        else:
            yield _read_text(stream, name, names)


def _seekable(stream: io.BufferedReader, stack: ExitStack) -> IO[bytes]:
    if stream.seekable() and getattr(stream, "name", None) != "<stdin>":  # On Windows, a pipe claims to be seekable.
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy


def _read_text(stream: io.BufferedReader, name: str, names: Collection[str]) -> Rows:
    if not (head := stream.peek()):
        raise InputError(f"{name}: the file is empty.")
    for mark, cause in _UNREAD.items():
        if head.startswith(mark):
            raise InputError(f"{name}: {cause}")
    text = Text(stream, name)
    start, suffix = text.head().lstrip(), Path(name).suffix.lower()
    if start.startswith("```"):
        raise InputError(f"{name}: it starts with a Markdown code fence. Remove the ``` lines.")
    if start[:20].lower().startswith(("<!doctype", "<html", "<?xml", "<table")):
        raise InputError(f"{name}: HTML or XML, not a table. Save the rows as CSV or XLSX.")
    if suffix in (".xlsx", ".xls", ".parquet", ".yaml", ".yml"):
        cause = "YAML is for questions, not rows" if "y" in suffix else "its content is not what its name says"
        raise InputError(f"{name}: {cause}. Save the rows as CSV, XLSX, Parquet or JSONL.")
    if suffix in (".json", ".jsonl", ".ndjson") or start.startswith(
        ('{"',) if suffix in (".csv", ".tsv") else ("{", "[")
    ):
        return read_json(text)
    return read_delimited(text, names)
