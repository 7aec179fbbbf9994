"""Batching across requests: which of the waiting work the model's next pass takes.

Each pass is held to a budget of tokens, and a request with more than that is answered a part at a time.
A clock counts the tokens given to the model, and a part is due when the clock has advanced by its own cost.
Passes take parts in the order in which they are due. So short work overtakes long work, but only for as long
as the long work would take itself.

A part that is over the budget by itself, such as one long prompt, gives way between the model's layers. Much shorter
work is answered there, again for no longer than the long work has had.
"""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from time import perf_counter

from decision.core.answers import Response, Usage
from decision.core.decider import Decider
from decision.core.requests import Request
from decision.serve.metrics import Metrics
from decision.support.turns import giving_way_to

PASS_SECONDS = 0.5  # The budget is what the model has lately done in this time, between the next two.
MIN_PASS_TOKENS = 1024  # Smaller passes would waste a CPU's matrix products.
MAX_PASS_TOKENS = 65_536
MIN_PART_QUESTIONS = 4  # The questions of a part share the work on their state, so a usual request stays whole.
_SHORT_SHARE = 4  # Work that interrupts a part costs at most one in so many of its tokens.
_DECAY = 0.8  # How much of the earlier passes the measured speed remembers.


@dataclass(eq=False)
class _Job:
    request: Request
    costs: Sequence[int]  # Of each question.
    future: Future[Response] = field(default_factory=Future)
    responses: list[Response] = field(default_factory=list)  # Of the parts so far.
    start: int = 0  # The next part is questions[start:stop].
    stop: int = 0
    due: int = 0

    @property
    def cost(self) -> int:
        return sum(self.costs[self.start : self.stop])

    def part(self) -> Request:
        return self.request.asking(dict(list(self.request.questions.items())[self.start : self.stop]))


@dataclass
class _Pass:
    tokens: int
    started: float
    lent: float = 0.0  # Seconds, to the passes that interrupted it.

    @property
    def own_seconds(self) -> float:
        return perf_counter() - self.started - self.lent


class Batcher:
    """``run`` occupies one thread, and any other may ``submit``."""

    def __init__(self, decider: Decider, metrics: Metrics) -> None:
        self._decider = decider
        self._metrics = metrics
        self._changed = threading.Condition()
        self._waiting: list[_Job] = []
        self._closed = False
        self._clock = 0
        self._recent_tokens = 0.0
        self._recent_seconds = 0.0

    def submit(self, request: Request, costs: Sequence[int]) -> Future[Response]:
        """Cancel the future, and nothing more of the request is given to the model."""
        job = _Job(request, costs)
        self._queue_next_part(job)
        job.future.add_done_callback(self._forget)
        return job.future

    def backlog_seconds(self) -> float:
        """About how long the waiting work will take."""
        with self._changed:
            tokens = sum(sum(job.costs[job.start :]) for job in self._waiting)
            return tokens * self._recent_seconds / self._recent_tokens if self._recent_tokens else 0.0

    def run(self) -> None:
        """Run passes until ``close`` has been called and nothing is waiting."""
        while jobs := self._next_pass():
            running = _Pass(sum(job.cost for job in jobs), perf_counter())
            with giving_way_to(partial(self._interrupt, running) if running.tokens > self._budget() else None):
                self._run_pass(jobs, running)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def _run_pass(self, jobs: Sequence[_Job], running: _Pass) -> None:
        results = self._answer(jobs)
        self._record(len(jobs), running.tokens, running.own_seconds)
        for job, result in zip(jobs, results, strict=True):
            with suppress(InvalidStateError):  # The client left during the pass.
                self._advance(job, result)

    def _interrupt(self, long: _Pass) -> None:
        if long.lent <= long.own_seconds and (jobs := self._take(long.tokens // _SHORT_SHARE)):
            short = _Pass(sum(job.cost for job in jobs), perf_counter())
            self._run_pass(jobs, short)
            long.lent += short.own_seconds

    def _budget(self) -> int:
        speed = self._recent_tokens / self._recent_seconds if self._recent_seconds else 0.0
        return min(max(int(speed * PASS_SECONDS), MIN_PASS_TOKENS), MAX_PASS_TOKENS)

    def _queue_next_part(self, job: _Job) -> None:
        with self._changed:
            if job.future.cancelled():
                return
            budget = self._budget()
            fitting = sum(total <= budget for total in accumulate(job.costs[job.stop :]))
            job.start, job.stop = job.stop, job.stop + max(fitting, MIN_PART_QUESTIONS)
            asked = list(job.request.questions.values())
            while job.stop < len(asked) and (whole := asked[job.stop].whole) and asked[job.stop] is not whole.parts[0]:
                job.stop += 1  # A multi's tags are answered as one.
            job.due = self._clock + job.cost
            self._waiting.append(job)
            self._changed.notify()

    def _forget(self, future: Future[Response]) -> None:
        if future.cancelled():
            with self._changed:
                self._waiting = [job for job in self._waiting if job.future is not future]

    def _next_pass(self) -> list[_Job]:
        with self._changed:
            while not (self._waiting or self._closed):
                self._changed.wait(0.5)  # On Windows, Ctrl-C is not handled until a wait ends.
            return self._take()

    def _take(self, most_cost: float = math.inf) -> list[_Job]:
        """Of the waiting parts that cost no more than that, those that are due first and fit the budget."""
        with self._changed:
            due = sorted((job for job in self._waiting if job.cost <= most_cost), key=lambda job: job.due)
            budget = self._budget()
            jobs = due[: max(1, sum(total <= budget for total in accumulate(job.cost for job in due)))]
            taken = set(jobs)
            self._waiting = [job for job in self._waiting if job not in taken]
            self._clock += sum(job.cost for job in jobs)
            return jobs

    def _answer(self, jobs: Sequence[_Job]) -> Sequence[Response | Exception]:
        try:
            return self._decider.answer([job.part() for job in jobs])
        except Exception as error:
            if len(jobs) == 1:
                return [error]
        # One request may have caused it, and must not take its neighbours with it.
        return [CancelledError() if job.future.cancelled() else self._answer([job])[0] for job in jobs]

    def _record(self, requests: int, tokens: int, seconds: float) -> None:
        with self._changed:
            self._recent_tokens = self._recent_tokens * _DECAY + tokens
            self._recent_seconds = self._recent_seconds * _DECAY + seconds
        self._metrics.pass_requests.observe(requests)
        self._metrics.pass_seconds.observe(seconds)

    def _advance(self, job: _Job, result: Response | Exception) -> None:
        if isinstance(result, Exception):
            job.future.set_exception(result)
            return
        job.responses.append(result)
        if job.stop < len(job.costs):
            self._queue_next_part(job)
        else:
            job.future.set_result(_joined(job.responses))


def _joined(parts: Sequence[Response]) -> Response:
    return replace(
        parts[0],
        answers={name: answer for part in parts for name, answer in part.answers.items()},
        usage=Usage(
            input_tokens=sum(part.usage.input_tokens for part in parts),
            output_tokens=sum(part.usage.output_tokens for part in parts),
        ),
        warnings=tuple({warning.code: warning for part in parts for warning in part.warnings}.values()),
        unfamiliar=frozenset(name for part in parts for name in part.unfamiliar),
    )
