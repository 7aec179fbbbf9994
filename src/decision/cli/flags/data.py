"""Gives a command the flags that say how to read its data."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from decision.cli.flags.parameters import Command, expand_parameter
from decision.datasets.options import ONLY_QUESTION, DataOptions
from decision.support.errors import InputError, quote

_FLAGS: list[tuple[str, Any, str, str]] = [
    ("questions", str, "FILE", "JSON or YAML questions, for the rows that carry none of their own."),
    ("state_column", list[str], "COLUMN", "The column that the model reads. Repeat it to send several."),
    ("image_column", list[str], "COLUMN", "A column of image paths, from the file's folder, or none. Repeatable."),
    ("id_column", str, "COLUMN", "The column that names each row."),
    ("group_column", str, "COLUMN", "Rows that share a value here stay together in splits and intervals."),
    ("label", list[str], "[QUESTION=]COLUMN", "A question's labels. Default: the column named after it."),
    ("sheet", str, "NAME", "The sheet of a workbook."),
    ("data_dir", Path, "DIR", "A local copy of the suite or hub data set."),
]


def with_data_options(command: Command) -> Command:
    """Replace the command's keyword parameter ``data_options: DataOptions`` with its flags."""
    return expand_parameter(command, "data_options", [_parameter(*flag) for flag in _FLAGS], _collect)


def data_flags(options: DataOptions) -> list[str]:
    """The arguments that give another command the same options."""
    repeated = {
        "state_column": list(options.state_columns),
        "image_column": list(options.image_columns),
        "label": ["=".join(filter(None, pair)) for pair in options.labels.items()],
    }
    flags = []
    for name, *_ in _FLAGS:
        for value in repeated[name] if name in repeated else filter(None, [getattr(options, name)]):
            flags += [f"--{name.replace('_', '-')}", str(value)]
    return flags


def _parameter(name: str, kind: Any, metavar: str, text: str) -> inspect.Parameter:
    flag = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text, rich_help_panel="Data options")
    annotation = Annotated[kind | None, flag]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _collect(given: dict[str, Any]) -> DataOptions:
    labels: dict[str, str] = {}
    for pair in given.pop("label") or ():
        question, _, column = (part.strip() for part in pair.partition("="))
        if "=" not in pair:
            question, column = ONLY_QUESTION, question
        if not column or ("=" in pair and not question):
            raise InputError(f"--label takes [QUESTION=]COLUMN, such as team=Department, not {quote(pair)}.")
        if labels.setdefault(question, column) != column:
            raise InputError(
                f"--label names two columns for {quote(question) if question else 'one question'}. Keep one."
            )
    states, images = (tuple(given.pop(name) or ()) for name in ("state_column", "image_column"))
    return DataOptions(state_columns=states, image_columns=images, labels=labels, **given)
