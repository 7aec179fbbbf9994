"""The errors that a user can act on. Each message gives the place, the value and the remedy."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self, TypeVar

Value = TypeVar("Value")


class DecisionError(Exception):
    """Base of every error that this package raises on purpose."""

    def __init__(self, message: str, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(message, path)
        self.message = message
        self.path = path  # Where in a request the fault lies, such as ("questions", "team", "criteria").

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))}: {self.message}" if self.path else self.message

    def at(self, place: str) -> Self:
        """The same error, led by a place such as ``tickets.csv:412``."""
        return type(self)(f"{place}: {self}")

    def under(self, *keys: str | int) -> Self:
        """The same error, one or more keys further out in the request."""
        return type(self)(self.message, (*keys, *self.path))


class InputError(DecisionError, ValueError):
    """A request, file or option is wrong, and trying again will not help."""


class LimitError(InputError):
    """The input is well formed but past a stated limit."""


class MissingModelError(InputError):
    """The name leads to no model at all."""


class UnsupportedModelError(InputError):
    """The folder is whole, but holds a kind of model that we cannot read."""


class ModelError(DecisionError, RuntimeError):
    """The model or the service behind it failed."""


def or_raise(result: Value | DecisionError) -> Value:
    """For a result that may be an error in place of a value."""
    if isinstance(result, DecisionError):
        raise result
    return result


@contextmanager
def located(place: str) -> Iterator[None]:
    """Lead any error from the block with ``place``."""
    try:
        yield
    except DecisionError as error:
        raise error.at(place) from None


@contextmanager
def within(*keys: str | int) -> Iterator[None]:
    """Place any error from the block under these keys of a request."""
    try:
        yield
    except DecisionError as error:
        raise error.under(*keys) from None


def quote(value: object, width: int = 60) -> str:
    """A user's value for a message: quoted, escaped and of bounded length."""
    text = repr(value[: width + 1] if isinstance(value, str) else value)
    return text if len(text) <= width else f"{text[: width - 1]}…"


def quote_some(names: Sequence[str], most: int = 5, *, joiner: str = "and", width: int = 60) -> str:
    """The first few, and how many more there are."""
    shown = ", ".join(quote(name, width) for name in names[:most])
    return f"{shown} {joiner} {len(names) - most:,} more" if len(names) > most else shown


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows "X is unknown": the nearest known word, or else the first few."""
    from difflib import get_close_matches

    folded = {name.casefold(): name for name in known}
    if close := get_close_matches(word[:200].casefold(), folded, n=1):
        return f"Did you mean {quote(folded[close[0]])}?"
    shown = ", ".join(quote(name) for name in list(folded.values())[:8])
    return f"Expected one of {shown}{', …' if len(folded) > 8 else ''}."


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
