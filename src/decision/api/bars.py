"""The functions' default way to show progress."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from decision.support.progress import Report, unreported


@contextmanager
def bars(stage: str) -> Iterator[Report]:
    """A bar in a notebook or a terminal, and nothing in a log. ``TQDM_DISABLE=1`` hides it."""
    in_kernel = type(sys.stderr).__module__.startswith("ipykernel")
    if not (in_kernel or (sys.stderr and sys.stderr.isatty())):
        yield unreported
        return
    from tqdm.auto import tqdm

    with tqdm(desc=stage, leave=False, unit="") as bar:

        def report(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield report
