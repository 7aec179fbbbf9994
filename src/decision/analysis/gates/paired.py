"""The gate rules that compare answers with the baseline's, and when the pairs are too poor for one to pass."""

from collections.abc import Iterator

from decision.analysis.compare.comparison import accuracy_change, agreement_of
from decision.analysis.compare.pairing import Pairs
from decision.analysis.gates.evidence import ROUNDING, Measure, too_many
from decision.analysis.gates.rules import Rule, Rules
from decision.analysis.intervals import Interval
from decision.runs.blocks import Mask


def measure_pairs(pairs: Pairs, rows: Mask, rule: Rule, rules: Rules, *, lacking: int, added: int) -> Measure:
    """Over ``rows`` of the pairs. Of the decisions that the rule is about, the run lacks and has added so many."""
    level = rules.confidence_level or 0.95
    doubt = next(_doubts(pairs, rows, rule, lacking, added), None)
    if not (rows & ~pairs.both_failed).any():
        return Measure(None, n=0, doubt=doubt)
    if rule.kind == "min_agreement":
        agreement = agreement_of(pairs, rows, level)
        return Measure(agreement.share, agreement.interval, agreement.n, doubt)
    change = accuracy_change(pairs, rows, level)
    drop = 0.0 - change.difference
    interval = change.interval and Interval(-change.interval.high, -change.interval.low)
    highest = interval.high if interval and rules.confidence_level else drop
    if hidden := _hidden_drop(pairs, rows):
        cause = "the answers that the baseline failed to give, or whose label or state changed, could hide a drop"
        doubt = doubt or (f"{cause} beyond it" if highest + hidden > rule.limit + ROUNDING else None)
    return Measure(drop, interval, int(rows.sum()), doubt)


def _doubts(pairs: Pairs, rows: Mask, rule: Rule, lacking: int, added: int) -> Iterator[str]:
    paired = int(rows.sum())
    if lacking:  # The rows that a run lacks may be the very ones that it would get wrong.
        yield f"the run lacks {lacking:,} of the baseline's decisions"
    if added > paired:
        yield f"the baseline has only {paired:,} of the run's {paired + added:,} decisions"
    flaws = {
        "failed in the baseline": pairs.before.failed,
        "failed in the run": pairs.after.failed,
        "have another state than in the baseline": pairs.changed_state,
        "have another label than in the baseline": pairs.relabelled & (rule.kind == "max_accuracy_drop"),
    }
    for flaw, flawed in flaws.items():
        if too_many(count := int((flawed & rows).sum()), paired):
            yield f"{count:,} of {paired:,} decisions {flaw}"


def _hidden_drop(pairs: Pairs, rows: Mask) -> float:
    """How much larger the drop would be if the baseline had been right wherever the two cannot be compared."""
    changes = pairs.accuracy_changes
    moved = (pairs.relabelled | pairs.changed_state) & ~pairs.same  # At worst, from right to wrong.
    return float(((changes + 1) * moved + (pairs.before.failed & ~pairs.same & ~moved))[rows].mean())
