"""The rows under watch, each with the model's replies: from a file, or as the server logged them."""

import json
import logging
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from decision.analysis.profiles import Replies, Reply, Traffic, replies_of
from decision.core.decider import Decider
from decision.core.profile import Profile
from decision.core.questions import Question
from decision.core.requests import Request
from decision.core.state_recipe import OTHER_STATE
from decision.core.wire_questions import parse_questions
from decision.datasets.answer_columns import answer_text
from decision.datasets.cases import POSITIONAL_ID, BadRow, Case
from decision.datasets.decision_log import reading_log, time_of
from decision.datasets.labels import fold_name
from decision.datasets.reader import CaseReader, Entry
from decision.datasets.rows import cell_text, with_paths
from decision.datasets.sources import Source
from decision.jobs.journal import Journal, open_journal
from decision.jobs.scoring import Scoring
from decision.runs.likeness import likeness
from decision.support.errors import DecisionError, InputError
from decision.support.progress import Report
from decision.support.values import Json

logger = logging.getLogger(__name__)

LOG_WINDOW = 1000  # The latest decisions of a log are tested, so that a long calm past hides nothing.

_MOST_LOGGED = 50_000  # Of a longer log, about this many are taken at random for the report and for samples.
_TIME_WORDS = {"created", "date", "time", "timestamp", "datetime", "received", "opened", "submitted", "sent"}
_LOGGED = """
    SELECT id, created, likeness, max_error, replies, questions.questions, state
    FROM decisions CROSS JOIN questions ON hash = decisions.questions
    WHERE calibration = ? AND likeness IS NOT NULL AND substr(id, -8) <= ? ORDER BY decisions.rowid DESC LIMIT ?
"""
_COUNT = "SELECT count(*) FROM decisions WHERE calibration = ? AND likeness IS NOT NULL"
_LATER = "SELECT count(*) FROM decisions WHERE rowid > (SELECT max(rowid) FROM decisions WHERE calibration = ?)"


@dataclass(frozen=True, slots=True)
class Row:
    identity: tuple[str | int, ...]  # The same whenever this row is read, from any file and at any place in it.
    likeness: str
    group: str | None
    questions: Mapping[str, Question]
    replies: Replies
    max_error: float | None  # Under which the replies were automated.
    state: Json  # None also where a log has left it out.
    cells: Mapping[str, object]  # What a person is shown of it.
    time: datetime | None
    decision: str | None = None  # Its id in the server's log.


def profiles_of(rows: Iterable[Row], reference: Mapping[str, Profile]) -> dict[str, Profile]:
    traffic = Traffic(reference)
    for row in rows:
        traffic.add(row.likeness, row.group, row.replies)
    return traffic.profiles()


def latest_rows(path: Path, calibration: str, state_column: str = "state") -> list[Row]:
    """The last decisions that were made under the calibration with this stamp, oldest first. They need no model."""
    return _logged(path, calibration, state_column, 1.0, LOG_WINDOW)


def logged_rows(path: Path, calibration: str, state_column: str) -> tuple[list[Row], int]:
    """All such decisions, or a random part of very many, and how many there are."""
    with reading_log(path) as database:
        (count,) = database.execute(_COUNT, (calibration,)).fetchone()
        (later,) = database.execute(_LATER, (calibration,)).fetchone()
    if later:
        logger.warning("%s: its latest %s decisions are left out, as another calibration's.", path.name, f"{later:,}")
    return _logged(path, calibration, state_column, _MOST_LOGGED / max(count, _MOST_LOGGED), -1), count


def _logged(path: Path, calibration: str, state_column: str, share: float, most: int) -> list[Row]:
    chosen = calibration, f"{int(share * 0xFFFFFFFF):08x}", most  # An id ends in random digits.
    asked = cache(lambda wire: parse_questions(json.loads(wire)))
    rows = []
    with reading_log(path) as database:
        for key, created, alike, level, stored, wire, text in database.execute(_LOGGED, chosen):
            replies = {question: Reply(*reply) for question, reply in json.loads(stored).items()}
            state, time = json.loads(text or "null"), time_of(created)
            cells: dict[str, object] = {"id": key, "created": time.isoformat(timespec="seconds")}
            if text:
                cells |= _state_cells(state, state_column, cells)
            rows.append(Row((key,), alike, None, asked(wire), replies, level, state, cells, time, key))
    return rows[::-1]


def _state_cells(state: Json, column: str, taken: Mapping[str, object]) -> Mapping[str, object]:
    return state if isinstance(state, Mapping) and taken.keys().isdisjoint(state) else {column: state}


