"""The latency workflow: load a model, and share a time budget among the workloads."""

import logging
import math
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from decision.core.decider import Decider
from decision.core.questions import Choice
from decision.core.requests import Request
from decision.diagnose.latency.machine import describe_host, local_machine
from decision.diagnose.latency.results import Latency, Machine, Timing
from decision.diagnose.latency.stopwatch import WARMUP_SHARE, Clock, Stopwatch
from decision.diagnose.latency.workloads import DEFAULT_REQUEST, Axis, Workload, main_workloads, sweep_workloads
from decision.loading.checkpoints.encoders import EncoderModel
from decision.loading.engines import local
from decision.loading.options import ModelOptions
from decision.loading.plan import ModelPlan, plan
from decision.support.errors import InputError, ModelError
from decision.support.progress import Report, unreported

logger = logging.getLogger(__name__)

_SWEEP_WARMUP, _SWEEP_TIMED = 2, 20  # Calls from each client at each point, at most.
_HEADLINE_WEIGHT, _MAIN_WEIGHT, _SWEEP_WEIGHT = 12, 3, 1  # Shares of the budget.
_NO_TIME = "it did not fit in the time budget."


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How many requests of each kind go untimed and timed, and within what time."""

    warmup: int
    timed: int
    budget: float  # Seconds, for everything after loading.
    sweep: bool = False

    def __post_init__(self) -> None:
        for name, expected, valid in (
            ("warmup", "0 or more", self.warmup >= 0),
            ("timed", "1 or more", self.timed >= 1),
            ("budget", "seconds, more than 0", 0 < self.budget < math.inf),
        ):
            if not valid:
                raise InputError(f"expected {expected}, not {getattr(self, name)}.", (f"--{name}",))


def timed_model(options: ModelOptions) -> ModelOptions:
    """Here ``--url`` with no engine means a ``/v1/systemone`` server, which applies its own calibration."""
    if options.url is None or options.remote or options.cascade_to:
        return options
    return replace(options, model=f"typesafe:{options.model or ''}", calibration=None)


def measure_latency(
    options: ModelOptions,
    request: Request | None,
    settings: Sampling,
    report: Report = unreported,
    clock: Clock = time.perf_counter,
) -> Latency:
    """Time ``request``, or without one the built-in requests."""
    options, began = timed_model(options), clock()
    model = plan(options, retry=False)
    if request:
        model.require_media_of(request)
        model.require_questions(request)
    main = main_workloads(request or _for_an_encoder(model))
    swept = sweep_workloads(main[0].request, options.connections) if settings.sweep else []
    # A model in this process takes one call at a time, so a cascade that has one cannot be given several clients.
    served = all(each.served for each in model.members)
    with model.load() as decider:
        load_ms = 1000 * (clock() - began)
        schedule = _Schedule(decider, [*main, *swept], settings, report, clock, served=served)
        first_request_ms = schedule.stopwatch.once(main[0].request)
        timings = [schedule.next()]
        if not timings[0].samples_ms:
            raise ModelError(f"no request could be timed: {timings[0].error}")
        timings += [schedule.next() for _ in main[1:]]
        machine = Machine(describe_host())
        if not served:  # Before the sweeps, so that they leave the peak memory as it is.
            send = partial(schedule.stopwatch.untimed, main[0].request)
            machine = local_machine(model, decider.scorer.info.runtime, send)
        sweeps: dict[Axis, list[Timing]] = {}
        for workload in swept:
            assert workload.axis
            points = sweeps.setdefault(workload.axis, [])
            points.append(schedule.next(smaller=points[-1] if points else None))
        provenance = decider.scorer.provenance
    return Latency(
        provenance=provenance,
        url=options.url,
        served=served,
        machine=machine,
        load_ms=None if all(each.remote for each in model.members) else load_ms,
        first_request_ms=first_request_ms,
        budget_seconds=settings.budget,
        timings=timings,
        sweeps=sweeps,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def _for_an_encoder(model: ModelPlan) -> Request | None:
    """The built-in request without the questions that a small encoder cannot answer. None where it is whole."""
    if not (isinstance(model.scorer, local.Plan) and isinstance(encoder := model.scorer.prepared, EncoderModel)):
        return None
    asked = {name: each for name, each in DEFAULT_REQUEST.questions.items() if encoder.can_answer(each)}
    if not asked and encoder.spec.labels:
        asked = {"label": Choice(criteria=encoder.spec.labels)}
    if not asked or asked == DEFAULT_REQUEST.questions:
        return None
    logger.info("This model cannot answer all of the built-in questions, so it is asked: %s.", ", ".join(asked))
    return DEFAULT_REQUEST.asking(asked)


@dataclass(frozen=True)
class _Turn:
    workload: Workload
    warmup: int
    timed: int
    weight: int


class _Schedule:
    """Gives each workload in turn its share of the time that is left, so what one does not use goes to the rest."""

    def __init__(
        self, decider: Decider, loads: list[Workload], settings: Sampling, report: Report, clock: Clock, *, served: bool
    ) -> None:
        self.stopwatch = Stopwatch(decider, clock, self._count_call, served=served)
        self._turns = [self._turn(each, settings, headline=at == 0) for at, each in enumerate(loads)]
        self._report = report
        self._clock = clock
        self._deadline = clock() + settings.budget
        self._calls = self._most_calls = 0

    def next(self, smaller: Timing | None = None) -> Timing:
        """Measure the next workload. ``smaller`` is the point before it in its sweep."""
        left = self._deadline - self._clock()
        weights = sum(turn.weight for turn in self._turns)
        self._most_calls = self._calls + sum(turn.warmup + turn.timed for turn in self._turns)
        turn = self._turns.pop(0)
        if smaller and smaller.mean_ms is None:
            return Timing(turn.workload, error="a smaller one was not measured.")
        expected = (smaller.mean_ms or 0) / 1000 * turn.workload.size / smaller.workload.size if smaller else 0
        if left <= expected and turn.weight != _HEADLINE_WEIGHT:
            return Timing(turn.workload, out_of_time=True, error=_NO_TIME)
        seconds = left * turn.weight / weights
        warmup = turn.warmup if expected < WARMUP_SHARE * seconds else 0
        return self.stopwatch.measure(turn.workload, warmup, turn.timed, seconds)

    def _turn(self, workload: Workload, settings: Sampling, *, headline: bool) -> _Turn:
        if workload.axis is None:
            return _Turn(workload, settings.warmup, settings.timed, _HEADLINE_WEIGHT if headline else _MAIN_WEIGHT)
        clients = self.stopwatch.clients(workload)
        warmup, timed = min(settings.warmup, _SWEEP_WARMUP), min(settings.timed, _SWEEP_TIMED)
        return _Turn(workload, clients * warmup, clients * timed, _SWEEP_WEIGHT)

    def _count_call(self) -> None:
        self._calls += 1
        self._report(self._calls, max(self._calls, self._most_calls))
