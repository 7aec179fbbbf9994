"""The rows of a file in any format that we read, streamed in bounded memory."""

import io
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from decision.datasets.answer_columns import is_own_output
from decision.datasets.decision_log import SQLITE_MARK, is_log, open_log_rows
from decision.datasets.formats.delimited import read_delimited
from decision.datasets.formats.json_rows import read_json
from decision.datasets.names import Expected
from decision.datasets.options import DataOptions
from decision.datasets.rows import Record, Rows
from decision.datasets.text import Text, is_file, open_bytes, source_name
from decision.support.errors import InputError

_WORKBOOK, _PARQUET = b"PK\x03\x04", b"PAR1"
_FIRST_CELLS = re.compile(r'[^,;|\t"\r]+')  # Whichever the delimiter is.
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
def open_rows(
    source: str | Path, expected: Expected | None = None, options: DataOptions | None = None
) -> Iterator[Rows]:
    """The content decides the format. The header, the sheet or a JSON object's rows are found by what is expected."""
    name, expected, options = source_name(source), expected or Expected(), options or DataOptions()
    with ExitStack() as stack:
        stream = stack.enter_context(open_bytes(source))
        head = stream.peek()
        if head.startswith(_WORKBOOK):
            from decision.datasets.formats.workbooks import open_workbook

            yield stack.enter_context(open_workbook(_seekable(stream, stack), name, expected, options))
        elif head.startswith(_PARQUET):
            from decision.datasets.formats.arrow import read_parquet

            refuse_unused(name, "Parquet", sheet=options.sheet, header_row=options.header_row)
            yield read_parquet(_seekable(stream, stack), name)
        elif head.startswith(SQLITE_MARK):
            if not is_log(source):
                raise InputError(f"{name}: a log cannot be read from a pipe. Name its file.")
            refuse_unused(name, "a log", sheet=options.sheet, header_row=options.header_row)
            yield stack.enter_context(open_log_rows(Path(source)))
        else:
            yield _read_text(stream, name, expected, options)


def _seekable(stream: io.BufferedReader, stack: ExitStack) -> IO[bytes]:
    if is_file(stream):
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy


def _read_text(stream: io.BufferedReader, name: str, expected: Expected, options: DataOptions) -> Rows:
    if not (head := stream.peek()):
        raise InputError(f"{name}: the file is empty.")
    for mark, cause in _UNREAD.items():
        if head.startswith(mark):
            raise InputError(f"{name}: {cause}")
    text, header_row = _text_and_header_row(stream, name, options)
    start, suffix = text.head().lstrip(), Path(name).suffix.lower()
    if start.startswith("```"):
        raise InputError(f"{name}: it starts with a Markdown code fence. Remove the ``` lines.")
    if suffix == ".json" and start.startswith(("//", "/*", "#")):
        raise InputError(f"{name}: it starts with a comment, which JSON does not allow. Remove it.")
    if start[:20].lower().startswith(("<!doctype", "<html", "<?xml", "<table")):
        raise InputError(f"{name}: HTML or XML, not a table. Save the rows as CSV or XLSX.")
    if suffix in (".xlsx", ".xls", ".parquet", ".yaml", ".yml"):
        cause = "YAML is for questions, not rows" if "y" in suffix else "its content is not what its name says"
        raise InputError(f"{name}: {cause}. Save the rows as CSV, XLSX, Parquet or JSONL.")
    if suffix in (".json", ".jsonl", ".ndjson") or start.startswith(
        ('{"',) if suffix in (".csv", ".tsv") else ("{", "[")
    ):
        refuse_unused(name, "JSON", header_row=options.header_row)
        return read_json(text, expected, options.sheet)
    refuse_unused(name, "text, not a workbook", sheet=options.sheet)
    return read_delimited(text, expected, header_row)


def _text_and_header_row(stream: io.BufferedReader, name: str, options: DataOptions) -> tuple[Text, int | str | None]:
    """A command may be repeated on its own output, with the flags that only its first input needed."""
    if options.encoding or options.header_row not in (None, 1):
        detected = Text(stream, name)
        if is_own_output(name, _FIRST_CELLS.findall(detected.head().partition("\n")[0])):
            # It is UTF-8 until another program saves it again.
            return detected if detected.is_unicode else Text(stream, name, options.encoding), 1
    return Text(stream, name, options.encoding), options.header_row


def refuse_unused(name: str, kind: str, **options: object) -> None:
    for option, value in options.items():
        if value is not None:
            raise InputError(f"{name}: it is {kind}. Leave out --{option.replace('_', '-')}.")
