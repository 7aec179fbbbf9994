"""Which column of a table holds what: the user's flags first, and then a guess."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from decision.datasets.images import NO_IMAGES, cell_images, guess_image_columns, is_file_column
from decision.datasets.labels import Labels, fold_name
from decision.datasets.options import DataOptions
from decision.datasets.rows import cell_text
from decision.datasets.shapes import LABEL_KEYS
from decision.support.errors import InputError, quote, suggest
from decision.support.shell import shell_word

logger = logging.getLogger(__name__)

# Names for what someone wrote. Names for what was made of it (notes, summary, answer) could give a label away.
_HEADINGS = ("subject", "title")
_BODIES = ("text", "message", "body", "content", "description", "ticket", "transcript", "utterance", "sentence")
_FALLBACKS = ("input", "prompt", "query", "question", "comment", "review", "feedback")  # Beside a body, maybe notes.
_TEXT_NAMES = ("state", *_HEADINGS, *_BODIES, *_FALLBACKS)
_ID_NAME = re.compile(r"(.+ )?(id|uuid|key|ref|number|no\.?|#)")
_PROSE_WORDS = 3
_LABEL_LIKE = 0.8  # The share of a column's values that are options. The rest may be typos.

Sample = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Layout:
    state: Mapping[str, str]  # Columns, by the key that the model sees when there are several.
    id: str | None
    group: str | None
    labels: Mapping[str, str]  # Columns, by question name.
    images: tuple[str, ...] = ()

    @property
    def used(self) -> set[str | None]:
        return {*self.state.values(), *self.images, self.id, self.group, *self.labels.values()}

    def __str__(self) -> str:
        roles: dict[str, Iterable[str | None]]
        roles = {"state": self.state.values(), "images": self.images, "id": [self.id], "group": [self.group]}
        roles["labels"] = self.labels.values()
        shown = {role: " + ".join(quote(name) for name in names if name) for role, names in roles.items()}
        return ", ".join(f"{role} from {names}" for role, names in shown.items() if names)


def header_names(questions: Iterable[str], options: DataOptions) -> set[str]:
    """The keys of the names that a header is likely to have, which tell it from a title above it."""
    flagged = [*options.state_columns, *options.image_columns, options.id_column, options.group_column]
    flagged += options.labels.values()
    return {"id", "image", *_TEXT_NAMES, *(fold_name(name) for name in (*questions, *flagged) if name)}


def find_column(name: str, columns: Collection[str]) -> str | None:
    if name in columns:
        return name
    fits = [column for column in columns if fold_name(column) == fold_name(name)]
    if len(fits) > 1:
        raise InputError(f"the columns {quote(fits[0])} and {quote(fits[1])} both fit {quote(name)}. Rename one.")
    return fits[0] if fits else None


def check_request_flags(keys: Collection[str], options: DataOptions) -> None:
    """Rows that carry their own questions have no layout, and a flag must not be ignored for that."""
    if set(options.state_columns) - {"state"}:
        raise InputError("--state-column: rows with their own questions are read by their 'state'. Leave it out.")
    if set(options.image_columns) - {"images", NO_IMAGES}:
        raise InputError("--image-column: rows with their own questions are read by their 'images'. Leave it out.")
    named = [("--id-column", options.id_column), ("--group-column", options.group_column)]
    for flag, name in (*named, *(("--label", column) for column in options.labels.values())):
        if name and name not in keys:
            raise InputError(f"{flag}: the first rows have no key {quote(name)}. {suggest(name, keys)}")


def choose_layout(columns: Sequence[str], sample: Sample, questions: Collection[str], options: DataOptions) -> Layout:
    def flagged(flag: str, name: str) -> str:
        if (column := find_column(name, columns)) is None:
            raise InputError(f"{flag}: there is no column {quote(name)}. {suggest(name, columns)}")
        return column

    for name in options.labels:
        if name not in questions:
            raise InputError(f"--label: {quote(name)} is not a question. {suggest(name, questions)}")
    named = {name: column for name in questions if (column := find_column(name, columns))}
    labels = named | {name: flagged("--label", column) for name, column in options.labels.items()}
    if not labels and len(questions) == 1 and (column := find_column("label", columns)):
        labels = dict.fromkeys(questions, column)
    hidden = {*named.values(), *labels.values()}

    state = {name: flagged("--state-column", name) for name in options.state_columns}
    for column in state.values():
        if column in labels.values() or _holds_gold(column, sample, questions):
            raise InputError(f"--state-column: {quote(column)} holds labels, which the model must not see.")
    free = [column for column in columns if column not in hidden and column not in state.values()]
    if options.image_columns:
        images = tuple(flagged("--image-column", name) for name in options.image_columns if name != NO_IMAGES)
    else:
        keys = {column: fold_name(column) for column in free}
        has_text = bool(state) or _has_text([column for column in free if not is_file_column(keys[column])], sample)
        images = guess_image_columns(keys, sample, has_text=has_text)
    free = [column for column in free if column not in images]
    group = flagged("--group-column", options.group_column) if options.group_column else find_column("group", free)
    key = flagged("--id-column", options.id_column) if options.id_column else _guess_id(free, sample)
    free = [column for column in free if column not in (key, group)]
    pictured = any(cell_images(row.get(column)) for column in images for row in sample)
    if not state and (_has_text(free, sample) or (free and not pictured) or not images):
        state = _guess_state(free, sample)
    elif not state and (unread := [column for column in free if column not in LABEL_KEYS]):
        logger.info(
            "The model sees only the images. To add a column such as %s, pass --state-column.", quote(unread[0])
        )
    return Layout(state, key, group, labels, images)


def point_out_labels(layout: Layout, columns: Sequence[str], sample: Sample, asked: Mapping[str, Labels]) -> None:
    """Only a hint, because a column of options may as well hold an earlier model's answers."""
    for name, labels in asked.items():
        if name in layout.labels or labels.question.type != "choice":
            continue
        for column in (column for column in columns if column not in layout.used):
            values = _texts(column, sample)
            if values and sum(map(labels.knows, values)) >= _LABEL_LIKE * len(values):
                flag = f"--label {shell_word(f'{name}={column}')}"
                logger.info("If the column %s holds the labels of %s, pass %s", quote(column), quote(name), flag)


