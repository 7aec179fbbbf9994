"""A batch job's input: read once to survey it and once to answer it, and watched for changes all the while."""

import logging
import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from decision.batch.labels import RowLabels
from decision.batch.review import Review
from decision.datasets.answer_columns import Part
from decision.datasets.cases import Case
from decision.datasets.reader import CaseReader, Entry
from decision.datasets.sources import Source
from decision.datasets.survey import Survey, survey_rows
from decision.datasets.text import STDIN
from decision.support.errors import InputError
from decision.support.storage import sha256_of

logger = logging.getLogger(__name__)

Item: TypeAlias = tuple[Entry, Review]


class InputChangedError(InputError):
    """Rows may have been read twice or not at all, so no output can be trusted."""


class Input:
    """Creating one checks the header. A pipe goes without the survey if it ``may_stream``, and is otherwise copied."""

    def __init__(self, source: Source, stack: ExitStack, *, automate: bool, may_stream: bool) -> None:
        self.source = source
        self.survey: Survey | None = None
        self.replaced: dict[str, Part] = {}  # The columns of an earlier output that this job writes afresh.
        self.has_labels = False  # Looked for only with an error level.
        self.checks_none = False  # Whether any choice is offered "None of the above".
        self.asks_for_sets = False  # Whether any question has a coverage.
        self.first_case: Case | None = None  # Of the survey. Its questions are checked before the model loads.
        self._automate, self._always_final = automate, may_stream
        is_log = source.is_log  # A server may go on writing it, so the job reads a copy.
        self._stamps = {file: stamp for file in source.files if not is_log and (stamp := _stamp(file))}
        self._hashes = {file: _hash(file) for file in self._stamps if file != STDIN}
        self._labels = RowLabels(source)
        self._has_scores = any(question.type == "score" for question in self._labels.questions.values())
        self._read = 0
        if source.is_pipe and may_stream:
            items = self._items()
            self.items: Iterator[Item] = chain([next(items)], items)
            return
        if source.is_pipe or is_log:
            # After a fault its reader still has the copy open, and Windows will not delete an open file.
            source.spool(Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))))
        with self.blaming_changes():
            self.survey = survey_rows(self._surveyed(), self._note_labels)
        self.require_same_stamps()
        self._labels.check_numbering()
        notes = logging.getLogger("decision.datasets")  # The second pass would repeat those of the first.
        stack.callback(notes.setLevel, notes.level)
        notes.setLevel(logging.ERROR)
        self.items = self._items()

    def require_same_stamps(self) -> None:
        """Cheap enough for every window."""
        for file, stamp in self._stamps.items():
            if _stamp(file) != stamp:
                raise self._changed()

    def require_same_content(self) -> None:
        """Once every row is read. A file's time may be too coarse to show a change, or may have been set back."""
        self.require_same_stamps()
        if any(_hash(file) != found for file, found in self._hashes.items()):
            raise self._changed()
        if self.survey and self._read != self.survey.rows:
            raise self._changed()

    def _surveyed(self) -> Iterator[CaseReader]:
        for reader in self.source.readers(labelled=False):
            self._review = Review(reader, self._labels, automate=self._automate)
            self.replaced |= self._review.replaced
            yield reader

    def _note_labels(self, entry: Entry) -> None:
        if isinstance(entry.case, Case):
            self.first_case = self.first_case or entry.case
            self.checks_none |= any(question.checks_none for question in entry.case.request.questions.values())
            self.asks_for_sets |= any(question.coverage for question in entry.case.request.questions.values())
        if self._has_scores or not self.has_labels:  # How a score's labels are numbered shows only in all of them.
            self.has_labels |= self._review.finds_labels(entry) and self._automate

    def _items(self) -> Iterator[Item]:
        # A table in which no person has spoken has nothing to review, and no columns for final answers.
        automate = self._automate and (self._always_final or self.has_labels or bool(self.replaced))
        with self.blaming_changes():
            for reader in self.source.readers(labelled=False):
                review = Review(reader, self._labels, automate=automate)
                for entry in reader:
                    self._read += 1
                    yield entry, review
        for doubt in () if self.survey else self._labels.check_numbering():
            logger.warning("%s: %s They were read from 0.", self.source.name, doubt)

    @contextmanager
    def blaming_changes(self) -> Iterator[None]:
        """A file that is being rewritten looks damaged to its reader."""
        try:
            yield
        except Exception:
            self.require_same_stamps()
            raise

    def _changed(self) -> InputChangedError:
        return InputChangedError(
            f"{self.source.name} was changed during the job, so no output is kept: rows could be lost or doubled. "
            "Run the command again once the file is at rest. Saved scores are not computed twice."
        )


def _stamp(file: str | Path) -> tuple[int, ...] | None:
    """None for a pipe, or a file that is not there."""
    try:
        found = os.fstat(sys.stdin.fileno()) if file == STDIN else Path(file).stat()
    except (OSError, ValueError):
        return None
    return (found.st_ino, found.st_size, found.st_mtime_ns) if stat.S_ISREG(found.st_mode) else None


def _hash(file: str | Path) -> str | None:
    try:
        return sha256_of(Path(file))
    except OSError:  # Its reader reports that.
        return None