def answered_rows(source: Source, decider: Decider, report: Report) -> list[Row]:
    """As this model answers them. Earlier answers in the file may be another's, and are only compared."""
    from_log = source.is_log
    entries: Iterable[tuple[Entry, CaseReader]] = (
        (entry, reader) for reader in source.readers(labelled=False) for entry in reader
    )
    if from_log:
        entries = deque(entries, LOG_WINDOW)
    rows, faults, seen = [], [], Counter[str]()
    doubts: Counter[str] = Counter()
    with ExitStack() as stack:
        scoring = Scoring(decider, _saved_scores(source, decider, stack), at_hand=True)
        for window in scoring.windows(entries, lambda item: _request(item[0].case), lambda item: item[0].record.size):
            for (entry, reader), scored in window:
                case = entry.case
                if isinstance(scored, DecisionError):
                    faults.append(scored.at(case.place) if isinstance(case, Case) else scored)
                elif isinstance(case, Case) and not case.request.blank:
                    response = decider.respond(case.request, scored)
                    row = _row(entry, reader, decider, replies_of(case.request.questions, response), seen)
                    rows.append(replace(row, decision=case.id, identity=(case.id,)) if from_log else row)
                    doubts.update(_doubts(entry, row, decider))
                    doubts.update(each.message for each in response.warnings if each.code == OTHER_STATE)
            report(len(rows) + len(faults), None)
    if len(faults) > len(rows):
        raise type(faults[0])(f"{len(faults):,} of {len(rows) + len(faults):,} rows failed. The first: {faults[0]}")
    if faults:
        logger.warning("%s rows failed, and are left out. The first: %s", f"{len(faults):,}", faults[0])
    for doubt, count in doubts.most_common(3):
        if count > len(rows) / 10:
            logger.warning("in %s of %s rows, %s", f"{count:,}", f"{len(rows):,}", doubt)
    return rows


def _request(case: Case | BadRow) -> Request | DecisionError:
    return case.error if isinstance(case, BadRow) else case.request


def _saved_scores(source: Source, decider: Decider, stack: ExitStack) -> Journal | None:
    """Those that ``batch`` left beside its output, if they are this model's and can be opened."""
    if len(source.files) == 1 and (path := Path(f"{source.files[0]}.progress")).is_file():
        with suppress(InputError):
            journal = stack.enter_context(open_journal(path))
            if journal.fact("provenance") and journal.is_bound_to(decider.scorer.provenance):
                return journal
    return None


def _row(entry: Entry, reader: CaseReader, decider: Decider, replies: Replies, seen: Counter[str]) -> Row:
    """``seen`` counts the copies of each state, which tells rows without an id apart."""
    case, layout = entry.case, reader.layout
    assert isinstance(case, Case)
    request = decider.as_read(case.request)
    alike = likeness(request)
    seen[alike] += (is_unnamed := bool(POSITIONAL_ID.fullmatch(case.id)))
    shown = ["id", "state", "image", "images", "audio"]  # Any other column could give the model's answer away.
    if layout:
        shown = [*filter(None, [layout.id]), *layout.state.values(), *layout.images, *layout.audio]
    fields = with_paths(entry.record.fields, shown)
    cells = {column: fields[column] for column in shown if column in fields}
    identity = alike, seen[alike] if is_unnamed else case.id
    time = next(filter(None, (_time(cell) for column, cell in fields.items() if _is_time_column(column))), None)
    return Row(identity, alike, case.group, request.questions, replies, decider.max_error, request.state, cells, time)


@cache
def _is_time_column(column: str) -> bool:
    return not _TIME_WORDS.isdisjoint(fold_name(column).split())


def _time(cell: object) -> datetime | None:
    try:
        time = datetime.fromisoformat(cell_text(cell).strip())
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _doubts(entry: Entry, row: Row, decider: Decider) -> Iterator[str]:
    """Why this row may say little about the traffic that the user has in mind."""
    if row.likeness in decider.scorer.info.trained_on:
        yield "the model was trained on the state, so it looks better than it will on new traffic."
    for reply in row.replies.values():
        if (question := row.questions.get(reply.name)) is None or question.whole:
            continue
        earlier = cell_text(entry.record.fields.get(f"{reply.name}_answer")).lstrip("'")
        if earlier and earlier != answer_text(question, question.option_ids.index(reply.option)):
            yield "the file has another answer than this model gives. It is this model that is judged."
            return


def in_time_order(rows: Sequence[Row]) -> list[Row]:
    """By their times if all have one, and otherwise as they came, without any."""
    if all(row.time for row in rows):
        return sorted(rows, key=lambda row: row.time or 0)
    return [replace(row, time=None) for row in rows]
