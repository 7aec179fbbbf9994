"""A latency measurement as a document, and as the JSON that ``gate`` reads."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from decision.diagnose.latency.results import SAMPLES_NEEDED, Latency, Timing
from decision.diagnose.latency.workloads import Axis
from decision.reports.latency_charts import AXIS_LABELS, samples_chart, sweep_chart, throughput_chart
from decision.reports.numbers import UNDEFINED, counted
from decision.reports.provenance import model_facts
from decision.reports.render import SIGNATURE, Charts, Document, Facts, Figure, Figures, Finding, Part, Section, Table
from decision.support.storage import FORMAT

_SWEEP_TITLES: dict[Axis, tuple[str, str]] = {  # And the first column's.
    "state_words": ("State length", "Words"),
    "questions": ("Question count", "Questions"),
    "concurrency": ("Concurrency", "At once"),
}


def latency_json(latency: Latency) -> dict[str, Any]:
    headline = latency.headline
    return {
        "format": FORMAT,
        "generator": SIGNATURE,
        **_timing_json(headline),
        "request_hash": headline.workload.request.content_hash(),
        "cold_start_ms": latency.cold_start_ms,
        "load_ms": latency.load_ms,
        "first_request_ms": latency.first_request_ms,
        "machine": asdict(latency.machine),
        "workloads": [{"name": each.workload.name, **_timing_json(each)} for each in latency.timings],
        "sweeps": {
            axis: [{axis: each.workload.size, **_timing_json(each)} for each in points]
            for axis, points in latency.sweeps.items()
        },
        "samples_ms": [round(sample, 3) for sample in headline.samples_ms],
        "budget_seconds": latency.budget_seconds,
        "url": latency.url,
        "provenance": latency.provenance.model_dump(mode="json"),
        "created": latency.created,
    }


def _timing_json(timing: Timing) -> dict[str, Any]:
    return {
        "mean_ms": timing.mean_ms,
        **{f"p{rank}_ms": timing.percentile_ms(rank) for rank in SAMPLES_NEEDED},
        "too_few_samples": [f"p{rank}" for rank in SAMPLES_NEEDED if timing.too_few_for(rank)],
        "samples": len(timing.samples_ms),
        "warmup": timing.warmed,
        "failed": timing.failed,
        "error": timing.error,
        "tokens_per_request": timing.tokens_per_request,
        "tokens_per_second": timing.tokens_per_second,
        "requests_per_second": timing.requests_per_second,
    }


def cautions(latency: Latency) -> list[Finding]:
    """What a reader must know before trusting the figures."""
    found = [finding for timing in latency.timings for finding in _faults(timing, timing.workload.name.capitalize())]
    headline = latency.headline
    if short := [rank for rank in SAMPLES_NEEDED if headline.too_few_for(rank)]:
        needs = ", ".join(f"p{rank} needs {SAMPLES_NEEDED[rank]}" for rank in short)
        remedy = f"Raise --budget above {latency.budget_seconds:g} s." if headline.out_of_time else "Raise --timed."
        found.append(Finding(f"Only {counted(len(headline.samples_ms), 'request')} timed: {needs}. {remedy}", "warn"))
    return found


def latency_document(latency: Latency, *, with_cautions: bool = True) -> Document:
    new = [timing for timing in latency.timings if not timing.workload.repeated]
    repeated = [timing for timing in latency.timings if timing.workload.repeated]
    again = "The same request again and again: what caches can do, and not what new states will get."
    parts: list[Part] = [
        Figures(list(_figures(latency))),
        *(cautions(latency) if with_cautions else ()),
        Section("A new state each time", [_main_table(new), Charts([samples_chart(latency.headline)])]),
        Section("The same state each time", [_main_table(repeated, again)]),
        *(
            _sweep(axis, latency.sweeps[axis], served=latency.served)
            for axis in _SWEEP_TITLES
            if axis in latency.sweeps
        ),
        Section("Machine", [Facts(_machine_facts(latency))]),
        Section("Model", [Facts([*model_facts(latency.provenance), ("Created", latency.created)])], detail=True),
    ]
    subtitle = f"{latency.headline.workload.name.capitalize()}, one at a time, each with a new state"
    return Document(f"Latency of {latency.provenance.model}", subtitle, parts)


def _figures(latency: Latency) -> Iterator[Figure]:
    headline = latency.headline
    yield Figure("Mean", _duration(headline.mean_ms), f"of {counted(len(headline.samples_ms), 'request')}")
    for rank in SAMPLES_NEEDED:
        note = "too few samples" if headline.too_few_for(rank) else ""
        yield Figure(f"p{rank}", _duration(headline.percentile_ms(rank)), note)
    if headline.tokens_per_second:
        yield Figure("Tokens a second", _number(headline.tokens_per_second), "of whole prompts")
    if latency.cold_start_ms is None:
        yield Figure("First request", _duration(latency.first_request_ms), "the server was already running")
    else:
        note = f"load {_duration(latency.load_ms)}, first request {_duration(latency.first_request_ms)}"
        yield Figure("Cold start", _duration(latency.cold_start_ms), note)


def _machine_facts(latency: Latency) -> list[tuple[str, str]]:
    machine, provenance = latency.machine, latency.provenance
    facts = {
        "Server": latency.url,
        "Client" if latency.load_ms is None else "Host": machine.host,
        "Device": machine.device,
        "Backend": ", ".join(filter(None, (provenance.backend, provenance.precision, provenance.quantization))),
        "Kernels": None if machine.kernels is None else ", ".join(machine.kernels) or "PyTorch's own",
        "Peak memory": _gigabytes(machine.peak_host_bytes, "in this process, loading included"),
        "Peak GPU memory": _gigabytes(machine.peak_device_bytes, "reserved by PyTorch"),
    }
    return [(name, value) for name, value in facts.items() if value]


def _main_table(timings: Sequence[Timing], caption: str = "") -> Table:
    names = [counted(len(timing.workload.request.questions), "question") for timing in timings]
    return _table("Request", names, timings, tuple(SAMPLES_NEEDED), caption)


def _sweep(axis: Axis, points: Sequence[Timing], *, served: bool) -> Section:
    title, column = _SWEEP_TITLES[axis]
    charts = [sweep_chart(f"Latency by {AXIS_LABELS[axis].lower()}", axis, points)]
    caption = ""
    if axis == "concurrency":
        charts.append(throughput_chart(points))
        caption = (
            "Each client sends its next request when the last is answered."
            if served
            else "Requests run as one batch, and each waits for all of it. A sample is a batch."
        )
    table = _table(column, [f"{point.workload.size:,}" for point in points], points, (50, 95), caption)
    faults = []
    for point in points:
        faults += _faults(point, f"At {point.workload.size:,}")
        if not point.samples_ms:
            break  # The larger ones were not tried.
    drawn = sum(bool(point.samples_ms) for point in points) > 1
    return Section(title, [table, *faults, *([Charts(charts)] if drawn else [])])


def _faults(timing: Timing, subject: str) -> list[Finding]:
    if not timing.samples_ms:
        return [Finding(f"{subject}: not measured: {timing.error}", "warn")]
    if timing.failed:
        failed = counted(timing.failed, "request")
        return [Finding(f"{subject}: {failed} failed, neither retried nor timed. The last: {timing.error}", "bad")]
    return []


def _table(column: str, names: Sequence[str], timings: Sequence[Timing], ranks: Sequence[int], caption: str) -> Table:
    def starred(timing: Timing, rank: int) -> str:
        return _number(timing.percentile_ms(rank)) + "*" * (bool(timing.samples_ms) and timing.too_few_for(rank))

    rows = [
        [
            name,
            _number(timing.tokens_per_request, whole=True),
            f"{len(timing.samples_ms):,}",
            _number(timing.mean_ms),
            *(starred(timing, rank) for rank in ranks),
            _number(timing.requests_per_second),
            _number(timing.tokens_per_second),
        ]
        for name, timing in zip(names, timings, strict=True)
    ]
    few = "* Too few samples for this percentile." * any(cell.endswith("*") for row in rows for cell in row)
    header = [column, "Tokens", "Samples", "Mean ms", *(f"p{rank}" for rank in ranks), "Req/s", "Tokens/s"]
    return Table(header, rows, caption=f"{few} {caption}".strip())


def _number(value: float | None, *, whole: bool = False) -> str:
    """Three significant digits, or all of a larger number's."""
    if value is None:
        return UNDEFINED
    return f"{value:,.{0 if whole or value >= 100 else 1 if value >= 10 else 2}f}"


def _duration(ms: float | None) -> str:
    return f"{_number(ms / 1000)} s" if ms and ms >= 1000 else f"{_number(ms)} ms"


def _gigabytes(size: int | None, note: str) -> str | None:
    return f"{size / 1e9:.2f} GB, {note}" if size else None