def _has_text(columns: Sequence[str], sample: Sample) -> bool:
    """Beside images, a table needs no text, and a short leftover column could give the label away."""
    columns = [column for column in columns if column not in LABEL_KEYS]
    named = any(find_column(name, columns) for name in _TEXT_NAMES)
    return named or any(_mean_words(column, sample) >= _PROSE_WORDS for column in columns)


def _holds_gold(column: str, sample: Sample, questions: Collection[str]) -> bool:
    """Whether it is an object of labels by question name. An issue's list of "labels" is not."""
    objects = (value for row in sample if isinstance(value := row.get(column), dict))
    return column in LABEL_KEYS and any(name in each for each in objects for name in questions)


def _guess_id(columns: Sequence[str], sample: Sample) -> str | None:
    """A column called id, or else a first column with a name such as "Ticket ID" whose values differ."""
    if exact := find_column("id", columns):
        return exact
    if len(columns) > 1 and _ID_NAME.fullmatch(fold_name(columns[0])):
        values = _texts(columns[0], sample)
        return columns[0] if len(set(values)) == len(values) else None
    return None


def _guess_state(columns: Sequence[str], sample: Sample) -> dict[str, str]:
    """Only columns that are plainly the text: any other might give the label away."""
    columns = [column for column in columns if column not in LABEL_KEYS]
    words = {column: _mean_words(column, sample) for column in columns}
    prose = [column for column in columns if words[column] >= _PROSE_WORDS]
    named = {name: column for name in _TEXT_NAMES if (column := find_column(name, columns))}
    state = named.get("state")
    if state and (state in prose or any(isinstance(row.get(state), dict | list) for row in sample)):
        return {"state": state}
    # Beside the text, "state" is a place or a status, and "ticket" is a number.
    heading = {name: named[name] for name in _HEADINGS if name in named}
    for names in (_BODIES, _FALLBACKS):
        # A column that is blank in the first rows stays in, so that sorting the sheet does not change the guess.
        body = {name: named[name] for name in names if name in named and words[named[name]] != 1}
        if any(words[column] for column in body.values()) or (body and heading and set(prose) <= {*heading.values()}):
            return heading | body
    for fits in (list(dict.fromkeys([*heading.values(), *prose])), list(named.values()), columns):
        # A "name" as long as a sentence means that the table has no header.
        if len(fits) == 1 and len(fits[0].split()) <= _PROSE_WORDS:
            return {"state": fits[0]}
        if fits:
            break
    if not columns:
        raise InputError("no column is left for the state. Add one with the text that the model should read.")
    shown = ", ".join(quote(column, 30) for column in columns[:8]) + (", …" if len(columns) > 8 else "")
    raise InputError(
        f"cannot tell which column the model should read, among {shown}. "
        "Name it with --state-column, or add a header row if there is none."
    )


def _texts(column: str, sample: Sample) -> list[str]:
    return [text for row in sample if (text := cell_text(row.get(column))[:400].strip())]


def _mean_words(column: str, sample: Sample) -> float:
    # Chinese and Japanese put no spaces between words, and use about two characters for each.
    counts = [len(text.split()) + sum(c >= "\u3040" for c in text) / 2 for text in _texts(column, sample)]
    return sum(counts) / len(counts) if counts else 0.0
