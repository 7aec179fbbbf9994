"""Spelling out a command for the user to run next."""

import shlex
from dataclasses import fields

from decision.loading.options import ModelOptions, UrlFromFile


def model_flags(options: ModelOptions, *, without: tuple[str, ...] = ("max_error",)) -> str:
    """The flags that choose this model again, each led by a space. Empty for the defaults.

    An address from ``decision.toml`` stays there, because as a flag it would be trusted with the user's key.
    """
    words = []
    for option in fields(options):
        value = getattr(options, option.name)
        if value != option.default and option.name not in without and not isinstance(value, UrlFromFile):
            words += [f"--{option.name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return "".join(f" {shlex.quote(word)}" for word in words)
