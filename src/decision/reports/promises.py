"""Option thresholds and answer sets, as the reports of a calibration and of a run show them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Any

from decision.analysis.promises import OptionFigures, SetFigures
from decision.calibrate.options import OptionCertificate
from decision.calibrate.thresholds import fewest_labels
from decision.core.calibration import OptionThreshold
from decision.reports.numbers import UNDEFINED, counted, decimal, percent, percent_range, stated
from decision.reports.render import Finding, Section, Table
from decision.reports.render.text import excerpt

_MOST_SENTENCES = 12


def rounded_up(probability: float) -> str:
    """So that a reader who copies it stays within the certificate, and with more digits close to 1."""
    return _rounded(probability, 1 - probability, ROUND_CEILING)


def _rounded_down(probability: float) -> str:
    """The safe side for a recall and for a set, with more digits close to 0 and to 1."""
    return _rounded(probability, min(probability, 1 - probability), ROUND_FLOOR)


def _rounded(probability: float, gap: float, rounding: str) -> str:
    digits = max(2, 1 - math.floor(math.log10(max(gap, 1e-11))))
    return f"{Decimal(str(probability)).quantize(Decimal(10) ** -digits, rounding):f}"


def option_json(record: OptionCertificate | OptionFigures) -> dict[str, Any]:
    fields = asdict(record)
    del fields["threshold"]
    return record.threshold.model_dump(mode="json") | fields


def promise_text(threshold: OptionThreshold) -> str:
    kind = "precision" if threshold.min_precision else "recall"
    return f"{stated(threshold.target)} {kind} for '{excerpt(threshold.option, 40)}'"


def _lead(threshold: OptionThreshold) -> str:
    return f"{promise_text(threshold)} in '{excerpt(threshold.name, 40)}'"


def _least(threshold: OptionThreshold) -> str:
    if threshold.min_probability is None:
        return UNDEFINED
    return (rounded_up if threshold.min_precision else _rounded_down)(threshold.min_probability)


def option_sentences(certificates: Sequence[OptionCertificate], figures: Sequence[OptionFigures]) -> Iterator[Finding]:
    """What was certified, or what it would take."""
    for certificate in certificates[:_MOST_SENTENCES]:
        threshold = certificate.threshold
        share = percent(next((each.automated for each in figures if each.threshold == threshold), None), 0)
        if threshold.min_probability is None:
            held = "that option is never automated" if threshold.min_precision else "no other option is automated"
            yield Finding(f"{_lead(threshold)}: not certified, so {held}. {_remedy(certificate)}.", "warn")
        elif threshold.min_precision:
            text = f"automate {share} of that option's answers, at probability ≥ {_least(threshold)}"
            yield Finding(f"{_lead(threshold)}: {text}.", "good")
        else:
            text = f"where its probability is ≥ {_least(threshold)}, no other option is automated"
            yield Finding(f"{_lead(threshold)}: {text}. That leaves {share} of the answers to automate.", "good")


def _remedy(certificate: OptionCertificate) -> str:
    threshold, have = certificate.threshold, certificate.independent
    rows = "labelled rows that get that answer" if threshold.min_precision else "rows with that label"
    missing = fewest_labels(threshold.max_error) - have
    if certificate.more_labels is None and missing > 0:
        return f"It takes at least {missing:,} more {rows}, with fewer mistakes than these {have:,} show"
    if certificate.more_labels is None:
        return "Even its surest answers are wrong too often, so more labels like these would not help"
    text = f"It takes about {certificate.more_labels:,} more {rows} beyond these {have:,}"
    in_all = f", or some {certificate.more_rows:,} more random rows" if certificate.more_rows else ""
    return text + in_all + ", if they go as well" * bool(threshold.min_precision)


def set_sentences(figures: Sequence[SetFigures]) -> Iterator[Finding]:
    for each in figures[:_MOST_SENTENCES]:
        lead = f"{stated(each.coverage)} sets for '{excerpt(each.name, 40)}'"
        if each.min_probability is None:
            fewest = math.ceil(each.coverage / (1 - each.coverage) - 1e-9)
            remedy = f"They take at least {counted(fewest, 'independent label')}"
            yield Finding(f"{lead}: not calibrated, so each is every option. {remedy}.", "warn")
        else:
            held = f"{percent(each.covered)} of {counted(each.labels, 'label')} are in their set"
            size = f"a set has {each.mean_size:.2f} options on average"
            luck = f"On new rows, at least {percent(each.least_coverage)} with 95% confidence"
            yield Finding(f"{lead}: {held}, and {size}. {luck}.")


def broken_promises(options: Sequence[OptionFigures], sets: Sequence[SetFigures]) -> Iterator[Finding]:
    """Those whose whole interval falls short."""
    found = [(_lead(each.threshold), each.threshold.target, each.observed, each.interval) for each in options]
    found += [
        (f"{stated(s.coverage)} coverage for '{excerpt(s.name, 40)}'", s.least_coverage, s.covered, s.interval)
        for s in sets
    ]
    broken = [(lead, value, interval) for lead, target, value, interval in found if interval and interval.high < target]
    for lead, value, interval in broken[:_MOST_SENTENCES]:
        shown = f"these rows show {percent(value)} (95% interval {percent_range(interval)})"
        yield Finding(f"The calibration promises {lead}, but {shown}. Calibrate on rows like these.", "bad")


def promise_sections(
    options: Sequence[OptionFigures], sets: Sequence[SetFigures], *, detail: bool
) -> Iterator[Section]:
    if options:
        rows = [
            [
                excerpt(each.threshold.name, 40),
                promise_text(each.threshold),
                _least(each.threshold),
                f"{each.n:,}",
                percent(each.observed),
                percent_range(each.interval),
                percent(each.automated),
            ]
            for each in options
        ]
        header = ["Question", "Promise", "Threshold", "Rows", "Observed", "95% interval", "Automated"]
        caption = (
            "Without an error level. A precision counts the option's automated answers, and a recall misses the rows "
            "that are automated as another option."
        )
        yield Section("Option thresholds", [Table(header, rows, "llrrrrr", caption)], detail=detail)
    if sets:
        rows = [
            [
                excerpt(each.name, 40),
                stated(each.coverage),
                UNDEFINED if each.min_probability is None else _rounded_down(each.min_probability),
                f"{each.labels:,}",
                percent(each.covered),
                percent_range(each.interval),
                decimal(each.mean_size, 2),
            ]
            for each in sets
        ]
        header = ["Question", "Coverage", "Threshold", "Labels", "Covered", "95% interval", "Mean size"]
        yield Section("Answer sets", [Table(header, rows)], detail=detail)
        yield Section("Answer sets by label", list(map(_by_label, sets)), detail=True)


def _by_label(figures: SetFigures) -> Section:
    rows = [
        [excerpt(each.option, 60), f"{each.labels:,}", percent(each.covered), decimal(each.mean_size, 2)]
        for each in sorted(figures.by_option, key=lambda each: each.covered)
    ]
    caption = "The coverage is promised over all rows, so one option may get less."
    table = Table(["Label", "Labels", "Covered", "Mean size"], rows, caption=caption)
    return Section(f"'{excerpt(figures.name, 40)}' at {stated(figures.coverage)}", [table], folded=True)
