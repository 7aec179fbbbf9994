"""How long work tells its caller where it stands."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeAlias

# Called as ``report(done, total)``. The total is None while it is unknown.
Report: TypeAlias = Callable[[int, int | None], None]
# Given a stage's name, it yields that stage's ``Report``.
Progress: TypeAlias = Callable[[str], AbstractContextManager[Report]]


def unreported(done: int, total: int | None) -> None:
    """The ``Report`` that shows nothing."""


def silent(stage: str) -> AbstractContextManager[Report]:
    """The ``Progress`` that shows nothing."""
    return nullcontext(unreported)


@contextmanager
def resumable(*, overwrite: bool = False) -> Iterator[None]:
    """Tell a user who interrupts the block, whose work is saved as it goes, how to go on."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"To resume, run the same command{' without --overwrite' if overwrite else ''}.")
        raise
