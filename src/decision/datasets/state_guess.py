"""Which columns the model reads when no flag says: only those that are plainly the text."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from decision.datasets.labels import fold_name
from decision.datasets.names import (
    BODIES,
    FALLBACKS,
    HEADINGS,
    PROSE_WORDS,
    TEXT_NAMES,
    count_words,
    find_column,
    is_prose,
)
from decision.datasets.rows import cell_text, leaves
from decision.datasets.shapes import LABEL_KEYS
from decision.support.errors import InputError, quote

_SUMMARIES = ("summary", "short description")  # An issue tracker's heading. After the text, it was made of the text.
_STATUS_VALUES = 12
_STATUS_WORDS = 5
_MANY_BLANK = 0.2  # Of the rows.

Sample = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class _Content:
    """What a column holds in the first rows."""

    words: float  # In a cell that is not blank, on average.
    values: int  # Different ones.
    filled: int

    @classmethod
    def of(cls, column: str, sample: Sample) -> "_Content":
        texts = column_texts(column, sample)
        return cls(sum(map(count_words, texts)) / max(len(texts), 1), len(set(texts)), len(texts))

    @property
    def is_prose(self) -> bool:
        return self.words >= PROSE_WORDS

    @property
    def is_status(self) -> bool:
        """A few short values that repeat, such as "Waiting on customer"."""
        return 0 < self.values <= min(_STATUS_VALUES, self.filled * 2 / 3) and self.words <= _STATUS_WORDS


def column_texts(column: str, sample: Sample) -> list[str]:
    """The beginning of each cell that is not blank."""
    return [text for row in sample if (text := cell_text(row.get(column))[:400].strip())]


def has_text(columns: Sequence[str], sample: Sample) -> bool:
    """Beside images, a table needs no text, and a short leftover column could give the label away."""
    columns = [column for column in columns if column not in LABEL_KEYS]
    named = any(find_column(name, columns) for name in TEXT_NAMES)
    return named or any(_Content.of(column, sample).is_prose for column in columns)


def guess_state(columns: Sequence[str], sample: Sample, questions: Collection[str]) -> dict[str, str]:
    """Columns by the key that the model sees. Any that is not plainly the text might give the label away."""
    contents = {column: _Content.of(column, sample) for column in columns if column not in LABEL_KEYS}
    if not contents:
        raise InputError("no column is left for the state. Add one with the text that the model should read.")
    if not (state := _by_name(contents, sample) or _only_candidate(contents)):
        raise _undecided(_candidates(contents, sample), "")
    texts = {column for column, each in contents.items() if each.is_prose and not each.is_status}
    unread = [column for column in contents if column in texts and column not in state.values()]
    bodies = {column for key, column in state.items() if key not in (*HEADINGS, *_SUMMARIES)}
    for column in state.values():
        if column != "state" and (inside := _label_inside(column, sample, questions)):
            raise _undecided(_candidates(contents, sample), f" {quote(inside)} may hold labels.")
        if column in bodies and contents[column].is_status and (unread or texts & bodies):
            raise _undecided([*state.values(), *unread], f" {quote(column)} holds only a few short values.")
    blank = [row for row in sample if not any(cell_text(row.get(column)).strip() for column in state.values())]
    for column in unread:
        if len(column_texts(column, blank)) > _MANY_BLANK * len(sample):
            raise _undecided([*state.values(), *unread], f" Many rows have text only in {quote(column)}.")
    return state


def _by_name(contents: Mapping[str, _Content], sample: Sample) -> dict[str, str]:
    named = {name: column for name in (*TEXT_NAMES, *_SUMMARIES) if (column := find_column(name, contents))}
    prose = {column for column, each in contents.items() if each.is_prose}
    # Beside the text, "state" is a place or a status, and "ticket" is a number.
    if state := named.get("state"):
        is_status = contents[state].is_status and any(named.get(name) in prose for name in BODIES)
        if (state in prose and not is_status) or any(isinstance(row.get(state), dict | list) for row in sample):
            return {"state": state}
    heading = {name: named[name] for name in HEADINGS if name in named}
    if not heading and "description" in named:
        before = list(contents)[: list(contents).index(named["description"])]
        heading = {name: named[name] for name in _SUMMARIES if named.get(name) in before}
    for names in (BODIES, FALLBACKS):
        # A column that is blank in the first rows stays in, so that sorting the sheet does not change the guess.
        body = {name: named[name] for name in names if name in named and contents[named[name]].words != 1}
        is_filled = any(contents[column].filled for column in body.values())
        if is_filled or (body and heading and prose <= {*heading.values()}):
            return heading | body
    return {}


def _only_candidate(contents: Mapping[str, _Content]) -> dict[str, str]:
    named = {name: column for name in TEXT_NAMES if (column := find_column(name, contents))}
    headings = [named[name] for name in HEADINGS if name in named]
    prose = [column for column, each in contents.items() if each.is_prose]
    if fits := list(dict.fromkeys([*headings, *prose])):
        only = fits[0] if len(fits) == 1 else None
    else:
        fits = list(named.values() or contents)
        varied = any(not each.is_status and each.words > 1 for each in contents.values())
        only = fits[0] if len(fits) == 1 and not (contents[fits[0]].is_status and varied) else None
    # A "name" as long as a sentence means that the table has no header.
    return {"state": only} if only and len(only.split()) <= PROSE_WORDS and only[-1] not in ".!" else {}


def _label_inside(column: str, sample: Sample, questions: Collection[str]) -> str | None:
    """The path of a nested key that is called like a question."""
    names = {"label", *map(fold_name, questions)}
    paths = (path for row in sample[:20] for path, _ in leaves(row.get(column)) if path)
    return next((f"{column}.{path}" for path in paths if names & set(map(fold_name, path.split(".")))), None)


def _candidates(contents: Mapping[str, _Content], sample: Sample) -> list[str]:
    """The columns, prose first, with the paths of the texts inside those that are nested."""
    found: dict[str, None] = {}
    for column in sorted(contents, key=lambda column: not contents[column].is_prose):
        nested = [cell for row in sample[:20] if isinstance(cell := row.get(column), dict | list)]
        inside = list(leaves(nested, column))
        texts = [path for path, value in inside if isinstance(value, str) and is_prose(value)]
        found |= dict.fromkeys(texts if nested else [column])
    return list(found or contents)


def _undecided(candidates: Sequence[str], cause: str) -> InputError:
    shown = ", ".join(quote(column, 30) for column in candidates[:8]) + (", …" if len(candidates) > 8 else "")
    return InputError(
        f"cannot tell which column the model should read, among {shown}.{cause} "
        "Name it with --state-column, and pass --header-row none if the first row is data."
    )
