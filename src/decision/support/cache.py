"""Results that are slow to work out, kept in the cache folder. Losing any of them only costs time."""

import os
import secrets
import shutil
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from decision.support.storage import cache_folder, sha256_of, write_text
from decision.support.values import digest

_SEAL_BYTES = 4
_LEAST_FREE = 2**30  # The cache leaves this much of its disk alone.
_SETTLED_SECONDS = 2  # The coarsest common clock for file times. A file this new could change again unseen.


@dataclass(frozen=True)
class Shelf:
    """A folder of entries. Each ends with a checksum, so that one which a crash or a disk has damaged is missing."""

    name: str
    most_bytes: int

    @property
    def folder(self) -> Path:
        return cache_folder() / self.name

    def recall(self, key: str) -> bytearray | None:
        path = self.folder / key
        try:
            with path.open("rb") as file:
                file.readinto(value := bytearray(os.fstat(file.fileno()).st_size))
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)
        seal = value[-_SEAL_BYTES:]
        del value[-_SEAL_BYTES:]
        return value if seal == _seal(key, value) else None

    def keep(self, key: str, value: bytes) -> None:
        """Does nothing where the disk is nearly full or read-only. Make room with ``tidy`` first."""
        scratch = self.folder / f".{key}.{secrets.token_hex(4)}"
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(self.folder).free >= len(value) + _LEAST_FREE:
                try:
                    scratch.write_bytes(value + _seal(key, value))
                    scratch.replace(self.folder / key)
                finally:
                    scratch.unlink(missing_ok=True)

    def tidy(self, room: int) -> None:
        """Drop the entries that were used longest ago, until so many more bytes fit."""
        entries, total = [], room
        for path in self.folder.glob("*"):
            with suppress(OSError):  # Another process may be tidying too.
                entries.append((path.stat(), path))
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            if (total := total + status.st_size) > self.most_bytes:
                with suppress(OSError):
                    path.unlink()


def _seal(key: str, value: bytes | bytearray) -> bytes:
    return zlib.crc32(value, zlib.crc32(key.encode())).to_bytes(_SEAL_BYTES)


def file_identity(path: Path) -> str:
    """Changes whenever the file is written or replaced."""
    status = path.stat()
    return digest([str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino])


def file_hash(path: Path) -> str:
    """SHA-256, remembered for as long as the file's size, times and inode stay the same."""
    status, remembered = path.stat(), cache_folder() / "hashes" / file_identity(path)
    with suppress(OSError, UnicodeDecodeError):
        if len(known := remembered.read_text(encoding="ascii")) == 64:
            return known
    # On Windows, ctime is when the file was made.
    settled = time.time() - max(status.st_ctime, status.st_mtime) > _SETTLED_SECONDS
    result = sha256_of(path)
    if settled:
        with suppress(OSError):  # A read-only cache only costs time.
            write_text(remembered, result)
    return result
