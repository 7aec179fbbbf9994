"""Gates: judging a run by rules, so that CI can stop a regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from decision.analysis.compare.cautions import FEW_DECISIONS, pair_cautions, run_cautions
from decision.analysis.gates.evidence import ROUNDING, Measure
from decision.analysis.gates.measures import Evidence, SliceValue
from decision.analysis.gates.rules import KINDS, Rule, Rules
from decision.analysis.gates.wholes import unjudged
from decision.core.provenance import Difference
from decision.runs.run import Run
from decision.support.errors import InputError, located, quote, suggest

Status: TypeAlias = Literal["passed", "failed", "inconclusive"]


@dataclass(frozen=True)
class Verdict:
    rule: Rule
    slice: str | None
    measure: Measure
    status: Status
    reason: str | None = None  # Why it is inconclusive.


@dataclass(frozen=True)
class GateResult:
    verdicts: tuple[Verdict, ...]
    confidence_level: float | None
    unfit: str | None = None  # Why the run fails whatever the rules say. There are no verdicts then.
    warnings: tuple[str, ...] = ()
    differences: tuple[Difference, ...] = ()  # From the baseline's provenance.

    @property
    def status(self) -> Status:
        found = {verdict.status for verdict in self.verdicts}
        return "failed" if self.unfit or "failed" in found else "inconclusive" if "inconclusive" in found else "passed"


def gate_run(evidence: Evidence, rules: Rules) -> GateResult:
    """No rule, or one that matches nothing, is an error: a gate that checks nothing must not pass."""
    if not rules.rules:
        raise InputError("the gate has no rule. Pass --rules FILE, or a flag such as --min-accuracy 0.9.")
    run, baseline = evidence.run, evidence.baseline
    if unfit := _unfit(run):
        return GateResult((), rules.confidence_level, unfit)
    verdicts = []
    for rule in rules.rules:
        with located(f"the rule {rule.title}"):
            slices = _slices(evidence, rule, rules)
        for where in slices:
            with located(f"the rule {rule.title}{f' on {quote(str(where))}' if where else ''}"):
                measure = evidence.measure(rule, where, rules)
            verdicts.append(Verdict(rule, str(where) if where else None, measure, *_judge(rule, measure, rules)))
    differences = baseline.info.provenance.differences(run.info.provenance) if baseline else []
    warnings = tuple(_warnings(evidence, rules, verdicts))
    return GateResult(tuple(verdicts), rules.confidence_level, None, warnings, tuple(differences))


def _unfit(run: Run) -> str | None:
    if not run.complete:
        return f"The run is incomplete: it holds {run.held:,} of {run.info.expected:,} decisions."
    return None if run.failed < run.held else "The run holds no answer."


def _slices(evidence: Evidence, rule: Rule, rules: Rules) -> list[SliceValue | None]:
    if rule.slice is None:
        return [None]
    key, equals, value = (part.strip() for part in rule.slice.partition("="))
    values = evidence.slice_values(key, rule, rules)
    if not values:
        raise InputError("matches no decision. For a rank question, use a rule such as min_ndcg.")
    if equals and value not in values:
        raise InputError(f"no decision has the {key} {quote(value)}. {suggest(value, values)}")
    return [SliceValue(key, each) for each in ([value] if equals else values)]


def _judge(rule: Rule, measure: Measure, rules: Rules) -> tuple[Status, str | None]:
    if measure.value is None:
        return "inconclusive", measure.doubt
    judged: tuple[float, ...] = (measure.value,)
    if rules.confidence_level and KINDS[rule.kind].unit in ("share", "number"):
        if measure.interval is None:
            return "inconclusive", "there are too few independent rows for an interval"
        judged = measure.interval
    within = [(each - rule.limit if rule.is_floor else rule.limit - each) >= -ROUNDING for each in judged]
    if not any(within):
        return "failed", None
    reason = measure.doubt or (None if all(within) else "the interval spans the limit, so it takes more rows")
    return "inconclusive" if reason else "passed", reason


def _warnings(evidence: Evidence, rules: Rules, verdicts: Sequence[Verdict]) -> Iterator[str]:
    run, baseline = evidence.run, evidence.baseline
    if baseline and not any(rule.is_paired or rule.kind == "max_slowdown" for rule in rules.rules):
        yield "No rule compares with the baseline. Add one, such as --max-accuracy-drop 0.01."
    yield from pair_cautions(baseline, run, evidence.pairs) if baseline else run_cautions(run)
    yield from unjudged(run, rules)
    for rule in rules.rules:
        if not rule.is_floor and KINDS[rule.kind].unit == "share" and rule.limit == 1:
            yield f"{rule.title} cannot fail, since 1 means 100%. For 1%, write 0.01."
    if evidence.latency and evidence.baseline_latency and not evidence.latency.measured_like(evidence.baseline_latency):
        yield "The two latencies were measured on different machines or requests."
    if thin := [each for each in verdicts if each.status == "passed" and 0 < (each.measure.n or 0) < FEW_DECISIONS]:
        first = thin[0].rule.title + (f" on {quote(thin[0].slice)}" if thin[0].slice else "")
        more = f", as did {len(thin) - 1:,} more" if len(thin) > 1 else ""
        yield f"{first} passed on fewer than {FEW_DECISIONS} decisions{more}. --confidence-level asks for evidence."
