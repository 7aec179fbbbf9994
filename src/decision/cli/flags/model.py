"""Gives a command the model options, as flags that fall back on ``DECISION_<NAME>`` and then ``decision.toml``."""

import inspect
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any

import typer

from decision.cli.flags.parameters import Command, expand_parameter
from decision.cli.help import OWN
from decision.loading.option_files import read_options
from decision.loading.options import REMOTE_OPTIONS, ModelOptions
from decision.support.errors import InputError

CONFIG_FILE = Path("decision.toml")

_PANELS = {**dict.fromkeys(REMOTE_OPTIONS, "Server options"), "max_error": OWN}


def with_model_options(command: Command) -> Command:
    """Replace the command's keyword parameter ``options: ModelOptions`` with one flag an option."""
    return _with_options(command, [option for option in fields(ModelOptions) if option.name != "max_error"])


def with_answer_options(command: Command) -> Command:
    """The same, with ``--max-error``, for the commands that hand out answers."""
    return _with_options(command, list(fields(ModelOptions)))


def _with_options(command: Command, offered: list[Field[Any]]) -> Command:
    def collect(given: dict[str, Any]) -> ModelOptions:
        stored = read_options(CONFIG_FILE) if CONFIG_FILE.is_file() else {}
        values = {name: stored.get(name) if value is None else value for name, value in given.items()}
        try:
            return ModelOptions(**{name: value for name, value in values.items() if value is not None})
        except InputError as error:  # The file's values were checked as it was read.
            raise InputError(error.message).at(f"--{str(error.path[0]).replace('_', '-')}") from None

    return expand_parameter(command, "options", [_parameter(option) for option in offered], collect)


def _parameter(option: Field[Any]) -> inspect.Parameter:
    choices = option.metadata["choices"]
    flag = typer.Option(
        f"--{option.name.replace('_', '-')}",
        envvar=f"DECISION_{option.name.upper()}",
        metavar="|".join(choices) or option.metadata["metavar"] or None,
        help=option.metadata["help"],
        rich_help_panel=_PANELS.get(option.name, "Model options"),
        autocompletion=(lambda: choices) if choices else None,
        show_default=False,
        show_envvar=False,
    )
    kind: Any = option.type
    annotation = Annotated[kind | None, flag]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
