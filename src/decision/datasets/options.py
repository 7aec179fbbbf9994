"""How to read a data file. Imported for ``--help``, so nothing here may be slow to import."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from decision.support.errors import InputError, quote
from decision.support.paths import expanded
from decision.support.values import listed

if TYPE_CHECKING:
    from decision.core.questions import Question
    from decision.datasets.recipe import StoredRecipe

ONLY_QUESTION = ""  # In ``labels``, stands for the name of a questions file's only question.
NO_GROUP = "none"  # As ``group_column``.
NO_HEADER = "none"  # As ``header_row``.
_NO_FLAGS = ("recipe", "stored_questions", "given_questions")
_REPEATABLE = ("state_column", "image_column", "audio_column", "label")


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    questions: str | None = None  # A JSON or YAML file, for the rows that carry no questions of their own.
    state_columns: tuple[str, ...] = ()  # Several make an object. This and the next five override the guess.
    image_columns: tuple[str, ...] = ()
    audio_columns: tuple[str, ...] = ()
    id_column: str | None = None
    group_column: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # Columns, by question name.
    sheet: str | None = None  # In a workbook; or the key that holds the rows, in a JSON object.
    header_row: int | str | None = None  # A line number from 1, or NO_HEADER.
    encoding: str | None = None
    first_level: int | None = None  # 0 or 1: the number that a table's labels give to a score's lowest level.
    data_dir: Path | None = None  # A local copy of a suite or a hub data set.
    recipe: "StoredRecipe | None" = None  # No flag: it comes with the model.
    stored_questions: "Mapping[str, Question] | None" = None  # Nor has this: the default for ``questions``.
    given_questions: object = None  # From Python, in place of a file: the questions, or names of the stored ones.

    def __post_init__(self) -> None:
        if self.header_row is not None:
            object.__setattr__(self, "header_row", _header_row(self.header_row))
        if self.first_level not in (None, 0, 1):
            raise InputError(f"--first-level takes 0 or 1, not {quote(self.first_level)}.")

    @property
    def named_columns(self) -> list[str]:
        """Every column or dotted path that a flag or the state recipe names."""
        optional = (name for name in (*self.image_columns, *self.audio_columns, self.group_column) if name != "none")
        stored = self.recipe.columns if self.recipe else ()
        return [
            name for name in (*self.state_columns, *stored, *optional, self.id_column, *self.labels.values()) if name
        ]

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> Self:
        """From the keywords that are named like the flags, which are removed. A repeatable one is a list or a name."""
        if isinstance(keywords.get("label"), Mapping):
            keywords["labels"] = {question: str(column) for question, column in keywords.pop("label").items()}
        states, images, audio, pairs = (tuple(map(str, listed(keywords.pop(name, None)))) for name in _REPEATABLE)
        given = {each.name: keywords.pop(each.name) for each in fields(cls) if each.name in keywords}
        given |= {name: str(given[name]) for name in ("id_column", "group_column") if given.get(name) is not None}
        if given.get("data_dir"):
            given["data_dir"] = Path(expanded(given["data_dir"]))
        if isinstance(given.get("questions"), str | os.PathLike):
            given["questions"] = expanded(given["questions"])
        else:
            given["given_questions"] = given.pop("questions", None)
        columns = {"state_columns": states, "image_columns": images, "audio_columns": audio}
        return cls(**{**columns, "labels": _labels(pairs), **given})

    def keywords(self) -> dict[str, Any]:
        """What ``take`` makes these options from."""
        pairs = ["=".join(filter(None, pair)) for pair in self.labels.items()]
        flags = {"state_columns": ("state_column", list(self.state_columns)), "labels": ("label", pairs)}
        flags["image_columns"] = "image_column", list(self.image_columns)
        flags["audio_columns"] = "audio_column", list(self.audio_columns)
        return dict(flags.get(name, (name, value)) for name, value in vars(self).items() if name not in _NO_FLAGS)


def _labels(pairs: Sequence[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs:
        question, _, column = (part.strip() for part in pair.partition("="))
        if "=" not in pair:
            question, column = ONLY_QUESTION, question
        if not column or ("=" in pair and not question):
            raise InputError(f"--label takes [QUESTION=]COLUMN, such as team=Department, not {quote(pair)}.")
        if labels.setdefault(question, column) != column:
            raise InputError(
                f"--label names two columns for {quote(question) if question else 'one question'}. Keep one."
            )
    return labels


def _header_row(given: int | str) -> int | str:
    word = str(given).strip().lower()
    if word == NO_HEADER:
        return NO_HEADER
    if word.isdecimal() and len(word) < 10 and int(word):
        return int(word)
    raise InputError(f"--header-row takes the header's line number, from 1, or none, not {quote(given)}.")


@dataclass(frozen=True, kw_only=True)
class Origin:
    """A file as it was named, with the options that decide what a model sees of it. Runs store this."""

    path: str | None = None  # None for a pipe, a suite, a hub data set, or an absolute path elsewhere.
    questions: str | None = None
    state_columns: tuple[str, ...] = ()
    image_columns: tuple[str, ...] = ()
    audio_columns: tuple[str, ...] = ()
    sheet: str | None = None
    header_row: int | str | None = None
    encoding: str | None = None
    first_level: int | None = None

    @classmethod
    def of(cls, source: str | None, options: DataOptions) -> Self:
        return cls(
            path=_file(source),
            questions=_file(options.questions),
            state_columns=options.state_columns,
            image_columns=options.image_columns,
            audio_columns=options.audio_columns,
            sheet=options.sheet,
            header_row=options.header_row,
            encoding=options.encoding,
            first_level=options.first_level,
        )


def _file(name: str | None) -> str | None:
    """Never absolute, since a run may be shared. A name that is not valid text could not be stored."""
    if not (name and name.isprintable() and (path := Path(name)).is_file()):
        return None
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return None if path.anchor else path.as_posix()
