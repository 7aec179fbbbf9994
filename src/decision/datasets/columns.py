"""Which column of a table holds what: the user's flags first, and then a guess."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, groupby

from decision.datasets.answer_columns import answer_columns
from decision.datasets.compound_columns import candidate_columns, tag_columns
from decision.datasets.compound_labels import TagLabels
from decision.datasets.images import (
    NO_IMAGES,
    cell_images,
    guess_image_columns,
    holds_audio,
    is_file_column,
    is_recording_column,
)
from decision.datasets.labels import Labels, fold_name
from decision.datasets.names import CODE, find_column
from decision.datasets.options import NO_GROUP, DataOptions
from decision.datasets.rows import Rows, leaves
from decision.datasets.shapes import LABEL_KEYS
from decision.datasets.state_guess import Sample, column_texts, guess_state, has_text
from decision.support.errors import InputError, quote, suggest
from decision.support.shell import shell_word

logger = logging.getLogger(__name__)

_ID_NAME = re.compile(r"(.+ )?(id|uuid|key|ref|number|no\.?|#)")
_LABEL_LIKE = 0.8  # The share of a column's values that are options. The rest may be typos.
_FEW_KINDS = 20
_ROWS_OF_A_KIND = 10


@dataclass(frozen=True)
class Layout:
    state: Mapping[str, str]  # Columns, by the key that the model sees when there are several.
    id: str | None
    group: str | None
    labels: Mapping[str, str]  # Columns, by question name.
    images: tuple[str, ...] = ()
    audio: tuple[str, ...] = ()
    tags: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # By a multi's name: a column for each tag.
    candidates: Mapping[str, str] = field(default_factory=dict)  # Columns, by a rank's name.

    @cached_property
    def label_columns(self) -> list[str]:
        return [*self.labels.values(), *(column for each in self.tags.values() for column in each.values())]

    @cached_property
    def used(self) -> set[str | None]:
        shown = (*self.state.values(), *self.images, *self.audio, *self.candidates.values())
        return {*shown, self.id, self.group, *self.label_columns}

    def __str__(self) -> str:
        roles: dict[str, Iterable[str | None]]
        roles = {"state": self.state.values(), "images": self.images, "audio": self.audio}
        roles |= {"candidates": self.candidates.values(), "id": [self.id], "group": [self.group]}
        roles |= {"labels": self.label_columns}
        shown = {role: " + ".join(quote(name) for name in names if name) for role, names in roles.items()}
        return ", ".join(f"{role} from {names}" for role, names in shown.items() if names)


def check_request_flags(keys: Collection[str], options: DataOptions) -> None:
    """Rows that carry their own questions have no layout, and a flag must not be ignored for that."""
    if set(options.state_columns) - {"state"}:
        raise InputError("--state-column: rows with their own questions are read by their 'state'. Leave it out.")
    if set(options.image_columns) - {"images", NO_IMAGES}:
        raise InputError("--image-column: rows with their own questions are read by their 'images'. Leave it out.")
    if set(options.audio_columns) - {"audio", NO_IMAGES}:
        raise InputError("--audio-column: rows with their own questions are read by their 'audio'. Leave it out.")
    group = None if options.group_column == NO_GROUP else options.group_column
    named = [("--id-column", options.id_column), ("--group-column", group)]
    for flag, name in (*named, *(("--label", column) for column in options.labels.values())):
        if name and name not in keys:
            raise InputError(f"{flag}: the first rows have no key {quote(name)}. {suggest(name, keys)}")


def choose_layout(rows: Rows, sample: Sample, asked: Mapping[str, Labels], options: DataOptions) -> Layout:
    """The ``sample`` is the first of the ``rows``, with any dotted paths that the flags name as keys of their own."""
    columns = list(dict.fromkeys(chain(rows.columns, *sample)))

    def flagged(flag: str, name: str) -> str:
        column = find_column(name, columns) or (name.isdecimal() and find_column(f"column {name}", columns))
        if not column:
            known = (path for row in sample[:20] for path, _ in leaves(row)) if "." in name else ()
            raise InputError(f"{flag}: there is no column {quote(name)}. {suggest(name, [*columns, *known])}")
        return column

    multis = {name: each for name, each in asked.items() if isinstance(each, TagLabels)}
    for name in options.labels:
        if name not in asked and not any(name in each.part_names for each in multis.values()):
            raise InputError(f"--label: {quote(name)} is not a question. {suggest(name, asked)}")
    answers = answer_columns(columns, sample)  # In an output of batch. Only a flag chooses one of these.
    named = {name: column for name in asked if (column := find_column(name, columns)) and column not in answers}
    given = {name: flagged("--label", column) for name, column in options.labels.items()}
    labels = named | {name: column for name, column in given.items() if name in asked}
    state = {name: flagged("--state-column", name) for name in options.state_columns}
    if not labels and len(asked) == 1:
        labels = _only_questions_labels(rows, columns, sample, asked)
    rest = [column for column in columns if column not in (*labels.values(), *answers)]
    tags = {name: tag_columns(rest, sample, each, given, needed=name not in labels) for name, each in multis.items()}
    tags, candidates = {name: each for name, each in tags.items() if each}, candidate_columns(columns, asked)
    hidden = [*labels.values(), *(column for each in tags.values() for column in each.values())]
    for column in state.values():
        if any(_is_inside(each, column, rows) for each in hidden) or _holds_gold(column, sample, asked):
            raise InputError(f"--state-column: {quote(column)} holds labels, which the model must not see.")
    taken = {*named.values(), *hidden, *state.values(), *answers, *candidates.values()}
    free = [column for column in columns if not any(_is_inside(each, column, rows) for each in taken)]

    audio = tuple(flagged("--audio-column", name) for name in options.audio_columns if name != NO_IMAGES)
    sounds = [column for column in free if holds_audio(row.get(column) for row in sample)]
    recordings = [column for column in sounds if is_recording_column(fold_name(column))]
    free = [column for column in free if column not in (*audio, *recordings)]
    if options.image_columns:
        images = tuple(flagged("--image-column", name) for name in options.image_columns if name != NO_IMAGES)
    else:
        keys = {column: fold_name(column) for column in free}
        has_words = bool(state) or has_text([column for column in free if not is_file_column(keys[column])], sample)
        images = guess_image_columns(keys, sample, has_text=has_words)
    free = [column for column in free if column not in images]
    if sounds and not options.audio_columns:
        # Beside a transcript, a recording may only say where that came from.
        if len(recordings) == 1 and not (state or images or has_text(free, sample)):
            audio = (recordings[0],)
        else:
            remedy = "To play it, name it with --audio-column."
            logger.warning("%s seems to hold audio, which the model does not hear. %s", quote(sounds[0]), remedy)
    group = _guess_group(free, sample) if options.group_column is None else None
    if options.group_column and options.group_column != NO_GROUP:
        group = flagged("--group-column", options.group_column)
    key = flagged("--id-column", options.id_column) if options.id_column else _guess_id(rows, free, sample)
    free = [column for column in free if column not in (key, group) and fold_name(column) != "group"]
    state = state or _text_beside((*images, *audio), free, sample, asked)
    layout = Layout(state, key, group, labels, images, audio, tags, candidates)
    _refuse_repeated(layout, rows, options)
    return layout


def point_out_labels(layout: Layout, sample: Sample, asked: Mapping[str, Labels]) -> None:
    """Only a hint, because a column of options may as well hold an earlier model's answers."""
    for name, labels in asked.items():
        if name in layout.labels or name in layout.tags or labels.question.type != "choice":
            continue
        for column in dict.fromkeys(chain(*sample)):
            if column not in layout.used and _holds_options(column, sample, labels):
                flag = f"--label {shell_word(f'{name}={column}')}"
                logger.info("If the column %s holds the labels of %s, pass %s", quote(column), quote(name), flag)


