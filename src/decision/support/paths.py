"""Paths as users write them."""

from pathlib import Path


def user_path(text: str) -> Path:
    """With ``~`` expanded, which no shell has done for a settings file or a Python call."""
    try:
        return Path(text).expanduser()
    except RuntimeError:  # No such user, so it is an ordinary name.
        return Path(text)
