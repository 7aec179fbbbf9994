"""Results that are slow to work out, kept in the cache folder. Losing any of them only costs time."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from decision.support.storage import cache_folder, replacing

_MOST_BYTES = 256 * 2**20
_SEAL_BYTES = 32


def recall(key: str) -> bytes | None:
    """What was kept under ``key``. None for an entry that is missing, unreadable or damaged."""
    path = _folder() / key
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)  # The entries that were used longest ago are dropped first.
    value = stored[_SEAL_BYTES:]
    return value if stored[:_SEAL_BYTES] == _seal(key, value) else None


def keep(key: str, value: bytes) -> None:
    """Does nothing where the disk is full or read-only."""
    with suppress(OSError):
        with replacing(_folder() / key) as scratch:
            scratch.write_bytes(_seal(key, value) + value)
        _drop_oldest()


def _folder() -> Path:
    return cache_folder() / "parsed"


def _seal(key: str, value: bytes) -> bytes:
    return hashlib.sha256(key.encode() + value).digest()


def _drop_oldest() -> None:
    """What a killed process left half written goes in its turn too."""
    entries = sorted(((path.stat(), path) for path in _folder().iterdir()), key=lambda entry: -entry[0].st_mtime_ns)
    total = 0
    for status, path in entries:
        total += status.st_size
        if total > _MOST_BYTES:
            path.unlink(missing_ok=True)
