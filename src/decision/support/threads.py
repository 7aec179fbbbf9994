"""Running one function on several threads."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue


def run_together(work: Callable[[], None], count: int) -> None:
    """Returns when all have ended, or raises the first fault at once, when the caller must tell the others to stop.

    The threads are daemons: Python would wait for an executor's at exit, and so for a silent server after Ctrl-C.
    """
    endings: SimpleQueue[BaseException | None] = SimpleQueue()

    def run() -> None:
        try:
            work()
        except BaseException as error:
            endings.put(error)
        else:
            endings.put(None)

    for _ in range(count):
        threading.Thread(target=run, daemon=True).start()
    while count:
        with suppress(Empty):
            if error := endings.get(timeout=0.5):  # On Windows, Ctrl-C is not handled until a wait ends.
                raise error
            count -= 1
