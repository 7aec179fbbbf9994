"""A run's report, as a document and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from decision.evaluate.summary import Summary
from decision.reports import run_tables
from decision.reports.charts import reliability_chart, risk_coverage_chart
from decision.reports.numbers import counted, decimal, decimal_range, percent, percent_range
from decision.reports.promises import option_json, promise_sections
from decision.reports.provenance import data_notes, run_facts
from decision.reports.render import SIGNATURE, Charts, Document, Facts, Figure, Figures, Part, Section
from decision.reports.render.text import excerpt
from decision.reports.run_findings import cautions, conclusions
from decision.reports.wholes import whole_sections
from decision.support.storage import FORMAT

_SLICES_IN_TERMINAL = ("question", "tier", "workflow")


def run_document(summary: Summary, *, slices: Sequence[str] = (), with_cautions: bool = True) -> Document:
    """``slices`` are shown in the terminal too."""
    info = summary.info
    findings = conclusions(summary)
    if with_cautions:
        findings[1:1] = cautions(summary)
    by_key = [
        Section(f"By {key}", [run_tables.slice_table(key, rows)], detail=key not in (*_SLICES_IN_TERMINAL, *slices))
        for key, rows in summary.slices.items()
        if rows and (key != "type" or key in slices or len(rows) != len(summary.slices.get("question", ())))
    ]
    parts: list[Part] = [
        *findings,
        *_headline(summary),
        *whole_sections(summary.wholes),
        *_confidence(summary),
        *run_tables.score_section(summary),
        *promise_sections(summary.option_thresholds, summary.answer_sets, detail=False),
        *run_tables.suite_section(summary),
        *by_key,
        *run_tables.question_sections(summary),
        *run_tables.error_sections(summary),
        *run_tables.metrics_section(summary),
        Section("Provenance", [Facts([*run_facts(info), *_measurements(summary)])], detail=True),
    ]
    size = f"{counted(summary.decisions, 'decision')} in {counted(summary.cases, 'case')}"
    return Document(f"{info.provenance.model} on {info.data.name}", ", ".join([size, *data_notes(info.data)]), parts)


def run_json(summary: Summary) -> dict[str, Any]:
    errors = [
        replace(error, state=None if error.state is None else excerpt(error.state, 1000))
        for error in summary.confident_errors
    ]
    fields = asdict(replace(summary, confident_errors=tuple(errors)))
    del fields["info"]
    fields["option_thresholds"] = list(map(option_json, summary.option_thresholds))
    fields["metrics"] |= {key: fields.pop(key) for key in ("macro_f1", "mean_probability")}
    fields["intervals"] = {key: each and list(each) for key, each in fields["intervals"].items()}
    info = summary.info.model_dump(mode="json", exclude={"data": {"origin"}})
    return {
        "format": FORMAT,
        "generator": SIGNATURE,
        "metrics": fields.pop("metrics"),
        "suite_metrics": fields.pop("suite_metrics") or {},
        "conclusions": [finding.text for finding in conclusions(summary)],
        "warnings": [finding.text for finding in cautions(summary)],
        **{key: info[key] for key in ("data", "provenance", "temperatures", "letter_mass", "calibration_overlap")},
        "escalated": info["escalated"],
        "order_sensitivity": (order := info["order_sensitivity"]) and order | {"flip_rate": _flip_rate(summary)},
        "throughput": _throughput(summary),
        **fields,
    }


def _flip_rate(summary: Summary) -> float | None:
    order = summary.info.order_sensitivity
    return order.flips / order.decisions if order and order.decisions else None


def _throughput(summary: Summary) -> dict[str, float | None] | None:
    timings = summary.info.timings
    if not timings or not timings.requests or not timings.seconds:
        return None
    return {
        "seconds": timings.seconds,
        "requests_per_second": timings.requests / timings.seconds,
        "decisions_per_second": timings.decisions / timings.seconds,
        "input_tokens_per_second": timings.input_tokens / timings.seconds,
        "p95_ms": timings.p95_ms,
    }


def _headline(summary: Summary) -> Iterator[Figures]:
    metrics, intervals, floor = summary.metrics, summary.intervals, summary.ece_noise_floor
    figures = []
    if metrics.n:
        figures.append(Figure("Accuracy", percent(metrics.accuracy), percent_range(intervals.accuracy)))
    if floor:
        figures += [
            Figure("Log loss", decimal(metrics.nll), decimal_range(intervals.nll)),
            Figure("Brier", decimal(metrics.brier), decimal_range(intervals.brier)),
            Figure("ECE", decimal(metrics.ece), f"noise floor {decimal(floor.mean)}"),
        ]
    if (rates := _throughput(summary)) and (rate := rates["decisions_per_second"]):
        shown = f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
        figures.append(Figure("Decisions a second", shown, f"{rates['input_tokens_per_second']:,.0f} tokens a second"))
    if figures:
        yield Figures(figures)


def _confidence(summary: Summary) -> Iterator[Section]:
    if summary.reliability:
        charts = [reliability_chart({"": summary.reliability}), risk_coverage_chart({"": summary.risk_coverage})]
        table = Section("Reliability by bin", [run_tables.reliability_table(summary)], folded=True)
        yield Section("How far its confidence can be trusted", [Charts(charts), table], detail=True)


def _measurements(summary: Summary) -> Iterator[tuple[str, str]]:
    info = summary.info
    if info.letter_mass is not None:
        yield "Probability on the letters", f"{percent(info.letter_mass)}, on a sample"
    if (timings := info.timings) and timings.requests:
        yield "Model time", f"{timings.seconds:,.1f} s for {counted(timings.requests, 'request')}"
    if timings and timings.p95_ms is not None:
        yield "Latency", f"p95 {timings.p95_ms:,.0f} ms over {counted(len(timings.latencies_ms), 'single request')}"
