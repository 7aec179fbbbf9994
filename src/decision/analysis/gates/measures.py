"""What each kind of gate rule measures, with its interval."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from decision.analysis.automation import automated, wrong_beyond
from decision.analysis.compare.pairing import Pairs, pair_runs
from decision.analysis.echoes import echoes_in_columns
from decision.analysis.gates.evidence import Measure, too_many
from decision.analysis.gates.latency import StoredLatency, own_latency
from decision.analysis.gates.options import measure_macro_f1, measure_option, rows_about
from decision.analysis.gates.paired import measure_pairs
from decision.analysis.gates.rules import DEFAULT_K, KINDS, Rule, Rules
from decision.analysis.gates.wholes import measure_wholes, worst
from decision.analysis.intervals import ece_interval, mean_interval, share_interval
from decision.analysis.metrics import ece, known_mean
from decision.analysis.outcomes import Outcomes, outcomes_of
from decision.analysis.slices import slice_keys, slice_rows
from decision.analysis.wholes.rows import WholeRows
from decision.analysis.wholes.summary import whole_rows
from decision.analysis.wholes.tag_sets import with_whole_sets
from decision.core.scores import Indices
from decision.runs.blocks import Mask
from decision.runs.run import Run
from decision.support.errors import InputError, quote

_WITHOUT_LABELS = ("min_agreement", "min_automated", "max_p95_ms", "max_slowdown")
_FEWEST_AUTOMATED = 20  # One error among fewer is more than 5%.


@dataclass(frozen=True)
class SliceValue:
    """One value of a slice."""

    key: str
    value: str

    def __str__(self) -> str:
        return f"{self.key}={self.value}"


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that a gate is given. Each part is worked out only if a rule asks for it."""

    run: Run
    baseline: Run | None = None
    latency: StoredLatency | None = None  # This and the next stand in for the runs' own timings.
    baseline_latency: StoredLatency | None = None
    _slices: dict[tuple[Outcomes, str], dict[str, Indices]] = field(default_factory=dict, init=False)
    _automated: dict[float, Mask] = field(default_factory=dict, init=False)
    _wholes: dict[int, list[WholeRows]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "run", with_whole_sets(self.run))
        object.__setattr__(self, "baseline", self.baseline and with_whole_sets(self.baseline))

    @cached_property
    def outcomes(self) -> Outcomes:
        return outcomes_of(self.run)

    @cached_property
    def pairs(self) -> Pairs:
        if self.baseline is None:
            raise InputError("needs a run to compare with. Pass --baseline RUN.")
        return pair_runs(self.baseline, self.run)

    @cached_property
    def _unpaired(self) -> Outcomes | None:
        """The baseline's decisions that have no partner."""
        found = self.pairs.base_found
        return outcomes_of(self.baseline).take(~found) if self.baseline and not found.all() else None

    @cached_property
    def _echoed(self) -> set[str]:
        """The questions whose labels are plainly copies of a model's answers."""
        return {name for name, echo in echoes_in_columns(self.run).items() if echo.is_plain}

    @cached_property
    def _has_model_labels(self) -> bool:
        return bool(self._echoed) or any(case.model_labelled for case in self.run.cases)

    def wholes(self, rules: Rules) -> list[WholeRows]:
        if (k := rules.k or DEFAULT_K) not in self._wholes:
            self._wholes[k] = whole_rows(self.run, [k])
        return self._wholes[k]

    def slice_values(self, key: str, rule: Rule, rules: Rules) -> list[str]:
        """For a paired rule also the baseline's, so that a slice which the run has lost is not passed over."""
        values = slice_rows(self.run, self.outcomes, key)
        if (about := KINDS[rule.kind].about) and rule.kind != "min_macro_f1":
            found = (rows.by_slice(self.run, key) for rows in self.wholes(rules) if rows.type == about)
            return list(dict.fromkeys(value for each in found for value in each)) or list(values)
        if rule.option and "=" not in (rule.slice or ""):  # Of all values, only those that its question has.
            own = rows_about(self.run, self.outcomes, rule)
            values = {value: rows for value, rows in values.items() if own[rows].any()} or values
        if rule.is_paired and self.baseline and self._unpaired and key in slice_keys(self.baseline):
            values |= slice_rows(self.baseline, self._unpaired.take(_matter(self._unpaired, rule)), key)
        return list(values)

    def measure(self, rule: Rule, where: SliceValue | None, rules: Rules) -> Measure:
        if not KINDS[rule.kind].about:
            return self._of_decisions(rule, where, rules)
        chosen = (where.key, where.value) if where else None
        found = [*measure_wholes(self.run, self.wholes(rules), rule, chosen, rules)]
        if rule.kind == "min_macro_f1" and (not found or (self._rows_of(rule, where) & self.outcomes.labelled).any()):
            found.append(self._of_decisions(rule, where, rules))
        return worst(found, rule)

    def _of_decisions(self, rule: Rule, where: SliceValue | None, rules: Rules) -> Measure:
        found = self._measure(rule, where, rules)
        if found.doubt or rule.kind in _WITHOUT_LABELS or not self._has_model_labels:
            return found
        rows = self.outcomes.take(self._rows_of(rule, where) & self.outcomes.labelled)
        names = [self.run.blocks[block].name for block in rows.block.tolist()]
        if echoed := self._echoed.intersection(names):
            return replace(found, doubt=f"the labels of {quote(min(echoed))} look like a model's answers")
        by_model = sum(name in self.run.cases[at].model_labelled for name, at in zip(names, rows.case, strict=True))
        doubt = f"{by_model:,} of {len(rows):,} labels are a model's answers"
        return replace(found, doubt=doubt) if too_many(by_model, len(rows)) else found

    def _measure(self, rule: Rule, where: SliceValue | None, rules: Rules) -> Measure:
        level = rules.confidence_level or 0.95
        if rule.is_paired:
            return self._against_baseline(rule, where, rules)
        match rule.kind:
            case "max_p95_ms" | "max_slowdown":
                return self._latency(rule)
            case "min_automated" | "max_automated_error":
                return self._automation(
                    rule, self._rows(self.run, self.outcomes, where), self._error_level(rules), level
                )
        labelled = self.outcomes.take(_labelled(self.outcomes, self._rows_of(rule, where)))
        if rule.option:
            return measure_option(self.run, labelled, rule, level)
        return (
            measure_macro_f1(self.run, labelled, level)
            if rule.kind == "min_macro_f1"
            else _quality(rule, labelled, level)
        )

    def _rows_of(self, rule: Rule, where: SliceValue | None) -> Mask:
        return self._rows(self.run, self.outcomes, where) & rows_about(self.run, self.outcomes, rule)

    def _rows(self, run: Run, outcomes: Outcomes, where: SliceValue | None) -> Mask:
        rows = np.full(len(outcomes), where is None)
        if where:
            if (outcomes, where.key) not in self._slices:
                known = where.key in slice_keys(run)  # A baseline may be older than the slice.
                self._slices[outcomes, where.key] = slice_rows(run, outcomes, where.key) if known else {}
            rows[self._slices[outcomes, where.key].get(where.value, [])] = True
        return rows

    def _against_baseline(self, rule: Rule, where: SliceValue | None, rules: Rules) -> Measure:
        pairs, unpaired, lacking = self.pairs, self._unpaired, 0
        rows = self._rows(pairs.run, pairs.after, where)
        if self.baseline and unpaired:
            lacking = int((self._rows(self.baseline, unpaired, where) & _matter(unpaired, rule)).sum())
        if not rows.any() and not (lacking and len(pairs.after)):
            raise InputError("matches no decision that the run and the baseline share. Evaluate both on the same data.")
        if rows.any() and rule.kind == "max_accuracy_drop":
            rows = _labelled(pairs.after, rows)
        added = self._rows(self.run, self.outcomes, where) & _matter(self.outcomes, rule) & ~pairs.run_found
        return measure_pairs(pairs, rows, rule, rules, lacking=lacking, added=int(added.sum()))

    def _error_level(self, rules: Rules) -> float:
        levels = sorted({threshold.max_error for threshold in self.run.info.thresholds})
        if not levels:
            raise InputError("needs thresholds, and the run was made without any. Pass --calibration FILE.")
        # Whoever limits the automated error to a certified level means that level.
        implied = (
            list({rule.limit for rule in rules.rules if rule.kind == "max_automated_error"} & set(levels)) or levels
        )
        if rules.max_error is None and len(implied) > 1:
            raise InputError(f"needs an error level. Pass --max-error {' or '.join(f'{x:g}' for x in levels)}.")
        return rules.max_error or implied[0]

    def _automation(self, rule: Rule, rows: Mask, max_error: float, level: float) -> Measure:
        outcomes = self.outcomes
        if max_error not in self._automated:
            self._automated[max_error] = automated(self.run, outcomes, self.run.info.thresholds, max_error)
        chosen = self._automated[max_error]
        if other := self.run.info.other_states:
            return Measure(None, doubt=f"{other.cases:,} states were not made as the calibration's were")
        if rule.kind == "min_automated":
            return _share(chosen[rows], outcomes.take(rows), level)
        labelled = outcomes.take(rows := _labelled(outcomes, rows))
        if not len(judged := outcomes.take(rows & chosen)):
            return Measure(None, n=0, doubt="no labelled decision is automated")
        wrong = wrong_beyond(judged, self.run.info.tolerance)
        return replace(_share(wrong, judged, level), doubt=_too_few_automated(labelled, judged, rule))

    def _latency(self, rule: Rule) -> Measure:
        reported = self.latency or self.baseline_latency
        now = self.latency if reported else own_latency(self.run)
        if now is None:
            raise InputError("needs a latency. Pass --latency FILE, from `decision latency --json`.")
        if rule.kind == "max_p95_ms":
            return Measure(now.p95_ms, doubt=now.doubt)
        before = self.baseline_latency if reported else own_latency(self.baseline)
        if before is None:
            raise InputError("needs both latencies, measured alike. Pass --latency FILE and --baseline-latency FILE.")
        alike = now.request_hash == before.request_hash if reported else 2 * len(self.pairs.after) >= self._larger_size
        doubt = now.doubt or before.doubt or (None if alike else "the two were timed on different requests")
        return Measure(now.p95_ms / before.p95_ms, doubt=doubt)

    @property
    def _larger_size(self) -> int:
        return max(self.run.size, self.baseline.size if self.baseline else 0)


