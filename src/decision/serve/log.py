"""Keeping each decision in the log before its response goes out.

One thread writes, and commits together whatever has arrived meanwhile. A fault of the log never fails a request.
"""

import json
import logging
import queue
import secrets
import sqlite3
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import orjson

from decision.analysis.profiles import replies_of
from decision.core.answers import Notice, Response
from decision.core.compound.parts import wholes_of
from decision.core.decider import Decider
from decision.core.requests import Request
from decision.datasets.decision_log import connect_to_write
from decision.monitor.record import stamp_of
from decision.runs.likeness import likeness
from decision.support.errors import InputError, first_line
from decision.support.values import digest

logger = logging.getLogger(__name__)

NOT_LOGGED = Notice("not_logged", "the server's log cannot be written, so this decision is not kept and has no id.")
WAIT_SECONDS = 2.0  # For another process that is writing.

_DISK_FAULTS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_PURGE_SECONDS, _PURGE_ROWS = 60.0, 1000  # Requests wait for a purge, so a large one goes in steps.
_PURGE = """
    DELETE FROM decisions WHERE id IN (
        SELECT id FROM decisions WHERE id < ? AND NOT EXISTS (SELECT 1 FROM outcomes WHERE decision = id) LIMIT ?
    )
"""
_PURGE_QUESTIONS = "DELETE FROM questions WHERE NOT EXISTS (SELECT 1 FROM decisions WHERE decisions.questions = hash)"


@dataclass(frozen=True)
class LogSettings:
    path: Path
    days: float  # After which a decision without an outcome is deleted.
    states: bool = True
    audit_record: Path | None = None

    def check(self) -> None:
        """Refuse a bad place before the model loads. A full disk must not keep a server from starting."""
        if not self.days > 0:
            raise InputError(f"--log-days takes a number of days above 0, not {self.days:g}.")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            connect_to_write(self.path, WAIT_SECONDS).close()
        except sqlite3.Error as error:
            if error.sqlite_errorcode & 0xFF not in _DISK_FAULTS:
                raise InputError(f"--log: {self.path} cannot be used: {error}. Name another file.") from None


class _Waiting(NamedTuple):
    request: Request
    response: Response
    kept: Future[str | None]


class DecisionLog:
    """Writes while it is open as a context manager. Any thread may call ``keep``."""

    def __init__(self, settings: LogSettings, decider: Decider) -> None:
        self.settings = settings
        self.lost = 0  # Decisions that could not be written.
        self.is_failing = False
        calibration = decider.calibration
        differences = calibration.provenance.differences(decider.scorer.provenance) if calibration else []
        # A calibration that was forced on another model makes no promise to watch.
        self.calibration = None if any(each.binding for each in differences) else calibration
        self.stamp = self.calibration and stamp_of(self.calibration)
        self._decider = decider
        self._waiting: queue.SimpleQueue[_Waiting | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="log", daemon=True)
        self._database: sqlite3.Connection | None = None
        self._purge_at = 0.0

    def __enter__(self) -> Self:
        self._write([])
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._waiting.put(None)
        self._thread.join()
        if self._database:
            with suppress(sqlite3.Error):  # One plain file, unless another process still has it open.
                self._database.execute("PRAGMA journal_mode = DELETE")
            self._database.close()

    def keep(self, request: Request, response: Response) -> Future[str | None]:
        """Gives the decision's id once it is committed, or None if it could not be."""
        kept: Future[str | None] = Future()
        kept.set_running_or_notify_cancel()  # From here on it cannot be cancelled.
        self._waiting.put(_Waiting(request, response, kept))
        return kept

    def _run(self) -> None:
        arrived: list[_Waiting | None] = []
        while None not in arrived:
            arrived = []
            with suppress(queue.Empty):
                arrived.append(self._waiting.get(timeout=max(self._purge_at - time.monotonic(), 0)))
                while True:
                    arrived.append(self._waiting.get_nowait())
            self._write([each for each in arrived if each])

    def _write(self, waiting: Sequence[_Waiting]) -> None:
        ids: Sequence[str | None] = [None] * len(waiting)
        try:
            database = self._opened()
            if waiting:
                ids = self._insert(database, waiting)
                self._note(None)
            self._purge(database)
        except Exception as error:  # Whatever it is, the requests that wait must be answered.
            self.lost += ids.count(None)
            self._purge_at = time.monotonic() + _PURGE_SECONDS
            self._note(error)
        for each, key in zip(waiting, ids, strict=True):
            each.kept.set_result(key)

    def _opened(self) -> sqlite3.Connection:
        if self._database and not self.settings.path.exists():  # Or we would go on writing where nobody can read.
            self._database.close()
            self._database = None
        if self._database is None:
            self._database = connect_to_write(self.settings.path, WAIT_SECONDS)
        return self._database

    def _insert(self, database: sqlite3.Connection, waiting: Sequence[_Waiting]) -> list[str]:
        now, decider, asked, rows = time.time(), self._decider, {}, []
        ids = [f"{_id_prefix(now)}{secrets.token_hex(10)}" for _ in waiting]
        for key, (request, response, _) in zip(ids, waiting, strict=True):
            questions = json.dumps({name: each.to_wire() for name, each in wholes_of(request.questions).items()})
            asked[questions_hash := digest(questions)] = questions
            alike = None if request.blank else likeness(decider.as_read(request))
            replies = json.dumps(replies_of(request.questions, response))
            answers = _compact({name: each.to_wire() for name, each in response.answers.items()})
            state = json.dumps(request.state, ensure_ascii=False) if self.settings.states else None
            setting = response.model, self.stamp, decider.max_error
            rows.append((key, now, *setting, questions_hash, alike, len(request.images), replies, answers, state))
        with database:
            database.execute("BEGIN IMMEDIATE")
            database.executemany("INSERT OR IGNORE INTO questions VALUES (?, ?)", asked.items())
            database.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        return ids

    def _purge(self, database: sqlite3.Connection) -> None:
        if time.monotonic() >= self._purge_at:
            oldest = _id_prefix(max(time.time() - 86_400 * self.settings.days, 0))
            if database.execute(_PURGE, (oldest, _PURGE_ROWS)).rowcount < _PURGE_ROWS:
                database.execute(_PURGE_QUESTIONS)
                self._purge_at = time.monotonic() + _PURGE_SECONDS

    def _note(self, error: Exception | None) -> None:
        """Says when writing begins to fail, and when it works again."""
        was_failing, self.is_failing = self.is_failing, error is not None
        with suppress(OSError):  # Standard error may be on the same disk.
            if error and not was_failing:
                cause = f"{self.settings.path} cannot be written: {first_line(error)}"
                logger.error("%s. Requests are still answered, but not kept. Check the disk for room.", cause)
            elif was_failing and not error:
                logger.warning("%s is written again. %s decisions were not kept.", self.settings.path, self.lost)


def _id_prefix(seconds: float) -> str:
    """Ids begin with the time, so that their index grows at its end and also finds the old decisions."""
    return f"{int(seconds * 1000):012x}"


def _compact(value: object) -> str:
    """orjson writes a wide choice's probabilities many times faster, but refuses a huge integer in a score's legend."""
    try:
        return orjson.dumps(value).decode()
    except TypeError:
        return json.dumps(value)
