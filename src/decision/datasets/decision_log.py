"""The SQLite file in which ``serve --log`` keeps its decisions and their outcomes, and reading it as a data source."""

import json
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from decision.datasets.rows import Record, Rows
from decision.support.errors import InputError, located
from decision.support.storage import FORMAT, check_format

logger = logging.getLogger(__name__)

SQLITE_MARK = b"SQLite format 3\0"
SOME_OUTCOMES = "decision_some_outcomes"  # Marks the rows of a log whose labels may have been picked, also in a run.

_APPLICATION_ID = int.from_bytes(b"dlog")
# Columns marked JSON hold that as text. docs/monitoring.md describes them for users.
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT};
    CREATE TABLE IF NOT EXISTS questions (hash TEXT PRIMARY KEY, questions TEXT NOT NULL /* JSON */);
    CREATE TABLE IF NOT EXISTS decisions (
        id TEXT NOT NULL UNIQUE,
        created REAL NOT NULL,
        model TEXT NOT NULL,
        calibration TEXT,
        max_error REAL,
        questions TEXT NOT NULL REFERENCES questions,
        likeness TEXT /* NULL for a blank state */,
        media INTEGER NOT NULL,
        replies TEXT NOT NULL /* JSON */,
        answers TEXT NOT NULL /* JSON */,
        state TEXT /* JSON */
    );
    CREATE INDEX IF NOT EXISTS asking ON decisions (questions);
    CREATE TABLE IF NOT EXISTS outcomes (
        decision TEXT NOT NULL REFERENCES decisions (id),
        question TEXT NOT NULL,
        label TEXT NOT NULL /* JSON, and null where no option fits */,
        reported REAL NOT NULL,
        PRIMARY KEY (decision, question)
    );
    COMMIT;
"""
_ROWS = """
    SELECT id, created, state, questions.questions, (
        SELECT json_group_object(question, json(label)) FROM outcomes WHERE decision = id AND label != 'null'
    )
    FROM decisions CROSS JOIN questions ON hash = decisions.questions
    WHERE state IS NOT NULL AND NOT media ORDER BY decisions.rowid
"""


def is_log(source: str | Path) -> bool:
    """Whether it is an SQLite file at all. Opening it tells whose."""
    try:
        if not Path(source).is_file():
            return False
        with Path(source).open("rb") as file:
            return file.read(len(SQLITE_MARK)) == SQLITE_MARK
    except OSError:  # Its reader reports that.
        return False


def connect_to_write(path: Path, wait_seconds: float) -> sqlite3.Connection:
    """Creates the log, or checks that it is one. Each statement commits by itself, outside a BEGIN."""
    database = sqlite3.connect(path.absolute(), wait_seconds, isolation_level=None, check_same_thread=False)
    try:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            database.executescript(_SCHEMA)
        _require_ours(database, path)
        # A commit is then with the operating system, so it outlives the process, and readers hold up no writer.
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;")
    except BaseException:
        database.close()
        raise
    return database


@contextmanager
def reading_log(path: Path) -> Iterator[sqlite3.Connection]:
    """The log as it is now, while a server may go on writing."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.execute("BEGIN")
            _require_ours(database, path)
            yield database
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path}: cannot be read as a log of decision serve: {error}.") from None


def _require_ours(database: sqlite3.Connection, path: Path) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{path}: an SQLite file, but not a log of decision serve. Name another file.")
    with located(str(path)):
        check_format(database.execute("PRAGMA user_version").fetchone()[0])


def copy_log(path: Path, copy: Path) -> None:
    with reading_log(path) as database, closing(sqlite3.connect(copy)) as target:
        database.backup(target)


def time_of(created: float) -> datetime:
    return datetime.fromtimestamp(created, UTC)


@contextmanager
def open_log_rows(path: Path) -> Iterator[Rows]:
    """A request for each decision that can be asked again, with its outcomes as labels."""
    with reading_log(path) as database:
        count = "SELECT count(*), count(*) FILTER (WHERE state IS NULL OR media) FROM decisions"
        decisions, lacking = database.execute(count).fetchone()
        cause = "the server ran with --no-log-states, or they had images or audio, which the log does not keep"
        if decisions and lacking == decisions:
            raise InputError(f"{path.name}: none of its decisions can be asked again: {cause}.")
        if lacking:
            logger.warning("%s: %s of %s decisions are left out: %s.", path.name, lacking, decisions, cause)
        yield Rows(path.name, "log", _records(database, path.name))


def _records(database: sqlite3.Connection, name: str) -> Iterator[Record]:
    shared, (decisions, reported, nones) = lru_cache(64)(json.loads), _counts(database)
    mark = {SOME_OUTCOMES: "yes"} if nones or 0 < reported < decisions else {}
    for number, (key, created, state, questions, labels) in enumerate(database.execute(_ROWS), 1):
        fields = {"id": key, "created": time_of(created).isoformat(timespec="seconds"), "state": json.loads(state)}
        fields |= {"questions": shared(questions), "labels": json.loads(labels), **mark}
        yield Record(f"{name}:{number}", fields, size=len(state) + len(questions))


def _counts(database: sqlite3.Connection) -> tuple[int, int, int]:
    """The decisions, those with an outcome, and the outcomes that say that no option fits."""
    (decisions,) = database.execute("SELECT count(*) FROM decisions").fetchone()
    count = "SELECT count(DISTINCT decision), count(*) FILTER (WHERE label = 'null') FROM outcomes"
    reported, nones = database.execute(count).fetchone()
    return decisions, reported, nones


def warn_of_outcomes(path: Path) -> None:
    """For a command that takes the outcomes as labels."""
    with reading_log(path) as database:
        decisions, reported, nones = _counts(database)
    if 0 < reported < decisions:
        found = f"{path.name}: {reported:,} of {decisions:,} decisions have an outcome"
        effect = "they can teach and compare models, but their accuracy is not the traffic's and they certify nothing"
        logger.warning("%s. Unless those are a random sample of all decisions, %s.", found, effect)
    if nones:
        effect = "They are read as unlabelled, so no figure counts them as errors"
        logger.warning("%s: %s outcomes say that no option fits. %s.", path.name, f"{nones:,}", effect)
