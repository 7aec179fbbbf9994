"""The charts that reports share."""

from collections.abc import Mapping, Sequence

from decision.analysis.metrics import ReliabilityBin, RiskPoint
from decision.reports.render import Canvas, Chart
from decision.reports.render.text import printable

BLUE, ORANGE, GREY = "#2563b0", "#d9730d", "#8b94a1"


def reliability_chart(series: Mapping[str, Sequence[ReliabilityBin]]) -> Chart:
    """One or two named series, such as before and after. The last is the one that matters."""

    def draw(axes: Canvas) -> None:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
        largest = max((each.count for bins in series.values() for each in bins), default=1)
        for (name, bins), colour in zip(series.items(), _colours(series), strict=True):
            claimed, right = [each.probability for each in bins], [each.accuracy for each in bins]
            axes.plot(claimed, right, color=colour, linewidth=1.2, label=printable(name))
            areas = [12 + 260 * each.count / largest for each in bins]
            axes.scatter(claimed, right, areas, color=colour, edgecolors="white", zorder=3, clip_on=False)
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Probability of the answer", ylabel="Answers that were right")
        _finish(axes, series)

    caption = (
        "Points below the diagonal are overconfident, and points above it too modest. Larger points hold more answers."
    )
    return Chart("Reliability", caption, draw)


def risk_coverage_chart(series: Mapping[str, Sequence[RiskPoint]]) -> Chart:
    def draw(axes: Canvas) -> None:
        for (name, points), colour in zip(series.items(), _colours(series), strict=True):
            coverage, error = [point.coverage for point in points], [point.error for point in points]
            marker = "o" if len(points) < 10 else None
            axes.plot(coverage, error, color=colour, linewidth=1.8, marker=marker, label=printable(name), clip_on=False)
        worst = max((point.error for points in series.values() for point in points), default=0)
        axes.set(xlim=(0, 1), ylim=(0, min(1, max(0.1, 1.15 * worst))))
        axes.set(xlabel="Decisions automated, most confident first", ylabel="Wrong among them")
        _finish(axes, series)

    caption = "What automating only the most confident answers would have cost on these rows. It is no guarantee."
    return Chart("Risk and coverage", caption, draw)


def _colours(series: Mapping[str, object]) -> list[str]:
    return [ORANGE, BLUE][-len(series) :]


def percent_axes(axes: Canvas) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: f"{round(100 * share, 1):g}%")


def _finish(axes: Canvas, series: Mapping[str, object]) -> None:
    percent_axes(axes)
    if len(series) > 1:
        axes.legend(loc="upper left")
