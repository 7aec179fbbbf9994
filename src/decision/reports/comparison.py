"""The report of ``decision compare``."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from decision.analysis.compare.comparison import (
    CLEAR_MARGIN,
    PLAIN_THRESHOLD,
    Agreement,
    Change,
    ChangedCase,
    Comparison,
)
from decision.reports.escalation import escalation_section
from decision.reports.numbers import UNDEFINED, counted, decimal, decimal_range, percent, percent_range, stated
from decision.reports.provenance import NO_TEXTS_KEPT
from decision.reports.render import Cell, Document, Figure, Figures, Finding, Paragraph, Part, Section, Table, Tone
from decision.reports.render.text import excerpt
from decision.reports.wholes import whole_findings, whole_sections
from decision.runs.run import RunInfo

_TERMS = (
    "The margin is an answer's lead in probability over the runner-up, before the change. KL (Kullback-Leibler "
    "divergence) is how far the probabilities moved: 0 is not at all, and 0.01 is about a move from 50% to 57%."
)


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    differences = [str(difference) for difference in comparison.differences]
    changed = [vars(case) for case in comparison.changed]  # asdict would copy every state.
    found = asdict(replace(comparison, differences=(), changed=()))
    return {"format": 1, **found, "differences": differences, "changed": changed}


def comparison_document(comparison: Comparison, base: RunInfo, run: RunInfo, *, cases: int) -> Document:
    """``cases`` is how many of the changed answers to list."""
    paired = comparison.paired + sum(each.labelled for each in comparison.wholes if each.type == "rank")
    subtitle = f"{_model(run)} against {_model(base)}, {counted(paired, 'paired decision')}"
    parts = [*_findings(comparison), *comparison_parts(comparison, cases=cases)]
    if comparison.escalation and comparison.labelled:
        parts.append(escalation_section(comparison.escalation, comparison.labelled.accuracy))
    return Document("Comparison", subtitle, parts)


def _model(info: RunInfo) -> str:
    """With what most often tells two runs of one model apart."""
    made = info.provenance
    recipe = (made.quantization or "").partition(" ")[0]
    return made.model + f" in {recipe}" * bool(recipe) + " with an adapter" * bool(made.adapter)


def comparison_parts(comparison: Comparison, *, cases: int, names: tuple[str, str] = ("Base", "Run")) -> list[Part]:
    """``names`` head the two sides' columns."""
    parts: list[Part] = []
    if labelled := comparison.labelled:
        accuracy = labelled.accuracy
        interval = " to ".join(map(points, accuracy.interval or ()))
        rows = [
            ["Accuracy", percent(accuracy.base), percent(accuracy.run), points(accuracy.difference), interval],
            _loss_row("Log loss", labelled.nll),
            _loss_row("Brier score", labelled.brier),
            ["ECE", decimal(labelled.base.ece), decimal(labelled.run.ece), UNDEFINED, UNDEFINED],
        ]
        caption = "Accuracy changes are in points. A failed decision is wrong, and is left out of the other rows."
        table = Table(["Metric", *names, "Change", "95% interval"], rows, caption=caption)
        parts.append(Section("Quality", [table]))
    parts += whole_sections(comparison.wholes, names)
    if comparison.paired:
        parts.append(Section("Agreement", [Paragraph(_TERMS), Figures(list(_agreement_figures(comparison)))]))
    if comparison.changed and cases:
        parts.append(Section("Changed answers", [_changed_table(comparison, cases, names)]))
    return parts


def points(share: float) -> str:
    return f"{100 * share:+z.1f}"


def _findings(comparison: Comparison) -> Iterator[Finding]:
    if (labelled := comparison.labelled) and (interval := labelled.accuracy.interval):
        change = f"{points(labelled.accuracy.difference)} points, 95% interval {' to '.join(map(points, interval))}"
        p = "p < 0.001" if labelled.mcnemar_p < 0.001 else f"p = {labelled.mcnemar_p:.3f}"
        tone: Tone = "good" if interval.low > 0 else "bad" if interval.high < 0 else "plain"
        verdicts = {"good": "The run is more accurate", "bad": "The run is less accurate"}
        yield Finding(f"{verdicts.get(tone, 'No difference in accuracy is shown')}: {change} (McNemar {p}).", tone)
    flips = f"{comparison.flips:,} of {counted(comparison.paired, 'answer')} changed"
    if labelled and comparison.flips:
        flips += (
            f": {labelled.right_to_wrong:,} from right to wrong, and {labelled.wrong_to_right:,} from wrong to right"
        )
    yield from whole_findings(comparison.wholes)
    if comparison.paired:
        yield Finding(f"{flips}.")
    yield from map(Finding, (f"Setting: {difference}." for difference in comparison.differences))
    yield from (Finding(warning, "warn") for warning in comparison.warnings)


def _loss_row(name: str, change: Change | None) -> list[str]:
    if change is None:
        return [name, *[UNDEFINED] * 4]
    return [
        name,
        decimal(change.base),
        decimal(change.run),
        f"{change.difference:+z.3f}",
        decimal_range(change.interval),
    ]


def _agreement_figures(comparison: Comparison) -> Iterator[Figure]:
    def figure(label: str, agreement: Agreement) -> Figure:
        return Figure(label, percent(agreement.share), f"{percent_range(agreement.interval)}, of {agreement.n:,}")

    yield figure("Same answer", comparison.agreement)
    yield figure(f"At a margin of {CLEAR_MARGIN} or more", comparison.clear_agreement)
    if len(comparison.agreement_by_type) > 1:
        yield from (figure(f"On {kind} questions", each) for kind, each in comparison.agreement_by_type.items())
    yield Figure("Mean KL", decimal(comparison.mean_kl, 4))
    yield Figure("Largest probability change", decimal(comparison.max_probability_change))
    for each in comparison.crossings:
        line = f"probability {PLAIN_THRESHOLD}" if each.max_error is None else f"the {stated(each.max_error)} threshold"
        yield Figure(f"Crossed {line}", f"{each.entered + each.left:,}", f"{each.entered:,} up, {each.left:,} down")


def _changed_table(comparison: Comparison, count: int, names: tuple[str, str]) -> Table:
    def answer(case: ChangedCase, option: str | None, probability: float | None) -> Cell:
        tone: Tone = "plain" if case.label is None else "good" if option == case.label else "bad"
        return Cell("failed" if option is None else f"{excerpt(option, 60)} {percent(probability, 0)}", tone)

    shown = comparison.changed[:count]
    columns: dict[str, list[str | Cell]] = {
        "Id": [excerpt(case.id, 40) for case in shown],
        "Question": [excerpt(case.question, 40) for case in shown],
        names[0]: [answer(case, case.base_answer, case.base_probability) for case in shown],
        names[1]: [answer(case, case.answer, case.probability) for case in shown],
        "Label": [excerpt(case.label or "", 60) for case in shown],
        "State": ["" if case.state is None else excerpt(case.state, 120) for case in shown],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    asked = {case.question for case in comparison.changed}
    about = f"All are answers to {columns.pop('Question')[0]!r}. " if len(asked) == 1 and "Question" in columns else ""
    caption = f"The first {count:,} of {comparison.flips:,}; --json lists all." if comparison.flips > count else ""
    caption = " ".join(filter(None, (about.strip(), caption, "" if "State" in columns else NO_TEXTS_KEPT)))
    return Table(list(columns), list(zip(*columns.values(), strict=True)), "l" * len(columns), caption)
