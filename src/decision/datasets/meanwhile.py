"""Parsing a large file of predictions in a second process, while this one reads the data set.

That process only saves time. If it meets anything that a user must be told of, the file is read again here.
"""

import logging
import marshal
import math
import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from typing import IO, Any

from decision.datasets.records import read_records
from decision.datasets.rows import Record
from decision.support.threads import usable_cores

_WORTHWHILE_BYTES = 32 << 20
_BATCH_ROWS = 256
_SIZE = struct.Struct("q")
_SEAL, _FINISHED = struct.Struct("8sq"), b"finished"  # Ends a whole spool, with the number of bytes before it.

# An object's keys, its numbers as float64, and their sum, or NaN unless all are probabilities. JSON has no tuples.
PackedNumbers = tuple[tuple[str, ...], bytes, float]


def packed_numbers(given: Mapping[str, Any]) -> PackedNumbers:
    numbers = struct.pack(layout := f"{len(given)}d", *given.values())
    values = struct.unpack(layout, numbers)  # All floats now, where Parquet may have given a Decimal.
    return tuple(given), numbers, sum(values) if min(values) >= 0 and max(values) <= 1 + 1e-6 else math.nan


@contextmanager
def records_meanwhile(source: str) -> Iterator[Iterator[Record]]:
    """As ``read_records``, but begun at once. Probabilities by option may come as ``PackedNumbers``."""
    with ExitStack() as stack:
        records = read_records(source)
        with suppress(OSError):  # Reading it here will say what is wrong.
            if source != "-" and os.path.getsize(source) >= _WORTHWHILE_BYTES and _can_start_python():  # noqa: PTH202
                spool = stack.enter_context(tempfile.TemporaryFile())
                command, quiet = [sys.executable, "-P", "-m", __name__, source], subprocess.DEVNULL
                process = stack.enter_context(subprocess.Popen(command, stdin=quiet, stdout=spool, stderr=quiet))
                stack.callback(process.kill)
                records = _from_spool(process, spool, records)
        yield records


def _can_start_python() -> bool:
    """On a core of its own. An embedded Python may have no executable, and a frozen program's is the program."""
    return usable_cores() > 1 and bool(sys.executable) and not getattr(sys, "frozen", False)


def _from_spool(process: "subprocess.Popen[bytes]", spool: IO[bytes], plain: Iterator[Record]) -> Iterator[Record]:
    process.wait()  # Its status proves nothing: where SIGCHLD is ignored, every process seems to end with 0.
    end = spool.seek(max(0, spool.seek(0, os.SEEK_END) - _SEAL.size))
    if spool.read() != _SEAL.pack(_FINISHED, end):  # Cut short, or with something else's output in it.
        yield from plain
        return
    spool.seek(0)
    while spool.tell() < end:
        (size,) = _SIZE.unpack(spool.read(_SIZE.size))
        for place, fields in marshal.loads(spool.read(size)):
            yield Record(place, fields)


def _pack(fields: Mapping[str, Any], known: dict[tuple[str, ...], tuple[str, ...]]) -> None:
    """In each place where an answer has them. Equal keys become one object, which marshal writes once."""
    answers = fields.get("answers") or fields.get("pred")
    wires = answers.values() if isinstance(answers, dict) else ()
    for holder, key in ((fields, "probs"), *((each, "probabilities") for each in wires)):
        if isinstance(holder, dict) and isinstance(given := holder.get(key), dict) and given:
            with suppress(struct.error):  # Such as a number in quotes.
                keys, numbers, total = packed_numbers(given)
                holder[key] = known.setdefault(keys, keys), numbers, total


class _GiveUp(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        sys.exit(1)


def _spool(source: str, out: IO[bytes]) -> None:
    logging.basicConfig(level=logging.INFO, handlers=[_GiveUp()])
    records, written = read_records(source), 0
    while batch := list(islice(records, _BATCH_ROWS)):
        known: dict[tuple[str, ...], tuple[str, ...]] = {}
        for record in batch:
            if record.error:
                raise record.error
            _pack(record.fields, known)
        content = marshal.dumps([(record.place, record.fields) for record in batch])
        written += out.write(_SIZE.pack(len(content)) + content)
    out.write(_SEAL.pack(_FINISHED, written))
    out.flush()


if __name__ == "__main__":
    _spool(sys.argv[1], sys.stdout.buffer)
