"""A job's progress: raw scores by request content, in an SQLite file that survives ``kill -9``."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from time import monotonic
from typing import TypeVar

from decision.core.answers import Notice
from decision.core.decider import Decider
from decision.core.errors import DecisionError, InputError, located
from decision.core.limits import MAX_RECORD_BYTES
from decision.core.provenance import Provenance
from decision.core.requests import Request
from decision.core.scores import Scores
from decision.core.seams import Scored
from decision.core.storage import FORMAT, check_format, require_room, taken, validate
from decision.core.values import parse_json

Item = TypeVar("Item")

_APPLICATION_ID = int.from_bytes(b"dcsn")
_SCHEMA = f"""
    BEGIN;
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT};
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE scores (request TEXT NOT NULL UNIQUE, result TEXT NOT NULL);
    CREATE TABLE marks (mark INTEGER PRIMARY KEY);
    COMMIT;
"""
_WINDOW_SECONDS = 4.0  # About the most work that a kill can lose.
_LARGEST_WINDOW = 1024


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
            self._database.executemany("INSERT OR IGNORE INTO marks VALUES (?)", ((each,) for each in marks))

    def is_marked(self, mark: int) -> bool:
        return self._database.execute("SELECT 1 FROM marks WHERE mark = ?", (mark,)).fetchone() is not None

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
    return json.dumps({key: value for key, value in stored.items() if value != []}, separators=(",", ":"))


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
            raise taken(path) from None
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


class Scoring:
    """Scores a stream in windows: each is as large as the model gets through in a few seconds, and is then saved."""

    def __init__(self, decider: Decider, journal: Journal | None) -> None:
        self.reused = 0  # Requests whose scores the journal already had.
        self._decider = decider
        self._journal = journal
        self._window = max(2, decider.scorer.width)

    def windows(
        self,
        items: Iterable[Item],
        request_of: Callable[[Item], Request | DecisionError],
        size_of: Callable[[Item], int] = lambda _: 0,
    ) -> Iterator[list[tuple[Item, Scored | DecisionError]]]:
        """Every item with its result, in order. An error is never saved, so the next run tries its request again."""
        held: list[tuple[Item, str | Scored | DecisionError]] = []  # A key stands for a result still to come.
        wanted: dict[str, Request] = {}
        size = 0
        for item in items:
            held.append((item, self._look_up(request_of(item), wanted)))
            size += size_of(item)
            if len(wanted) >= self._window or len(held) >= _LARGEST_WINDOW or size > MAX_RECORD_BYTES:
                yield self._settle(held, wanted)
                held, wanted, size = [], {}, 0
        if held:
            yield self._settle(held, wanted)

    def _look_up(self, request: Request | DecisionError, wanted: dict[str, Request]) -> str | Scored | DecisionError:
        if isinstance(request, DecisionError):
            return request
        key = request.content_hash()
        if self._journal and (known := self._journal.find(key)):
            self.reused += 1
            return known
        wanted[key] = request
        return key

    def _settle(
        self, held: Sequence[tuple[Item, str | Scored | DecisionError]], wanted: dict[str, Request]
    ) -> list[tuple[Item, Scored | DecisionError]]:
        results: dict[str, Scored | DecisionError] = {}
        if wanted:
            start = monotonic()
            results = dict(zip(wanted, self._decider.score(list(wanted.values())), strict=True))
            affordable = len(wanted) * _WINDOW_SECONDS / max(monotonic() - start, 1e-6)
            # However slow a request is, a narrower window would leave workers idle, and so never widen again.
            self._window = max(self._decider.scorer.width, min(int(affordable), 4 * self._window, _LARGEST_WINDOW))
            if self._journal:
                self._journal.keep((key, each) for key, each in results.items() if isinstance(each, Scored))
        return [(item, results[each] if isinstance(each, str) else each) for item, each in held]