def _only_questions_labels(
    rows: Rows, columns: Sequence[str], sample: Sample, asked: Mapping[str, Labels]
) -> dict[str, str]:
    """The column called label. With no header, the only one that holds options, where another is left for the text."""
    ((name, labels),) = asked.items()
    fits = [column for column in [find_column("label", columns)] if column]
    if not fits and isinstance(labels, TagLabels) and not any(isinstance(row.get("labels"), dict) for row in sample):
        fits = [column for column in [find_column("labels", columns)] if column]
    if rows.headerless and len(rows.columns) > 1:
        fits = [column for column in columns if _holds_options(column, sample, labels)]
        if labels.question.type != "choice" and len(rows.columns) > 2:  # Row numbers could pass for levels.
            fits = []
    return {name: fits[0]} if len(fits) == 1 else {}


def _holds_options(column: str, sample: Sample, labels: Labels) -> bool:
    values = column_texts(column, sample)
    return bool(values) and sum(map(labels.knows, values)) >= _LABEL_LIKE * len(values)


def _is_inside(path: str, column: str, rows: Rows) -> bool:
    return path == column or (path.startswith(f"{column}.") and path not in rows.columns)


def _holds_gold(column: str, sample: Sample, questions: Collection[str]) -> bool:
    """Whether it is an object of labels by question name. An issue's list of "labels" is not."""
    objects = (value for row in sample if isinstance(value := row.get(column), dict))
    return column in LABEL_KEYS and any(name in each for each in objects for name in questions)


