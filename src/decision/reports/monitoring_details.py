"""The parts of ``monitor``'s report that show a course: rows over time, an audit's evidence, and new topics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta

import numpy as np

from decision.analysis.drift import QuestionDrift
from decision.monitor.audit import Audit
from decision.monitor.periods import Period, doubtful_share, periods_of
from decision.monitor.topics import StrangeRows, strange_rows, topics_of
from decision.monitor.workflow import Monitored
from decision.reports.charts import BLUE, ORANGE
from decision.reports.numbers import counted, percent
from decision.reports.render import Bar, Canvas, Cell, Chart, Charts, Paragraph, Part, Section, Table
from decision.reports.render.text import printable

_COLOURS = (BLUE, ORANGE, "#2f8f5b")
_TICKS, _OPTIONS_SHOWN, _EXAMPLE_CHARACTERS, _NAME_CHARACTERS = 4, 8, 200, 32

Line = tuple[Sequence[float], float | None]  # A share in each period, and the one at calibration.


def audit_charts(audits: Sequence[Audit]) -> Charts:
    def chart(audit: Audit) -> Chart:
        def draw(axes: Canvas) -> None:
            evidence = np.concatenate([[1], np.minimum(audit.evidence, 50 * audit.needed)])
            axes.plot(evidence, color=BLUE, linewidth=1.6)
            axes.axhline(audit.needed, color=ORANGE, linewidth=1.2, linestyle="--")
            axes.set(yscale="log", xlabel="Rows, in the order in which they were drawn", ylabel="Evidence")
            axes.yaxis.set_major_formatter(lambda value, _: f"{value:g}")
            axes.minorticks_off()

        name = audit.question if audit.option is None else f"{audit.question} = {audit.option}"
        return Chart(f"Evidence against {name}", "Each wrong row raises it. The alarm is at the dashed line.", draw)

    return Charts([chart(each) for each in audits if each.labelled])


def question_sections(found: Monitored, drifts: Sequence[QuestionDrift]) -> Iterator[Section]:
    has_states, grouped = any(row.state for row in found.rows), set()
    for drift in drifts:
        periods = periods_of(found.rows, drift.question, drift.before)
        parts: list[Part] = [_course(periods, drift)] if len(periods) > 1 else []
        strange = strange_rows(found.rows, drift.question, drift.before)
        if (marks := tuple(row.likeness for row in strange.rows)) not in grouped:  # A multi's tags have the same.
            grouped.add(marks)
            parts.append(_topics(strange, has_states=has_states))
        parts.append(Section("Answers that moved most", [_answers_table(drift)], folded=True))
        yield Section(f"Question: {drift.now.name}", parts, detail=True)


def _moved(drift: QuestionDrift) -> list[tuple[str, float, float]]:
    """Each option with its share at calibration and now, the largest change first."""
    before, now = drift.before, drift.now
    options = sorted({*before.answers, *now.answers})
    shares = [(key, before.answers.get(key, 0) / before.rows, now.answers.get(key, 0) / now.rows) for key in options]
    return sorted(shares, key=lambda each: -abs(each[2] - each[1]))


def _answers_table(drift: QuestionDrift) -> Table:
    rows: list[list[str | Cell]] = [
        [option, *(Cell(percent(share), bar=Bar(share)) for share in shares)]
        for option, *shares in _moved(drift)[:_OPTIONS_SHOWN]
    ]
    return Table(["Answer", "At calibration", "Now"], rows)


def _course(periods: Sequence[Period], drift: QuestionDrift) -> Charts:
    before = drift.before
    doubt: dict[str, Line] = {"doubtful": ([each.doubtful for each in periods], doubtful_share(before, before))}
    if any(unfamiliar := [each.profile.unfamiliar / each.profile.rows for each in periods]):
        doubt["unfamiliar"] = unfamiliar, before.unfamiliar / before.rows
    if any(each.automated for each in periods):
        doubt["automated"] = [each.automated for each in periods], None
    answers: dict[str, Line] = {
        option: ([each.profile.answers.get(option, 0) / each.profile.rows for each in periods], share)
        for option, share, _ in _moved(drift)[: len(_COLOURS)]
    }
    size = periods[0].profile.rows
    caption = f"Dashed lines are the shares at calibration. A point is about {size:,} distinct rows."
    return Charts(
        [
            Chart("Doubt over time", caption, _lines(periods, doubt)),
            Chart("The answers that moved most", caption, _lines(periods, answers)),
        ]
    )


def _lines(periods: Sequence[Period], lines: Mapping[str, Line]) -> Callable[[Canvas], None]:
    def draw(axes: Canvas) -> None:
        drawn = []
        for (shares, before), colour in zip(lines.values(), _COLOURS, strict=False):
            drawn += axes.plot(shares, color=colour, linewidth=1.8, marker="o", markersize=3.5, clip_on=False)
            if before is not None:
                axes.axhline(before, color=colour, linewidth=1, linestyle="--", alpha=0.7)
        ticks = np.unique(np.linspace(0, len(periods) - 1, _TICKS).round().astype(int))
        first, last = periods[0].start, periods[-1].end
        if first and last:
            span = last - first
            shape = "%Y-%m-%d" if span > timedelta(days=5) else "%d %b %H:%M" if span > timedelta(hours=1) else "%X"
            labels = [f"{periods[at].start:{shape}}" for at in ticks]
        else:
            labels = [f"{periods[at].first:,}" for at in ticks]
        axes.set_xticks(ticks, labels)
        axes.tick_params(axis="x", pad=8)
        axes.set(xlabel="Start of the period" if first else "First row of the period, in the file's order")
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(lambda share, _: f"{round(100 * share, 1):g}%")
        names = [printable(name)[:_NAME_CHARACTERS] for name in lines]
        columns = len(names) if sum(map(len, names)) < 45 else 1
        axes.legend(drawn, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0)

    return draw


def _topics(found: StrangeRows, *, has_states: bool) -> Section:
    kind, rows = "unfamiliar" if found.unfamiliar else "least sure", len(found.rows)
    if not (topics := topics_of(found)):
        cause = f"No topic shows among {counted(rows, f'{kind} row')}." if has_states else "The log has no states."
        return Section(f"{kind.capitalize()} rows", [Paragraph(cause)])
    grouped = sum(topic.rows for topic in topics)
    lead = (
        f"{grouped:,} of {counted(rows, f'distinct {kind} row')} fall into these groups, by their wording. "
        "A large group that no option fits is a new intent: add an option, label its rows, and train again."
    )
    groups = [
        Section(
            f"{counted(topic.rows, 'row')}: {', '.join(topic.words) or 'no word in common'}",
            [Table([f"Most often answered {topic.answer}"], [[_shortened(text)] for text in topic.examples])],
        )
        for topic in topics
    ]
    return Section(f"{kind.capitalize()} rows by topic", [Paragraph(lead), *groups])


def _shortened(text: str) -> str:
    return text if len(text) <= _EXAMPLE_CHARACTERS else f"{text[: _EXAMPLE_CHARACTERS - 1]}…"
