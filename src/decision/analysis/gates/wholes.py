"""The gate rules about multi, rank and act questions as wholes."""

from collections.abc import Iterator, Sequence

import numpy as np

from decision.analysis.gates.evidence import Measure, too_many
from decision.analysis.gates.rules import DEFAULT_K, KINDS, Rule, Rules
from decision.analysis.intervals import Interval
from decision.analysis.wholes.actions import cost_at
from decision.analysis.wholes.rows import WholeRows
from decision.core.scores import Indices
from decision.runs.run import Run
from decision.support.errors import InputError, quote

_EXAMPLES = {"rank": "--min-ndcg", "act": "--max-mean-cost"}


def measure_wholes(
    run: Run, wholes: Sequence[WholeRows], rule: Rule, where: tuple[str, str] | None, rules: Rules
) -> Iterator[Measure]:
    """One for each question of the rule's type that has rows in the slice ``where``, a key and a value."""
    for rows in wholes:
        if rows.type == KINDS[rule.kind].about:
            chosen = rows.by_slice(run, where[0]).get(where[1]) if where else rows.every
            if chosen is not None:
                yield _measure(run, rows, chosen, rule, rules)


def worst(measures: Sequence[Measure], rule: Rule) -> Measure:
    """So that a rule holds only if it holds for each question."""
    if not measures:
        raise InputError(f"matches no labelled {KINDS[rule.kind].about} question. Evaluate data that has one.")
    doubt = next((each.doubt for each in measures if each.doubt), None)
    if not (known := [each for each in measures if each.value is not None]):
        return measures[0]
    pick = min if rule.is_floor else max
    found = pick(known, key=lambda each: each.value or 0.0)
    bounds = [each.interval for each in known if each.interval]
    interval = Interval(*map(pick, zip(*bounds, strict=True))) if len(bounds) == len(known) else None
    return Measure(found.value, interval, found.n, doubt)


def unjudged(run: Run, rules: Rules) -> Iterator[str]:
    """No other rule sees a ranking, or what an action costs."""
    names = {whole.type: name for name, whole, _ in run.wholes}
    names |= {"rank": run.rankings[0].name} if run.rankings else {}
    for kind in sorted((names.keys() & _EXAMPLES.keys()) - {KINDS[rule.kind].about for rule in rules.rules}):
        subject = "the ranking" if kind == "rank" else "the cost of"
        yield f"No rule judges {subject} {quote(names[kind])}. Add one, such as {_EXAMPLES[kind]}."


def _measure(run: Run, rows: WholeRows, chosen: Indices, rule: Rule, rules: Rules) -> Measure:
    names = {
        "min_ndcg": f"ndcg_at_{rules.k or DEFAULT_K}",
        "min_recall_at_k": f"recall_at_{rules.k or DEFAULT_K}",
        "max_mean_cost": cost_at(rules.max_error),
    }
    figures = rows.figures(chosen, rules.confidence_level or 0.95)
    if (figure := figures.get(names.get(rule.kind, rule.kind.removeprefix("min_")))) is None:
        if rows.type == "act":
            needs = "an action that defers, and a calibration at that level"
            raise InputError(f"under --max-error, {quote(rows.name)} needs {needs}. Add those, or leave the flag out.")
        return Measure(None, n=0, doubt="no tag is a label or is selected")
    by_model = sum(rows.name in run.cases[case].model_labelled for case in rows.case[chosen].tolist())
    flaws = {"rows failed": int(np.sum(rows.failed[chosen])), "labels are a model's answers": by_model}
    doubts = (f"{count:,} of {len(chosen):,} {flaw}" for flaw, count in flaws.items() if too_many(count, len(chosen)))
    return Measure(figure.value, figure.interval, len(chosen), next(doubts, None))
