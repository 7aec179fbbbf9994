"""A gate's rules and settings, from flags and from a TOML file. Imported for ``--help``, so it stays light."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from decision.analysis.option_targets import parse_targets
from decision.support.errors import InputError, located, quote, suggest, within
from decision.support.limits import MAX_OPTIONS


@dataclass(frozen=True)
class Kind:
    subject: str
    unit: Literal["share", "number", "ms", "ratio"]
    help: str
    by_option: bool = False  # Whether its value is Q=OPTION:X, or a list of those.
    about: str | None = None  # The type of compound question that it judges as a whole.


# A name that starts with "min" sets a floor, and the others a ceiling.
KINDS = {
    "min_accuracy": Kind("accuracy", "share", "The lowest accuracy. A failed decision is wrong."),
    "min_precision": Kind(
        "precision", "share", "The lowest share of OPTION's answers that are right. Repeatable.", by_option=True
    ),
    "min_recall": Kind(
        "recall", "share", "The lowest share of OPTION's rows that get that answer. Repeatable.", by_option=True
    ),
    "min_macro_f1": Kind(
        "macro F1", "number", "The lowest F1, averaged over the recurring questions' options or tags.", about="multi"
    ),
    "min_micro_f1": Kind("micro F1", "number", "The lowest F1 of a multi's tags, pooled.", about="multi"),
    "min_ndcg": Kind("nDCG", "number", "The lowest nDCG of a rank's best --k.", about="rank"),
    "min_mrr": Kind("MRR", "number", "The lowest mean reciprocal rank.", about="rank"),
    "min_recall_at_k": Kind(
        "recall at k", "share", "The lowest share of the fitting candidates among a rank's best --k.", about="rank"
    ),
    "max_mean_cost": Kind(
        "mean cost", "number", "The highest mean cost of an act, under any --max-error.", about="act"
    ),
    "max_ece": Kind("ECE", "number", "The highest expected calibration error."),
    "max_nll": Kind("log loss", "number", "The highest log loss."),
    "max_brier": Kind("Brier score", "number", "The highest Brier score."),
    "max_accuracy_drop": Kind("accuracy drop", "share", "The most accuracy lost against --baseline: 0.02 is 2 points."),
    "min_agreement": Kind("agreement", "share", "The lowest share of answers that equal --baseline's."),
    "min_automated": Kind("automated share", "share", "The lowest share of decisions automated at --max-error."),
    "max_automated_error": Kind("automated error", "share", "The highest error rate among the automated decisions."),
    "max_p95_ms": Kind("p95 latency", "ms", "The highest p95 latency, in milliseconds."),
    "max_slowdown": Kind("slowdown", "ratio", "The highest p95 latency over the baseline's: 1.2 is 20% slower."),
}
DEFAULT_K = 10
_SETTINGS = ("confidence_level", "max_error", "k")
_UP_TO_ONE = ("max_ece", "min_macro_f1", "min_micro_f1", "min_ndcg", "min_mrr")


@dataclass(frozen=True)
class Rule:
    kind: str
    limit: float
    slice: str | None = None  # KEY=VALUE, or KEY for each of its values.
    option: str | None = None  # Q=OPTION, for a kind that is by option.

    @property
    def title(self) -> str:
        return f"{self.kind} {self.option}" if self.option else self.kind

    @property
    def is_floor(self) -> bool:
        return self.kind.startswith("min")

    @property
    def is_paired(self) -> bool:
        """Whether it is about the decisions that the run shares with the baseline."""
        return self.kind in ("max_accuracy_drop", "min_agreement")


@dataclass(frozen=True)
class Rules:
    rules: tuple[Rule, ...] = ()
    confidence_level: float | None = None  # None judges the observed values.
    max_error: float | None = None  # The certified level that the automation rules are about.
    k: int | None = None  # How many of a ranking's best the rules look at.

    def overridden_by(self, flags: "Rules") -> "Rules":
        """Both sets of rules. Of two of one kind on one slice, and of two settings, the flag's wins."""
        given = {(rule.title, rule.slice) for rule in flags.rules}
        kept = tuple(rule for rule in self.rules if (rule.title, rule.slice) not in given)
        level, max_error = flags.confidence_level or self.confidence_level, flags.max_error or self.max_error
        return Rules(kept + flags.rules, level, max_error, flags.k or self.k)


