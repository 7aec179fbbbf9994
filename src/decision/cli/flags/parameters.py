"""Lets several commands share a group of flags, which reach each command as one object."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

Command: TypeAlias = Callable[..., None]


def expand_parameter(
    command: Command, name: str, flags: Sequence[inspect.Parameter], collect: Callable[[dict[str, Any]], object]
) -> Command:
    """Show Typer keyword-only ``flags`` in place of the parameter ``name``, which gets ``collect(their values)``."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        given = {flag.name: arguments.pop(flag.name) for flag in flags}
        command(**arguments, **{name: collect(given)})

    parameters = [*(p for p in inspect.signature(command).parameters.values() if p.name != name), *flags]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
