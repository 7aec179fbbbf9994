"""What reports say of multi, rank and act questions as wholes."""

from collections.abc import Iterator, Sequence

from decision.analysis.wholes.summary import Estimate, WholeSummary
from decision.reports.numbers import UNDEFINED, amount, counted, decimal, percent
from decision.reports.render import Bar, Cell, Finding, Section, Table
from decision.reports.render.text import excerpt
from decision.support.errors import quote

_TITLES = {"multi": "Tags", "rank": "Ranking", "act": "Costs"}
_LEADING = {
    "multi": ("micro_f1", "macro_f1"),
    "rank": ("ndcg_at_10", "mrr"),
    "act": ("mean_cost", "always_deferring"),
}
_NAMES = {
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "row_accuracy": "whole-row accuracy",
    "mrr": "MRR",
    "ndcg": "nDCG",
    "recall": "recall",
    "mean_cost": "mean cost",
    "always_deferring": "cost of always deferring",
}
_CAPTIONS = {
    "multi": "Micro F1 pools all tags, and macro F1 averages theirs. A failed row selects nothing.",
    "rank": "Intervals are by query. Tied candidates count as in a random order, and a failed query scores 0.",
    "act": "By the labels, and in the units of the question's costs.",
}
_ROWS_SHOWN = 50


def whole_findings(wholes: Sequence[WholeSummary]) -> Iterator[Finding]:
    for whole in wholes:
        leading = {name: whole.figures[name] for name in _LEADING[whole.type] if name in whole.figures}
        said = [_said(whole, name, each) for name, each in leading.items()]
        text = f"{quote(whole.name)}, on {_size(whole)}: {', and '.join(said)}."
        if {"mean_cost", "always_deferring"} <= leading.keys() and leading["mean_cost"].base is None:
            saves = leading["mean_cost"].value < leading["always_deferring"].value
            yield Finding(text) if saves else Finding(f"{text} The model saves nothing.", "bad")
        else:
            yield Finding(text)


def whole_sections(wholes: Sequence[WholeSummary], names: Sequence[str] = ()) -> Iterator[Section]:
    """``names`` are those of the two sides, where the wholes are compared."""
    for whole in wholes:
        tables = [_figure_table(whole, names), *([_tag_table(whole)] if whole.tags else [])]
        tables += [_slice_table(whole, key) for key in whole.slices]
        yield Section(f"{_TITLES[whole.type]}: {excerpt(whole.name, 60)}", tables)


def _size(whole: WholeSummary) -> str:
    return counted(whole.labelled, "labelled ranking" if whole.type == "rank" else "labelled row")


def _name(figure: str) -> str:
    kind, _, at = figure.partition("_at_")
    if kind == "mean_cost" and at:
        return f"mean cost at --max-error {at}"
    return f"{_NAMES[kind]} at {at}" if at else _NAMES[kind]


def _title(figure: str) -> str:
    return name if (name := _name(figure)).startswith("nDCG") else name[0].upper() + name[1:]


def _shown(whole: WholeSummary, figure: str, value: float) -> str:
    return amount(value) if whole.type == "act" else percent(value) if figure == "row_accuracy" else decimal(value)


def _change(whole: WholeSummary, figure: str, value: float) -> str:
    return f"{100 * value:+z.1f}" if figure == "row_accuracy" else "+" * (value > 0) + _shown(whole, figure, value)


def _range(whole: WholeSummary, figure: str, estimate: Estimate) -> str:
    if estimate.interval and estimate.interval.low == estimate.interval.high:
        return "fixed"
    show = _shown if estimate.base is None else _change
    return " to ".join(show(whole, figure, bound) for bound in estimate.interval or ()) or UNDEFINED


def _said(whole: WholeSummary, figure: str, estimate: Estimate) -> str:
    value, interval = _shown(whole, figure, estimate.value), _range(whole, figure, estimate)
    if estimate.base is None:
        return f"{_name(figure)} {value} ({interval})"
    return f"{_name(figure)} from {_shown(whole, figure, estimate.base)} to {value} (a change of {interval})"


def _figure_table(whole: WholeSummary, names: Sequence[str]) -> Table:
    rows = []
    for figure, each in whole.figures.items():
        values = [_shown(whole, figure, each.value)]
        if each.base is not None:
            values = [_shown(whole, figure, each.base), *values, _change(whole, figure, each.value - each.base)]
        rows.append([_title(figure), *values, _range(whole, figure, each)])
    middle = ["Value"] if len(rows[0]) == 3 else [*names, "Change"]
    return Table(["Metric", *middle, "95% interval"], rows, caption=_CAPTIONS[whole.type])


def _slice_table(whole: WholeSummary, key: str) -> Table:
    names, slices = [name for name in _LEADING[whole.type] if name in whole.figures], whole.slices[key]

    def cell(figure: str, found: Estimate | None) -> str:
        return f"{_shown(whole, figure, found.value)} ({_range(whole, figure, found)})" if found else UNDEFINED

    rows = [
        [excerpt(each.value, 60), f"{each.labelled:,}", *(cell(name, each.figures.get(name)) for name in names)]
        for each in sorted(slices, key=lambda each: -each.labelled)[:_ROWS_SHOWN]
    ]
    caption = f"The {len(rows)} largest of {len(slices):,}." if len(rows) < len(slices) else ""
    return Table([excerpt(key, 40), "Labels", *map(_title, names)], rows, caption=caption)


def _tag_table(whole: WholeSummary) -> Table:
    shown = sorted(whole.tags, key=lambda each: 2 if each.f1 is None else each.f1)[:_ROWS_SHOWN]
    rows: list[list[str | Cell]] = [
        [
            excerpt(each.option, 60),
            f"{each.labelled:,}",
            f"{each.chosen:,}",
            percent(each.precision),
            percent(each.recall),
            Cell(decimal(each.f1, 2), bar=None if each.f1 is None else Bar(each.f1)),
        ]
        for each in shown
    ]
    caption = f"The {len(shown)} weakest of {len(whole.tags):,}." if len(shown) < len(whole.tags) else ""
    return Table(["Tag", "Labels", "Selected", "Precision", "Recall", "F1"], rows, caption=caption)
