"""Paths as users write them, and those of the examples that come with the package."""

import os
from pathlib import Path
from typing import TypeAlias

from decision.support.errors import InputError

Place: TypeAlias = str | os.PathLike[str]


def user_path(text: str) -> Path:
    """With ``~`` expanded, which no shell has done for a settings file or a Python call."""
    try:
        return Path(text).expanduser()
    except RuntimeError:  # No such user, so it is an ordinary name.
        return Path(text)


def expanded(place: Place) -> str:
    """The same for a name that need not be a path, such as ``hf:OWNER/NAME``."""
    return os.path.expanduser(place)  # noqa: PTH111 (A Path would respell it.)


def output_path(place: Place, flag: str = "--out") -> Path:
    """For a result that cannot go to standard output."""
    if Path(place) == Path("-"):
        raise InputError(f"{flag} names a file or folder. For the results on standard output, pass --json.")
    return Path(expanded(place))


def example_path(name: str) -> Path:
    """A wheel carries ``examples/`` inside the package. In a checkout it lies beside ``src/``."""
    package = Path(__file__).parents[1]
    return (package if (package / "examples").is_dir() else package.parents[1]) / "examples" / name
