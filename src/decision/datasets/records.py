"""The rows of a file in any format that we read, streamed in bounded memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from decision.datasets.formats.json_rows import read_json
from decision.datasets.rows import Record, Rows
from decision.datasets.text import Text, open_bytes, source_name


def read_records(source: str | Path) -> Iterator[Record]:
    """Each row of a file or of ``-``. A row's own fault is in its ``error``; a fault of the whole file is raised."""
    with open_rows(source) as rows:
        yield from rows.records


@contextmanager
def open_rows(source: str | Path, *, names: object = (), sheet: str | None = None) -> Iterator[Rows]:
    with open_bytes(source) as stream:
        yield read_json(Text(stream, source_name(source)))
