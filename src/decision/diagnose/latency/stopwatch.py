"""Sending one workload's requests and timing them, up to a count and a deadline."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from decision.core.answers import Response
from decision.core.decider import Decider
from decision.core.requests import Request
from decision.diagnose.latency.results import Timing
from decision.diagnose.latency.workloads import Workload, fresh, marks
from decision.support.errors import DecisionError, or_raise
from decision.support.threads import run_together

logger = logging.getLogger(__name__)

Clock: TypeAlias = Callable[[], float]

WARMUP_SHARE = 0.2  # Of a workload's time, at most.
_MOST_FAILURES_IN_A_ROW = 3  # A server that is down or rate-limited is then left alone.


@dataclass
class _Tally:
    """What one phase's clients have found so far."""

    started: int = 0
    samples_ms: list[float] = field(default_factory=list)
    answered: int = 0
    failed: int = 0
    input_tokens: int = 0
    failures_in_a_row: int = 0
    error: DecisionError | None = None
    stopped: bool = False

    def add(self, results: Sequence[Response | DecisionError], seconds: float) -> None:
        responses = [result for result in results if isinstance(result, Response)]
        if errors := [result for result in results if isinstance(result, DecisionError)]:
            self.failed += len(errors)
            self.failures_in_a_row += 1
            self.error = errors[-1]
            self.stopped |= self.failures_in_a_row >= _MOST_FAILURES_IN_A_ROW
        else:  # A failure is often quick, so its time would flatter the result.
            self.samples_ms.append(1000 * seconds)
            self.failures_in_a_row = 0
        self.answered += len(responses)
        self.input_tokens += sum(response.usage.input_tokens for response in responses)


class Stopwatch:
    """Concurrent requests go to a server from as many clients, and to a model in this process as one batch."""

    def __init__(self, decider: Decider, clock: Clock, on_call: Callable[[], None], *, served: bool) -> None:
        self._decider = decider
        self._clock = clock
        self._on_call = on_call
        self._served = served
        self._marks = marks()
        self._lock = threading.Lock()

    def clients(self, workload: Workload) -> int:
        return workload.concurrency if self._served else 1

    def once(self, request: Request) -> float:
        """The milliseconds of one request with a new state. Its failure is raised, and its warnings are logged."""
        (result,), seconds = self._call([self._fresh(request)])
        for warning in or_raise(result).warnings:
            if warning.code != "unfamiliar":  # That is about the answer, which takes as long either way.
                logger.warning("%s", warning.message)
        return 1000 * seconds

    def untimed(self, request: Request) -> None:
        self._call([self._fresh(request)])

    def measure(self, workload: Workload, warmup: int, timed: int, seconds: float) -> Timing:
        """Counts are of calls. None starts once ``seconds`` have passed, except that one is always timed."""
        began = self._clock()
        # A repeated state is marked too, to be as long as the others. It is not repeated until it has been sent once.
        sent = replace(workload, request=self._fresh(workload.request)) if workload.repeated else workload
        warm = self._phase(sent, warmup, began + WARMUP_SHARE * seconds, at_least=int(workload.repeated))
        if warm.stopped:
            return Timing(workload, warmed=warm.started, failed=warm.failed, error=str(warm.error))
        start = self._clock()
        tally = self._phase(sent, timed, began + seconds, at_least=self.clients(workload))
        return Timing(
            workload,
            tuple(tally.samples_ms),
            warmed=warm.started,
            answered=tally.answered,
            failed=tally.failed,
            input_tokens=tally.input_tokens,
            seconds=self._clock() - start,
            out_of_time=tally.started < timed and not tally.stopped,
            error=str(tally.error) if tally.error else None,
        )

    def _phase(self, workload: Workload, calls: int, deadline: float, *, at_least: int) -> _Tally:
        tally, clients = _Tally(), self.clients(workload)

        def take() -> list[Request]:
            with self._lock:
                due = tally.started < at_least or (tally.started < calls and self._clock() < deadline)
                if tally.stopped or not due:
                    return []
                tally.started += 1
                batch = [workload.request] * (workload.concurrency // clients)
                return batch if workload.repeated else [self._fresh(request) for request in batch]

        def client() -> None:
            while requests := take():
                results, seconds = self._call(requests)
                with self._lock:
                    tally.add(results, seconds)
                    self._on_call()

        if clients == 1:
            client()  # On this thread, where an interrupt reaches it.
            return tally
        try:
            run_together(client, clients)
        except BaseException:
            tally.stopped = True
            raise
        return tally

    def _fresh(self, request: Request) -> Request:
        return fresh(request, next(self._marks))

    def _call(self, requests: Sequence[Request]) -> tuple[Sequence[Response | DecisionError], float]:
        """Answers are host numbers, so a GPU has finished by the time they exist."""
        start = self._clock()
        try:
            # Not through Decider.answer, where clients would take turns.
            results = [
                scored if isinstance(scored, DecisionError) else self._decider.respond(request, scored)
                for request, scored in zip(requests, self._decider.scorer.score(requests), strict=True)
            ]
        except DecisionError as error:
            results = [error] * len(requests)
        return results, self._clock() - start
