"""The part of a comparison that says what a cascade of its two models would do."""

from decision.analysis.compare.comparison import Change
from decision.analysis.compare.escalation import Escalation
from decision.reports.charts import BLUE, GREY, ORANGE, percent_axes
from decision.reports.numbers import percent
from decision.reports.render import Canvas, Chart, Charts, Finding, Section


def escalation_section(escalation: Escalation, accuracy: Change) -> Section:
    if point := escalation.suggested:
        text = (
            f"With --cascade-below {point.below:g}, the base's model passes {percent(point.escalated)} of the "
            f"decisions on, and {percent(point.accuracy)} are right, against {percent(accuracy.run)} for the run's "
            "model alone. The threshold was chosen on these rows, so confirm it on others."
        )
    else:
        text = "A cascade saves nothing here: to come near the run's accuracy, it would have to pass everything on."
    return Section("Cascade", [Finding(text), Charts([_chart(escalation, accuracy)])])


def _chart(escalation: Escalation, accuracy: Change) -> Chart:
    def draw(axes: Canvas) -> None:
        axes.plot([0, 1], [accuracy.base, accuracy.run], color=GREY, linewidth=1, linestyle="--")
        shares = [0, *(point.escalated for point in escalation.curve), 1]
        right = [accuracy.base, *(point.accuracy for point in escalation.curve), accuracy.run]
        axes.plot(shares, right, color=BLUE, linewidth=1.8, clip_on=False)
        if point := escalation.suggested:
            axes.scatter(point.escalated, point.accuracy, 45, color=ORANGE, zorder=3, clip_on=False)
            label = f"--cascade-below {point.below:g}"
            axes.text(0.98, 0.03, label, color=ORANGE, horizontalalignment="right", transform=axes.transAxes)
        axes.set(xlim=(0, 1), xlabel="Decisions passed on, least confident first", ylabel="Accuracy")
        percent_axes(axes)

    caption = "From the base's model alone to the run's alone. The dashed line passes decisions on at random."
    return Chart("Accuracy and escalation", caption, draw)
