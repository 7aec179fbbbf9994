"""Evaluating cases with a Decider, into a run."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from decision.core.decider import Decider
from decision.core.errors import DecisionError
from decision.core.requests import Request
from decision.core.seams import Scored
from decision.datasets.cases import Case
from decision.evaluate.blocks import Decision, make_blocks
from decision.evaluate.runs import Run, RunCase, RunInfo, RunWarning, Source, StoredTemperatures, Timings

Report: TypeAlias = Callable[[int, int | None], None]
Result: TypeAlias = Scored | DecisionError

_LARGEST_BATCH = 256
_BATCH_SECONDS = 5.0  # Batches grow until they take this long, which bounds what an interruption loses.


def evaluate_cases(
    decider: Decider,
    cases: Sequence[Case],
    source: Source,
    *,
    keep_text: bool = True,
    batch_size: int | None = None,
    timed: int = 0,
    report: Report | None = None,
) -> Run:
    """Score every case, labelled or not. A case that fails becomes failed decisions.

    ``batch_size`` fixes how many requests are scored together, which otherwise follows the model's speed. ``timed``
    requests, spread over the data, are sent one at a time to record their latency.
    """
    results, timings = _score(decider, [case.request for case in cases], batch_size, timed, report)
    run_cases = tuple(RunCase.of(case, keep_text=keep_text) for case in cases)
    fitted_on = set(decider.calibration.fitted_on if decider.calibration else ())
    measured = {
        "timings": timings,
        "warnings": _count_warnings(results),
        "calibration_overlap": sum(case.state_hash in fitted_on for case in run_cases),
    }
    decisions = (
        Decision(
            index, name, q, result.scores[name] if isinstance(result, Scored) else str(result), case.gold.get(name)
        )
        for index, (case, result) in enumerate(zip(cases, results, strict=True))
        for name, q in case.request.questions.items()
    )
    return Run(planned_run(decider, cases, source).model_copy(update=measured), run_cases, make_blocks(decisions))


def planned_run(decider: Decider, cases: Sequence[Case], source: Source) -> RunInfo:
    """What is known of a run before it starts."""
    in_force = decider.temperatures
    return RunInfo(
        provenance=decider.scorer.provenance,
        data=source,
        expected=sum(len(case.request.questions) for case in cases),
        temperatures=StoredTemperatures(by_type=dict(in_force.by_type), by_question=dict(in_force.by_question)),
        thresholds=decider.calibration.thresholds if decider.calibration else (),
    )


def _score(
    decider: Decider, requests: Sequence[Request], batch_size: int | None, timed: int, report: Report | None
) -> tuple[list[Result], Timings]:
    results: dict[int, Result] = {}
    waiting = list(range(len(requests)))
    # One more than asked for, because the first request also warms the model up.
    alone = waiting[:: max(1, len(waiting) // (timed + 1))][: timed + 1] if timed else []
    together = sorted(set(waiting) - set(alone))
    seconds: list[float] = []

    def batches() -> Iterator[list[int]]:
        yield from ([index] for index in alone)
        start, size = 0, batch_size or 8
        while batch := together[start : start + size]:
            yield batch
            start += size
            if not batch_size and seconds[-1] < _BATCH_SECONDS / 2:
                size = min(2 * size, _LARGEST_BATCH)

    for batch in batches():
        if report:
            report(len(results), len(requests))
        started = time.perf_counter()
        scored = decider.score([requests[index] for index in batch])
        seconds.append(time.perf_counter() - started)
        results.update(zip(batch, scored, strict=True))
    if report:
        report(len(results), len(requests))

    answered = [result for index in waiting if isinstance(result := results[index], Scored)]
    latencies = [took for index, took in zip(alone, seconds, strict=False) if isinstance(results[index], Scored)]
    timings = Timings(
        seconds=sum(seconds),
        requests=len(answered),
        decisions=sum(len(result.scores) for result in answered),
        input_tokens=sum(result.input_tokens for result in answered),
        latencies_ms=tuple(round(1000 * took, 3) for took in latencies[1:]),
    )
    return [results[index] for index in range(len(requests))], timings


def _count_warnings(results: Sequence[Result]) -> tuple[RunWarning, ...]:
    notices = [notice for result in results if isinstance(result, Scored) for notice in result.warnings]
    first = {notice.code: notice.message for notice in reversed(notices)}
    counts = Counter(notice.code for notice in notices)
    return tuple(RunWarning(code=code, message=first[code], cases=count) for code, count in counts.most_common())
