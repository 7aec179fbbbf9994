"""Scoring a stream of requests in windows, each saved to the job's journal as it ends."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import TypeVar

from decision.core.decider import Decider
from decision.core.requests import Request
from decision.core.seams import Scored
from decision.jobs.journal import Journal
from decision.support.errors import DecisionError
from decision.support.limits import MAX_RECORD_BYTES

Item = TypeVar("Item")

_WINDOW_SECONDS = 4.0  # About the most work that a kill can lose.
_LARGEST_WINDOW = 1024
_LARGEST_OVERLAPPED = 4096  # A small encoder batches texts of equal length, and a larger window has more of each.


class Scoring:
    """Scores a stream in windows: each is as large as the model gets through in a few seconds, and is then saved."""

    def __init__(self, decider: Decider, journal: Journal | None, *, at_hand: bool = False) -> None:
        """``at_hand`` says that the items never wait for earlier results, as a pipe's may."""
        self._overlap = at_hand and decider.scorer.info.overlaps
        self._largest = _LARGEST_OVERLAPPED if self._overlap else _LARGEST_WINDOW
        self.reused = 0  # Requests whose scores the journal already had.
        self._decider = decider
        self._journal = journal
        self._window = max(32 if self._overlap else 2, decider.scorer.info.concurrency)

    def windows(
        self,
        items: Iterable[Item],
        request_of: Callable[[Item], Request | DecisionError],
        size_of: Callable[[Item], int] = lambda _: 0,
    ) -> Iterator[list[tuple[Item, Scored | DecisionError]]]:
        """Every item with its result, in order. An error is never saved, so the next run tries its request again."""
        gathered = self._gathered(items, request_of, size_of)
        if not self._overlap:
            yield from (self._settle(held, self._score(wanted)) for held, wanted in gathered)
            return
        with ThreadPoolExecutor(2) as model:  # One window's batches wait behind the other's, so no core falls idle.
            begun = ((held, model.submit(self._score, wanted)) for held, wanted in gathered)
            current = next(begun, None)
            while current:  # The next window is begun first, so the model has work while this one is written.
                (held, results), current = current, next(begun, None)
                yield self._settle(held, results.result())

    def _gathered(
        self,
        items: Iterable[Item],
        request_of: Callable[[Item], Request | DecisionError],
        size_of: Callable[[Item], int],
    ) -> Iterator[tuple[list[tuple[Item, str | Scored | DecisionError]], dict[str, Request]]]:
        """Each window's items, and by key the requests among them that are still to be scored."""
        held: list[tuple[Item, str | Scored | DecisionError]] = []  # A key stands for a result still to come.
        wanted: dict[str, Request] = {}
        size = 0
        for item in items:
            held.append((item, self._look_up(request_of(item), wanted)))
            size += size_of(item)
            if len(wanted) >= self._window or len(held) >= self._largest or size > MAX_RECORD_BYTES:
                yield held, wanted
                held, wanted, size = [], {}, 0
        if held:
            yield held, wanted

    def _look_up(self, request: Request | DecisionError, wanted: dict[str, Request]) -> str | Scored | DecisionError:
        if isinstance(request, DecisionError):
            return request
        key = self._decider.as_read(request).content_hash()
        if self._journal and (known := self._journal.find(key)):
            self.reused += 1
            return known
        wanted[key] = request
        return key

    def _score(self, wanted: dict[str, Request]) -> dict[str, Scored | DecisionError]:
        if not wanted:
            return {}
        start = monotonic()
        results = dict(zip(wanted, self._decider.score(list(wanted.values()), in_turn=not self._overlap), strict=True))
        seconds = (monotonic() - start) / (2 if self._overlap else 1)  # Half went to waiting behind the window before.
        affordable = len(wanted) * _WINDOW_SECONDS / max(seconds, 1e-6)
        # However slow a request is, a narrower window would leave workers idle, and so never widen again.
        self._window = max(self._decider.scorer.info.concurrency, min(int(affordable), 4 * self._window, self._largest))
        return results

    def _settle(
        self,
        held: Sequence[tuple[Item, str | Scored | DecisionError]],
        results: dict[str, Scored | DecisionError],
    ) -> list[tuple[Item, Scored | DecisionError]]:
        if self._journal and results:
            self._journal.keep((key, each) for key, each in results.items() if isinstance(each, Scored))
        return [(item, results[each] if isinstance(each, str) else each) for item, each in held]
