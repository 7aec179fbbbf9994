"""Evaluating cases with a Decider, into a run."""

import json
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import TypeAlias

from decision.core.answers import Notice
from decision.core.calibration import Calibration
from decision.core.compound.rank import Candidates, Rank
from decision.core.decider import Decider
from decision.core.provenance import Provenance
from decision.core.requests import Request
from decision.core.scores import Scores, Temperatures
from decision.core.seams import Scored
from decision.datasets.cases import Case
from decision.jobs.journal import Journal
from decision.jobs.scoring import Scoring
from decision.runs.blocks import Block, Decision, make_blocks
from decision.runs.rankings import rankings_of
from decision.runs.run import Run, RunCase, RunInfo, RunWarning, Source, StoredTemperatures, Timings
from decision.support.errors import DecisionError
from decision.support.progress import Report

Result: TypeAlias = Scored | DecisionError


def evaluate_cases(
    decider: Decider,
    cases: Sequence[Case],
    source: Source,
    *,
    keep_text: bool = True,
    journal: Journal | None = None,
    timed: int = 0,
    report: Report | None = None,
) -> Run:
    """Score every case, labelled or not. A case that fails becomes failed decisions.

    ``timed`` requests, spread over the data, are sent one at a time to record their latency.
    """
    if trained := decider.scorer.info.trained_questions:  # So that the run has the fingerprints that thresholds name.
        cases = [case.as_trained(trained) for case in cases]
    mismatches: list[Notice] = []
    if recipe := decider.state_recipe:
        cases = [replace(case, request=recipe.applied_to(case.request)) for case in cases]
        mismatches = [notice for case in cases if (notice := recipe.mismatch(case.request))]
        if not (mismatches or (source.state_recipe and source.state_recipe.makes_states_like(recipe))):
            source = source.model_copy(update={"state_recipe": recipe})
    results, timings = _score(decider, [case.request for case in cases], journal, timed, report)
    info = planned_run(cases, source, decider.scorer.provenance, decider.temperatures, decider.calibration)
    measured = info.model_copy(update={"timings": timings, "warnings": _count_warnings(results, mismatches)})
    run_cases = tuple(
        RunCase.of(case, keep_text=keep_text, trained_on=decider.scorer.info.trained_on) for case in cases
    )

    def decisions(index: int, case: Case, result: Result) -> list[Decision]:
        if isinstance(result, Scored):
            return decisions_of(index, case, result.scores, result.unfamiliar, result.escalated)
        return decisions_of(index, case, dict.fromkeys(case.request.questions, str(result)))

    def places(index: int, name: str, rank: Rank) -> list[int] | str:
        if isinstance(result := results[index], Scored):
            return list(map(int, rank.places(result.scores[name], decider.temperatures)))
        return str(result)

    blocks = make_blocks(chain.from_iterable(map(decisions, count(), cases, results)))
    run = assemble_run(measured, run_cases, blocks, decider.calibration, decider.scorer.info.members_calibrated_on)
    return replace(run, rankings=rankings_of(cases, places))


def planned_run(
    cases: Sequence[Case],
    source: Source,
    provenance: Provenance,
    temperatures: Temperatures,
    calibration: Calibration | None,
) -> RunInfo:
    """What is known of a run before it starts."""
    asked = {id(case.request.questions): case.request.questions for case in cases}  # Rows share their questions.
    by_type, by_size = dict(temperatures.by_type), dict(temperatures.by_size)
    by_question = {
        question.fingerprint: value
        for questions in asked.values()
        for question in questions.values()
        if not isinstance(question, Candidates)
        if (value := temperatures.of(question)) != by_type.get(question.type, 1.0) or by_size.get(question.type)
    }
    return RunInfo(
        provenance=provenance,
        data=source,
        expected=sum(len(case.request.questions) for case in cases),
        temperatures=StoredTemperatures(by_type=by_type, by_question=by_question, by_size=by_size),
        **(calibration.guarantees() if calibration else {}),
    )


def decisions_of(
    index: int,
    case: Case,
    results: Mapping[str, Scores | str],
    unfamiliar: Collection[str] = (),
    escalated: Collection[str] = (),
) -> list[Decision]:
    """``results`` has, by question name, the raw scores or why there are none."""
    return [
        Decision(index, name, question, results[name], case.gold.get(name), name in unfamiliar, name in escalated)
        for name, question in case.request.questions.items()
        if not isinstance(question, Candidates)
    ]


