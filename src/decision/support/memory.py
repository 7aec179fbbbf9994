"""Building large collections quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that keeps what it makes, such as 100,000 rows, which the garbage collector would walk many times."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # Count them as old, or the next collection would walk them all after all.
            gc.freeze()
            gc.unfreeze()
        if was_on:
            gc.enable()