def _matter(outcomes: Outcomes, rule: Rule) -> Mask:
    """The decisions that could break a paired rule."""
    return outcomes.labelled | (rule.kind == "min_agreement")


def _too_few_automated(labelled: Outcomes, automated: Outcomes, rule: Rule) -> str | None:
    if too_many(failed := int(labelled.failed.sum()), len(labelled)):
        return f"{failed:,} of {len(labelled):,} decisions failed"
    independent, of = len(np.unique(automated.group)), len(np.unique(labelled.group))
    if independent < min(_FEWEST_AUTOMATED, of / 2) and independent * rule.limit < 1:
        return f"only {independent:,} of {of:,} independent labels are automated, too few to show such a rate"
    return None


def _labelled(outcomes: Outcomes, rows: Mask) -> Mask:
    if not (labelled := rows & outcomes.labelled).any():
        raise InputError("matches no labelled decision. Evaluate labelled data, or use a rule that needs no labels.")
    return labelled


def _share(hits: Mask, outcomes: Outcomes, level: float) -> Measure:
    """A failed decision counts against the share, so it takes most of them to leave the rule undecided."""
    failed = int(outcomes.failed.sum())
    doubt = f"{failed:,} of {len(hits):,} decisions failed" if 2 * failed > len(hits) else None
    return Measure(float(hits.mean()), share_interval(hits, outcomes.group, level), len(hits), doubt)


def _quality(rule: Rule, outcomes: Outcomes, level: float) -> Measure:
    if rule.kind == "min_accuracy":
        return _share(outcomes.correct, outcomes, level)
    judged = outcomes.take(outcomes.judged)
    failed = len(outcomes) - len(judged)
    doubt = f"{failed:,} of {len(outcomes):,} decisions failed, and have no probability to judge" if failed else None
    if rule.kind == "max_ece":
        interval = ece_interval(judged.probability, judged.correct, judged.group, level) if len(judged) else None
        return Measure(ece(judged.probability, judged.correct), interval, len(judged), doubt)
    losses = judged.nll if rule.kind == "max_nll" else judged.brier
    return Measure(known_mean(losses), mean_interval(losses, judged.group, level), len(judged), doubt)