def _text_beside(images: Sequence[str], free: Sequence[str], sample: Sample, asked: Collection[str]) -> dict[str, str]:
    """The guess of the state's columns, of which a table of images or clips needs none."""
    pictured = any(cell_images(row.get(column)) for column in images for row in sample)
    if has_text(free, sample) or (free and not pictured) or not images:
        return guess_state(free, sample, asked)
    if unread := [column for column in free if column not in LABEL_KEYS]:
        logger.info(
            "The model sees only the images. To add a column such as %s, pass --state-column.", quote(unread[0])
        )
    return {}


def _guess_id(rows: Rows, columns: Sequence[str], sample: Sample) -> str | None:
    """A column called id, or else a first column with a name such as "Ticket ID" whose values differ."""
    if exact := find_column("id", columns):
        return exact
    if len(rows.columns if rows.headerless else columns) < 2 or not columns:
        return None
    values = column_texts(columns[0], sample)
    unnamed = rows.headerless and columns[0] == rows.columns[0] and all(CODE.fullmatch(value) for value in values)
    is_id = unnamed or _ID_NAME.fullmatch(fold_name(columns[0]))
    return columns[0] if is_id and len(set(values)) == len(values) else None


def _guess_group(columns: Sequence[str], sample: Sample) -> str | None:
    """A column called group, unless it sorts many rows into a few kinds, as a help desk's teams do."""
    if not (column := find_column("group", columns)):
        return None
    values = column_texts(column, sample)
    kinds = set(values)
    if not kinds or len(kinds) > _FEW_KINDS or len(values) < max(_ROWS_OF_A_KIND * len(kinds), 30):
        return column
    # A file that is sorted by large groups also begins with few of them.
    is_mixed = sum(1 for _ in groupby(values)) > 2 * len(kinds)
    signs = is_mixed, column != "group", not any(map(str.isdigit, "".join(kinds)))
    if sum(signs) < 2:
        return column
    flag = f"--group-column {shell_word(column)}"
    logger.info("%s has few values, so it is no grouping. To keep each one's rows together: %s", quote(column), flag)
    return None


def _refuse_repeated(layout: Layout, rows: Rows, options: DataOptions) -> None:
    """Of several columns with one name, only a flag chooses."""
    named = set(map(fold_name, options.named_columns))
    for column in rows.titles:
        if column in layout.used and fold_name(column) not in named:
            twins = " or ".join(quote(each) for each, title in rows.titles.items() if title == rows.titles[column])
            raise InputError(
                f"two columns are called {quote(rows.titles[column])}. "
                f"Rename one, or name {twins} with a flag such as --state-column or --label."
            )
