"""The model options, as flags that fall back on ``DECISION_<NAME>`` and then ``decision.toml``."""

import inspect
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

from decision.cli.flags.parameters import argument, flag
from decision.cli.help import OWN
from decision.loading.options import ANSWER_OPTIONS, REMOTE_OPTIONS, ModelOptions, read_options
from decision.support.errors import InputError

_CONFIG_FILE = Path("decision.toml")
_PANELS = {**dict.fromkeys(REMOTE_OPTIONS, "Server options"), **dict.fromkeys(ANSWER_OPTIONS, OWN)}


def model_options(flags: dict[str, Any], named: str | None) -> ModelOptions:
    """From the values of a command's model flags, and of its argument for the model, which wins."""
    stored = read_options(_CONFIG_FILE) if flags and _CONFIG_FILE.is_file() else {}
    values = {name: stored.get(name) if value is None else value for name, value in flags.items()}
    values |= {} if named is None else {"model": named}
    try:
        return ModelOptions.of({name: value for name, value in values.items() if value is not None})
    except InputError as error:  # The file's values were checked as it was read.
        raise InputError(error.message).at(f"--{str(error.path[0]).replace('_', '-')}") from None


def _parameter(option: Field[Any]) -> inspect.Parameter:
    choices = option.metadata["choices"]
    return flag(
        option.name,
        option.type,
        "|".join(choices) or option.metadata["metavar"] or None,
        option.metadata["help"],
        envvar=f"DECISION_{option.name.upper()}",
        rich_help_panel=_PANELS.get(option.name, "Model options"),
        autocompletion=(lambda: choices) if choices else None,
        show_default=False,
        show_envvar=False,
    )


ANSWER_FLAGS = [_parameter(option) for option in fields(ModelOptions)]  # For the commands that hand out answers.
MODEL_FLAGS = [each for each in ANSWER_FLAGS if each.name not in ANSWER_OPTIONS]
MODEL_ARGUMENT = argument("model_argument", str, "[MODEL]", "The same as --model.")
