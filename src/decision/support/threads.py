"""How many threads this process can keep busy, and running one function on several."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue


def cgroup_words(name: str) -> list[str]:
    """The words of one of this container's cgroup v2 files. None outside Linux or a container."""
    try:
        return Path("/sys/fs/cgroup", name).read_text(encoding="ascii").split()
    except OSError:
        return []


def usable_cores() -> int:
    """``OMP_NUM_THREADS``, as for torch, or else those that the scheduler and a container's quota allow."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(1, int(asked))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    match cgroup_words("cpu.max"):
        case [quota, period] if quota.isdigit():
            return min(cores, max(1, int(quota) // int(period)))
    return cores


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
