"""Points inside long work at which short work may go first, on the same thread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_WAITING_WORK: ContextVar[Callable[[], None] | None] = ContextVar("waiting_work", default=None)


@contextmanager
def giving_way_to(work: Callable[[], None] | None) -> Iterator[None]:
    """Call ``work`` at each ``give_way`` in the block. With None, nothing interrupts the block."""
    token = _WAITING_WORK.set(work)
    try:
        yield
    finally:
        _WAITING_WORK.reset(token)


def give_way() -> None:
    """The caller, and all that called it, must be ready to be called again before this returns."""
    if work := _WAITING_WORK.get():
        with giving_way_to(None):
            work()