def parse_rules(values: Mapping[str, Any]) -> Rules:
    """From the keys at a file's top, or the flags of the same names."""
    values = _normalised(values)
    settings = {name: _number(name, values.pop(name)) for name in _SETTINGS if name in values}
    if (k := settings.pop("k", None)) is not None and not (k.is_integer() and 1 <= k <= MAX_OPTIONS):
        raise InputError(f"expected a whole number from 1 to {MAX_OPTIONS:,}, not {k:g}.", ("k",))
    for name, value in settings.items():
        if not (0.5 if name == "confidence_level" else 0) < value < 1:
            example = 0.95 if name == "confidence_level" else 0.05
            raise InputError(f"expected a fraction such as {example}, not {value:g}.", (name,))
    return Rules(_table(values, top=True), **settings, k=int(k) if k else None)


def read_rules(path: Path) -> Rules:
    import tomllib

    from decision.datasets.documents import read_text

    content = read_text(path)
    with located(str(path)):
        try:
            stored = tomllib.loads(content)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"not valid TOML: {error}.") from None
        tables = stored.pop("rule", [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise InputError("start each further group of rules with [[rule]], in double brackets.")
        found = parse_rules(stored)
        for number, table in enumerate(tables, 1):
            with located(f"[[rule]] {number}"):
                found = replace(found, rules=found.rules + _table(_normalised(table), top=False))
        if not found.rules:
            raise InputError("holds no rule. Add one, such as min_accuracy = 0.9.")
    return found


def _normalised(values: Mapping[str, Any]) -> dict[str, Any]:
    result = {key.replace("-", "_"): value for key, value in values.items() if value is not None}
    if len(result) < sum(value is not None for value in values.values()):
        raise InputError("a key appears both with hyphens and with underscores. Keep one.")
    return result


def _table(values: dict[str, Any], *, top: bool) -> tuple[Rule, ...]:
    given = values.pop("slice", [])
    slices = given if isinstance(given, list | tuple) else [given]
    for where in slices:
        if not isinstance(where, str) or not where.strip():
            raise InputError(f"expected KEY or KEY=VALUE, such as 'question=team', not {quote(where)}.", ("slice",))
    if not values and (slices or not top):
        raise InputError("no rule goes with this slice. Add one, such as min_accuracy." if slices else "holds no rule.")
    return tuple(
        rule for where in slices or [None] for name, value in values.items() for rule in _rules(name, value, where)
    )


def _rules(name: str, value: object, where: str | None) -> list[Rule]:
    if name not in KINDS or not KINDS[name].by_option:
        return [_rule(name, value, where)]
    with within(name):
        return [Rule(name, share, where, option) for option, share in parse_targets(value).items()]


def _rule(name: str, value: object, where: str | None) -> Rule:
    if name in _SETTINGS:
        raise InputError(f"{name} applies to the whole gate. Move it above the first [[rule]].")
    if name not in KINDS:
        raise InputError(f"{quote(name)} is not a rule. {suggest(name, [*KINDS, 'slice', 'rule', *_SETTINGS])}")
    limit, unit = _number(name, value), KINDS[name].unit
    highest = 1 if unit == "share" or name in _UP_TO_ONE else 2 if name == "max_brier" else math.inf
    lowest = {"max_accuracy_drop": -1, "max_mean_cost": -math.inf}.get(name, 0)  # A negative one demands a gain.
    if not lowest <= limit <= highest:
        hint = " Write a percentage as a fraction: 0.9 for 90%." if highest == 1 < limit else ""
        raise InputError(f"expected {lowest} to {highest}, not {limit:g}.{hint}", (name,))
    if where and unit in ("ms", "ratio"):
        raise InputError("latency is measured on whole requests, so it takes no slice.", (name,))
    return Rule(name, limit, where)


def _number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
        raise InputError(f"expected a finite number, not {quote(value)}.", (name,))
    return float(value)
