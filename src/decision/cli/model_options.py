"""Gives a command the model options, as flags that fall back on ``DECISION_<NAME>`` and then ``decision.toml``."""

import inspect
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any

import typer

from decision.cli.parameters import Command, expand_parameter
from decision.core.errors import InputError, located, quote, suggest
from decision.loading.options import ModelOptions

CONFIG_FILE = Path("decision.toml")


def with_model_options(command: Command) -> Command:
    """Replace the command's keyword parameter ``options: ModelOptions`` with one flag an option."""
    return _with_options(command, [option for option in fields(ModelOptions) if option.name != "max_error"])


def with_answer_options(command: Command) -> Command:
    """The same, with ``--max-error``, for the commands that hand out answers."""
    return _with_options(command, list(fields(ModelOptions)))


def _with_options(command: Command, offered: list[Field[Any]]) -> Command:
    def collect(given: dict[str, Any]) -> ModelOptions:
        stored = _from_file()
        values = {name: stored.get(name) if value is None else value for name, value in given.items()}
        return ModelOptions(**{name: value for name, value in values.items() if value is not None})

    return expand_parameter(command, "options", [_parameter(option) for option in offered], collect)


def _parameter(option: Field[Any]) -> inspect.Parameter:
    flag = typer.Option(
        f"--{option.name.replace('_', '-')}",
        envvar=f"DECISION_{option.name.upper()}",
        metavar="|".join(option.metadata["choices"]) or option.metadata["metavar"] or None,
        help=option.metadata["help"],
        show_default=False,
        show_envvar=False,
    )
    kind: Any = option.type
    annotation = Annotated[kind | None, flag]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _from_file() -> dict[str, Any]:
    if not CONFIG_FILE.is_file():
        return {}
    import tomllib

    known = {option.name: option for option in fields(ModelOptions)}
    with located(str(CONFIG_FILE)):
        try:
            stored = tomllib.loads(CONFIG_FILE.read_text(encoding="utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"not valid TOML in UTF-8: {error}.") from None
        settings = {key.replace("-", "_"): value for key, value in stored.items()}
        for name in settings:
            if name not in known:
                raise InputError(f"{quote(name)} is not a model option. {suggest(name, known)}")
            if not known[name].metadata["in_file"]:
                raise InputError(f"{quote(name)} cannot be set in a file. Pass --{name.replace('_', '-')}.")
        ModelOptions(**settings)  # A wrong value is reported here, with the file's name.
    return settings
