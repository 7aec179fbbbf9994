"""A job's progress: raw scores by request content, in an SQLite file that survives ``kill -9``."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import orjson

from decision.core.answers import Notice
from decision.core.provenance import Provenance
from decision.core.scores import Scores
from decision.core.seams import Scored
from decision.support.errors import InputError, located
from decision.support.storage import FORMAT, already_claimed, check_format, require_room, validate
from decision.support.values import parse_json

_APPLICATION_ID = int.from_bytes(b"dcsn")
_SCHEMA = f"""
    BEGIN;
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT};
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE scores (request TEXT NOT NULL UNIQUE, result TEXT NOT NULL);
    CREATE TABLE marks (mark INTEGER NOT NULL);
    COMMIT;
"""
_INDEX_MARKS = """
    CREATE TEMP TABLE IF NOT EXISTS known (mark INTEGER PRIMARY KEY);
    INSERT OR IGNORE INTO known SELECT mark FROM marks ORDER BY mark;
"""


class Journal:
    """Holds no state's text. Get one from ``open_journal``, and ``bind`` it to the model before scoring."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def bind(self, provenance: Provenance, subject: str, remedy: str) -> None:
        """Refuse, naming the field, to add this model's scores to another's."""
        stored = self.fact("provenance")
        if stored and self._database.execute("SELECT 1 FROM scores LIMIT 1").fetchone():
            validate(Provenance, parse_json(stored)).require_same(provenance, subject, remedy)
        else:
            self.record(provenance=provenance.model_dump_json())

    def is_bound_to(self, provenance: Provenance) -> bool:
        stored = self.fact("provenance")
        differences = validate(Provenance, parse_json(stored)).differences(provenance) if stored else []
        return not any(difference.binding for difference in differences)

    def forget_scores(self) -> None:
        with self._database:
            self._database.execute("DELETE FROM scores")

    def find(self, key: str) -> Scored | None:
        row = self._database.execute("SELECT result FROM scores WHERE request = ?", (key,)).fetchone()
        return _restored(row[0]) if row else None

    def keep(self, results: Iterable[tuple[str, Scored]]) -> None:
        with self._database:
            rows = ((key, _stored(scored)) for key, scored in results)
            self._database.executemany("INSERT OR REPLACE INTO scores VALUES (?, ?)", rows)

    def fact(self, name: str) -> str | None:
        row = self._database.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def record(self, **facts: str) -> None:
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", facts.items())

    def mark(self, marks: Iterable[int]) -> None:
        """Remember 64-bit hashes, such as those of the lines that a job wrote."""
        with self._database:
            self._database.executemany("INSERT INTO marks VALUES (?)", ((each,) for each in marks))

    def are_marked(self, marks: Iterable[int]) -> bool:
        """Indexed only here, since an index of hashes would cost every row of a long job a page's write."""
        self._database.executescript(_INDEX_MARKS)
        return all(self._database.execute("SELECT 1 FROM known WHERE mark = ?", (each,)).fetchone() for each in marks)

    def forget_marks(self) -> None:
        with self._database:
            self._database.execute("DELETE FROM marks")


def _stored(scored: Scored) -> str:
    stored = {
        "scores": {name: each.to_json() for name, each in scored.scores.items()},
        "tokens": scored.input_tokens,
        "warnings": [(each.code, each.message) for each in scored.warnings],
        "unfamiliar": sorted(scored.unfamiliar),
        "escalated": sorted(scored.escalated),
    }
    stored = {key: value for key, value in stored.items() if value != []}
    # orjson is ten times as fast with floats. It refuses half a character, as a warning may quote, and nulls infinity.
    with suppress(orjson.JSONEncodeError):
        if "null" not in (quick := orjson.dumps(stored, option=orjson.OPT_SERIALIZE_NUMPY).decode()):
            return quick
    return json.dumps(stored, separators=(",", ":"))


def _restored(text: str) -> Scored:
    stored = json.loads(text)
    return Scored(
        {name: Scores.from_json(each) for name, each in stored["scores"].items()},
        stored["tokens"],
        tuple(Notice(*each) for each in stored.get("warnings", ())),
        frozenset(stored.get("unfamiliar", ())),
        frozenset(stored.get("escalated", ())),
    )


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """Open or create a journal, for this process alone. One that ends up holding nothing is removed."""
    require_room(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=0.5)) as database:
            _prepare(database, path)
            journal = Journal(database)
            try:
                yield journal
            finally:
                if journal.fact("provenance") is None:
                    database.close()
                    path.unlink()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise already_claimed(path) from None
        remedy = "What it holds is kept. Check the disk for room, then run the same command again."
        raise InputError(f"{path}: progress cannot be saved: {error}. {remedy}") from None
    except sqlite3.DatabaseError:
        raise InputError(f"{path}: damaged, or not a progress file. Move it away to start again.") from None


def _prepare(database: sqlite3.Connection, path: Path) -> None:
    # The lock is then held until the connection closes or the process dies, and leaves no lock file behind.
    database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
    if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
        database.executescript(_SCHEMA)
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise sqlite3.DatabaseError
    with located(str(path)):
        check_format(database.execute("PRAGMA user_version").fetchone()[0])