def assemble_run(
    info: RunInfo,
    cases: tuple[RunCase, ...],
    blocks: tuple[Block, ...],
    calibration: Calibration | None,
    members_calibrated_on: frozenset[str] = frozenset(),
) -> Run:
    fitted_on = members_calibrated_on.union(calibration.fitted_on if calibration else ())
    overlap = sum(case.state_hash in fitted_on for case in cases)
    escalated = sum(int(block.escalated.sum()) for block in blocks) if info.provenance.cascade else None
    return Run(info.model_copy(update={"calibration_overlap": overlap, "escalated": escalated}), cases, blocks)


def spread(total: int, wanted: int) -> list[int]:
    """Up to ``wanted`` evenly spaced indices below ``total``."""
    wanted = min(total, wanted)
    return [step * total // wanted for step in range(wanted)]


@dataclass(frozen=True)
class _Call:
    seconds: float
    answered: list[Scored]


class _Stopwatch(Decider):
    """Times the model alone: not the journal, and not the requests that the journal answers."""

    def __init__(self, decider: Decider) -> None:
        super().__init__(decider.scorer)
        self._decider = decider
        self.calls: list[_Call] = []

    def score(self, requests: Sequence[Request], *, in_turn: bool = True) -> list[Result]:
        started = time.perf_counter()
        results = self._decider.score(requests, in_turn=in_turn)
        self.calls.append(_Call(time.perf_counter() - started, [each for each in results if isinstance(each, Scored)]))
        return results


def _score(
    decider: Decider, requests: Sequence[Request], journal: Journal | None, timed: int, report: Report | None
) -> tuple[list[Result], Timings]:
    stopwatch = _Stopwatch(decider)
    results: dict[int, Result] = {}

    def score(indices: Iterable[int]) -> None:
        for window in Scoring(stopwatch, journal).windows(indices, requests.__getitem__):
            results.update(window)
            if report:
                report(len(results), len(requests))

    latencies = _kept_latencies(journal, decider.scorer.provenance)
    # Where the spread meets a copy, or what an earlier sitting scored, a later request takes its place.
    for index in chain(spread(len(requests), timed + 1), range(len(requests))):
        if len(latencies) >= timed or len(stopwatch.calls) > 2 * timed:
            break
        calls = len(stopwatch.calls)
        if index not in results:
            score([index])
        if 0 < calls < len(stopwatch.calls) and stopwatch.calls[-1].answered:  # The first call warms the model up.
            latencies[requests[index].content_hash()] = round(1000 * stopwatch.calls[-1].seconds, 3)
            if journal:
                journal.record(latencies=json.dumps([decider.scorer.provenance.model_dump(mode="json"), latencies]))
    score([index for index in range(len(requests)) if index not in results])

    answered = list(chain.from_iterable(call.answered for call in stopwatch.calls))
    timings = Timings(
        seconds=sum(call.seconds for call in stopwatch.calls),
        requests=len(answered),
        decisions=sum(len(each.scores) for each in answered),
        input_tokens=sum(each.input_tokens for each in answered),
        latencies_ms=tuple(latencies.values()),
    )
    return [results[index] for index in range(len(requests))], timings


def _kept_latencies(journal: Journal | None, provenance: Provenance) -> dict[str, float]:
    """Milliseconds by request, from earlier sittings on the same device whose scores still stand."""
    if not journal or not (stored := journal.fact("latencies")):
        return {}
    measured_on, latencies = json.loads(stored)
    same = not Provenance.model_validate(measured_on).differences(provenance)
    return {request: ms for request, ms in latencies.items() if same and journal.find(request)}


def _count_warnings(results: Sequence[Result], others: list[Notice]) -> tuple[RunWarning, ...]:
    notices = others + [notice for result in results if isinstance(result, Scored) for notice in result.warnings]
    first = {notice.code: notice.message for notice in reversed(notices)}
    counts = Counter(notice.code for notice in notices)
    return tuple(RunWarning(code=code, message=first[code], cases=n) for code, n in counts.most_common())
