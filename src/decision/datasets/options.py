"""How to read a data file. Imported for ``--help``, so nothing here may be slow to import."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

ONLY_QUESTION = ""  # In ``labels``, stands for the name of a questions file's only question.


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    questions: str | None = None  # A JSON or YAML file, for the rows that carry no questions of their own.
    state_columns: tuple[str, ...] = ()  # Several make an object. This and the next four override the guess.
    image_columns: tuple[str, ...] = ()
    id_column: str | None = None
    group_column: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # Columns, by question name.
    sheet: str | None = None
    data_dir: Path | None = None  # A local copy of a suite or a hub data set.


@dataclass(frozen=True, kw_only=True)
class Origin:
    """A file as it was named, with the options that decide what a model sees of it. Runs store this."""

    path: str | None = None  # None for a pipe, a suite, a hub data set, or an absolute path elsewhere.
    questions: str | None = None
    state_columns: tuple[str, ...] = ()
    image_columns: tuple[str, ...] = ()
    sheet: str | None = None

    @classmethod
    def of(cls, source: str, options: DataOptions) -> Self:
        return cls(
            path=_file(source),
            questions=_file(options.questions),
            state_columns=options.state_columns,
            image_columns=options.image_columns,
            sheet=options.sheet,
        )


def _file(name: str | None) -> str | None:
    """Never absolute, since a run may be shared. A name that is not valid text could not be stored."""
    if not (name and name.isprintable() and (path := Path(name)).is_file()):
        return None
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return None if path.anchor else path.as_posix()
