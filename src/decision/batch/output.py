"""A batch job's output file, which is replaced only while it holds nothing but what the job wrote."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

from decision.jobs.journal import Journal
from decision.support.errors import InputError
from decision.support.storage import faults_naming, replacing, sha256_of

_REMEDY = "Move it, choose another --out, or pass --overwrite."


class OutputFile:
    """The journal holds the hash of a finished output, and of each line of one that is still growing."""

    def __init__(self, path: Path, journal: Journal, input_name: str) -> None:
        self._path = path
        self._journal = journal
        self._input_name = input_name
        self._found = self._hash()
        self._is_growing = False

    @property
    def was_discarded(self) -> bool:
        """Whether the user has taken away a finished output, after which its scores need not hold up another model."""
        return self._found is None and self._journal.fact("status") == "finished"

    def require_ours(self) -> None:
        journal = self._journal
        if self._found is None or not self._path.stat().st_size:
            return
        if journal.fact("status") is None:
            raise InputError(f"{self._path} already exists. {_REMEDY}")
        if self._found not in (journal.fact("output"), journal.fact("next_output")) and not self._has_only_our_lines():
            raise InputError(f"{self._path} was changed after decision wrote it. {_REMEDY}")
        if journal.fact("status") == "finished" and journal.fact("input") != self._input_name:
            raise InputError(f"{self._path} holds the answers for {journal.fact('input')}. {_REMEDY}")

    def _has_only_our_lines(self) -> bool:
        """A kill may have cut the last line short."""
        with self._path.open("rb") as file:
            lines = (line for index, line in enumerate(file) if line.endswith(b"\n") or not index)
            return self._journal.are_marked(_mark(line.removesuffix(b"\n")) for line in lines)

    def begin(self) -> None:
        self._journal.record(status="started", input=self._input_name)

    def grow(self, chunks: Iterable[bytes]) -> None:
        """Write whole lines as they come, so that the user can watch. The old content stays until the first does."""
        written = hashlib.sha256()
        with faults_naming(self._path), ExitStack() as stack:
            file = None
            for chunk in chunks:
                self._journal.mark(map(_mark, chunk.split(b"\n")[:-1]))
                if file is None:
                    self._require_untouched()
                    file = stack.enter_context(self._path.open("wb"))
                    self._is_growing = True
                file.write(chunk)
                file.flush()
                written.update(chunk)
            if file:
                os.fsync(file.fileno())
        self._found = written.hexdigest()
        self._require_untouched()
        self._finish()

    def withdraw(self) -> None:
        """Remove the lines that were written so far, which could pass for a finished output."""
        if self._is_growing:
            self._path.resolve().unlink(missing_ok=True)

    def replace(self, write: Callable[[Path], None]) -> None:
        """For the formats that can only be written whole."""
        with replacing(self._path.resolve()) as scratch:
            left = Path(self._journal.fact("scratch") or "").name  # By a job that was killed.
            if left.startswith(f".{self._path.name}."):
                scratch.with_name(left).unlink(missing_ok=True)
            self._journal.record(scratch=scratch.name)
            write(scratch)
            self._require_untouched()
            self._found = sha256_of(scratch)
            self._journal.record(next_output=self._found)
        self._finish()

    def _finish(self) -> None:
        self._journal.record(status="finished", output=self._found or "", next_output="")
        self._journal.forget_marks()

    def _require_untouched(self) -> None:
        if self._hash() != self._found:
            raise InputError(
                f"{self._path} was changed during the job. The answers so far are saved: "
                "move the file away and run the same command again."
            )

    def _hash(self) -> str | None:
        return sha256_of(self._path) if self._path.exists() else None


def _mark(line: bytes) -> int:
    return int.from_bytes(hashlib.sha256(line).digest()[:8], signed=True)
