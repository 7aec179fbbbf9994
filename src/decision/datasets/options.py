"""How to read a data file. Imported for ``--help``, so nothing here may be slow to import."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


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
