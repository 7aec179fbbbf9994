"""The flags that say how to read a command's data."""

from functools import partial
from pathlib import Path

from decision.cli.flags.parameters import flag
from decision.datasets.options import DataOptions

_flag = partial(flag, rich_help_panel="Data options")
DATA_FLAGS = [
    _flag("questions", str, "FILE", "JSON or YAML questions, for rows that carry none. Default: the model's own."),
    _flag("state_column", list[str], "COLUMN", "The column, or dotted path, that the model reads. Repeatable."),
    _flag("image_column", list[str], "COLUMN", "A column of image paths, from the file's folder, or none. Repeatable."),
    _flag("audio_column", list[str], "COLUMN", "A column of audio paths, from the file's folder, or none. Repeatable."),
    _flag("id_column", str, "COLUMN", "The column that names each row."),
    _flag("group_column", str, "COLUMN", "Rows that share a value here stay together in splits; or none."),
    _flag("label", list[str], "[QUESTION=]COLUMN", "A question's labels. Default: the column named after it."),
    _flag("sheet", str, "NAME", "The sheet of a workbook, or the key that holds a JSON object's rows."),
    _flag("header_row", str, "N|none", "The line of a table's header. Default: detected."),
    _flag("encoding", str, "NAME", "The data file's encoding, such as cp1250. Default: detected."),
    _flag("first_level", int, "0|1", "The number that a table's labels give to a score's lowest level."),
    _flag("data_dir", Path, "DIR", "A local copy of the suite or hub data set."),
]


def data_flags(options: DataOptions) -> list[str]:
    """The arguments that give another command the same options."""
    words = []
    for name, given in options.keywords().items():
        for value in given if isinstance(given, list) else [] if given is None else [given]:
            words += [f"--{name.replace('_', '-')}", str(value)]
    return words
