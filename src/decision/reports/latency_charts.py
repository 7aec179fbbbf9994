"""The charts of a latency report."""

import math
from collections.abc import Sequence

from decision.diagnose.latency.results import Timing
from decision.diagnose.latency.workloads import Axis
from decision.reports.charts import BLUE, GREY, ORANGE
from decision.reports.render import Canvas, Chart

AXIS_LABELS: dict[Axis, str] = {
    "state_words": "Words in the state",
    "questions": "Questions in a request",
    "concurrency": "Requests at once",
}


def samples_chart(timing: Timing) -> Chart:
    def draw(axes: Canvas) -> None:
        axes.scatter(range(1, len(timing.samples_ms) + 1), timing.samples_ms, 12, color=BLUE, linewidths=0, zorder=3)
        for rank, colour in ((95, ORANGE), (50, GREY)):
            if not timing.too_few_for(rank):
                axes.axhline(timing.percentile_ms(rank) or 0, color=colour, linewidth=1.2, label=f"p{rank}")
        axes.set(xlabel="Timed request", ylabel="Milliseconds", ylim=(0, 1.1 * max(timing.samples_ms)))
        axes.locator_params(axis="x", integer=True)
        if axes.lines:
            axes.legend(loc="lower right", ncols=2)

    caption = "A slope means that the model was still warming up. Scatter often means that the machine was busy."
    return Chart(f"Each request, {timing.workload.name}", caption, draw)


def sweep_chart(title: str, axis: Axis, points: Sequence[Timing]) -> Chart:
    def draw(axes: Canvas) -> None:
        tails = [None if point.too_few_for(95) else point.percentile_ms(95) for point in points]
        if any(tails):
            _line(axes, points, tails, ORANGE, "p95")
        _line(axes, points, [point.percentile_ms(50) for point in points], BLUE, "p50")
        _finish(axes, axis, points, "Milliseconds")
        axes.legend(loc="upper left")

    return Chart(title, "Every request has a new state. p95 is drawn where there are enough samples.", draw)


def throughput_chart(points: Sequence[Timing]) -> Chart:
    def draw(axes: Canvas) -> None:
        _line(axes, points, [point.requests_per_second for point in points], BLUE, "")
        _finish(axes, "concurrency", points, "Requests a second")

    return Chart("Throughput", "Where the line is flat, more requests at once only add waiting.", draw)


def _line(axes: Canvas, points: Sequence[Timing], values: Sequence[float | None], colour: str, label: str) -> None:
    heights = [math.nan if value is None else value for value in values]
    axes.plot([point.workload.size for point in points], heights, "o-", color=colour, linewidth=1.8, label=label)


def _finish(axes: Canvas, axis: Axis, points: Sequence[Timing], label: str) -> None:
    largest = max(point.workload.size for point in points if point.samples_ms)
    axes.set(xlabel=AXIS_LABELS[axis], ylabel=label, xlim=(0, 1.05 * largest), ylim=(0, 1.1 * axes.dataLim.y1))
    axes.locator_params(axis="x", integer=True)
