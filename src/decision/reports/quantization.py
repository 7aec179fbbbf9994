"""The report of ``decision quantize``."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from decision.analysis.compare.comparison import CLEAR_MARGIN, Comparison
from decision.quantize.findings import Measured, Study
from decision.reports.comparison import comparison_json, comparison_parts
from decision.reports.numbers import UNDEFINED, counted, decimal, percent, percent_range
from decision.reports.provenance import run_facts
from decision.reports.quantization_verdict import reason, rule, verdict_findings
from decision.reports.render import Bar, Cell, Document, Facts, Finding, Paragraph, Part, Section, Table
from decision.reports.render.files import reports_in, write_document

_CASES_IN_FILE = 200


def study_json(study: Study) -> dict[str, Any]:
    comparison, layers = study.comparison, study.layers

    def both(figure: Callable[[Measured], object]) -> dict[str, object]:
        return {"before": figure(study.base), "after": figure(study.quantized)}

    return {
        "format": 1,
        "verdict": study.verdict,
        "verdict_reason": reason(study),
        "verdict_rule": rule(study),
        "accuracy_drop": {key: value for key, value in asdict(study.loss).items() if key != "verdict"},
        "recipe": study.recipe,
        "emulated": study.emulated,
        "hardware": study.hardware,
        "passed": study.passed,
        "failed": study.failed,
        **_headline(comparison),
        "answered_alike": study.answered_alike,
        "agreement_interval": comparison.agreement.interval,
        "clear_agreement": comparison.clear_agreement.share,
        "agreement_by_margin": [asdict(band) for band in study.margins],
        "batching_noise": both(lambda side: _headline(side.batching)),
        "weight_bytes": both(lambda side: side.weight_bytes),
        "peak_memory_bytes": both(lambda side: side.peak_bytes),
        "decisions_per_second": both(lambda side: side.decisions_per_second),
        "speedup": study.speedup,
        "layers": {**asdict(layers), "skipped": sum(map(len, layers.skipped.values())), "reasons": layers.skipped},
        "runs": both(lambda side: str(side.folder)),
        "provenance": both(lambda side: side.info.provenance.model_dump()),
        "saved": study.saved and str(study.saved),
        "comparison": comparison_json(comparison),
    }


def study_document(study: Study, *, cases: int) -> Document:
    """``cases`` is how many of the changed answers to list."""
    base, info = study.base.info, study.quantized.info
    title = f"{study.recipe}{' (emulated)' if study.emulated else ''} against {base.provenance.precision}"
    decisions = counted(study.comparison.paired, "decision")
    own = "under the checkpoint's own temperatures" if info.temperatures.by_type else "uncalibrated"
    calibration = "under the given calibration" if study.calibrated else own
    parts: list[Part] = [
        *verdict_findings(study),
        *_findings(study),
        *comparison_parts(study.comparison, cases=cases, names=(base.provenance.precision or "Base", study.recipe)),
        Section("By margin", [_margin_table(study)], detail=True),
        Section("Noise floor", [_noise_table(study)]),
        Section("Size and speed", [_cost_table(study)]),
        Section("Layers", list(_layer_parts(study)), detail=True),
        Section("Provenance", [Facts([*run_facts(info), ("Hardware", study.hardware)])], detail=True),
    ]
    return Document(title, f"{base.provenance.model} on {info.data.name}, {decisions}, {calibration}", parts)


def write_study_reports(study: Study) -> None:
    write_document(study_document(study, cases=_CASES_IN_FILE), *reports_in(study.folder), as_json=study_json(study))


def _headline(comparison: Comparison) -> dict[str, float | None]:
    return {
        "decisions": comparison.paired,
        "agreement": comparison.agreement.share,
        "flips": comparison.flips,
        "mean_kl": comparison.mean_kl,
        "max_probability_change": comparison.max_probability_change,
    }


def _findings(study: Study) -> Iterator[Finding]:
    comparison, clear = study.comparison, study.comparison.clear_agreement
    clear_flips = round(clear.n * (1 - (clear.share or 0)))
    changed = f"{comparison.flips:,} of {counted(comparison.paired, 'answer')} changed"
    if (labelled := comparison.labelled) and comparison.flips:
        changed += f": {labelled.right_to_wrong:,} from right to wrong, and {labelled.wrong_to_right:,} the other way"
    base = study.base.info.provenance.precision or "the base"
    margin = f"where {base}'s margin, its answer's lead in probability over the runner-up, is {CLEAR_MARGIN} or more"
    yield Finding(f"{changed}. Of the {clear.n:,} {margin}, {clear_flips:,} changed.")
    if study.failed:
        both = f"{study.failed_in_both:,} of them in both precisions"
        yield Finding(f"{counted(study.failed, 'decision')} failed, {both}. The runs hold the causes.", "bad")
    if study.base_answers == 1 and comparison.paired > 1:
        remedy = "Go by the KL, which measures how far the probabilities moved."
        yield Finding(f"The model always picks the same letter, so agreement shows little. {remedy}", "warn")
    if study.emulated:
        yield Finding(f"This hardware has no {study.recipe} kernels. Their arithmetic was emulated, and not timed.")
    elif study.speedup:
        speed = f"{study.recipe} ran at {study.speedup:.2f}× the speed of {study.base.info.provenance.precision}."
        yield Finding(speed, "plain" if study.speedup > 1 else "warn")


def _margin_table(study: Study) -> Table:
    rows: list[list[str | Cell]] = []
    for band in study.margins:
        found = band.agreement
        share = Cell(percent(found.share), bar=None if found.share is None else Bar(found.share, found.interval))
        rows.append([f"{band.low:g} to {band.high:g}", f"{found.n:,}", share, percent_range(found.interval)])
    caption = "Answers with a small margin are close to a tie, so rounding changes them first."
    return Table(["Margin", "Decisions", "Same answer", "95% interval"], rows, caption=caption)


def _noise_table(study: Study) -> Table:
    def row(name: str, found: Comparison) -> list[str]:
        figures = (UNDEFINED if x is None else f"{x:.2g}" for x in (found.mean_kl, found.max_probability_change))
        return [name, f"{found.paired:,}", f"{found.flips:,}", *figures]

    base = study.base.info.provenance.precision
    rows = [
        row(f"{base}, batched or alone", study.base.batching),
        row(f"{study.recipe}, batched or alone", study.quantized.batching),
        row(f"{study.recipe} against {base}", study.comparison),
    ]
    caption = "The first row is what changes without any quantisation."
    return Table(["Compared", "Decisions", "Changed", "Mean KL", "Largest change"], rows, caption=caption)


def _cost_table(study: Study) -> Table:
    def row(name: str, before: float, after: float, show: Callable[[float], str]) -> list[str]:
        return [name, show(before), show(after), f"{after / before:.2f}×"]

    base, quantized = study.base, study.quantized
    rows = [
        row("Weights", base.weight_bytes, quantized.weight_bytes, _megabytes),
        row("Peak memory", base.peak_bytes, quantized.peak_bytes, _megabytes),
    ]
    caption = (
        "The base's run is reused: its peak is from the sample, and speed is not compared." if study.reused else ""
    )
    if base.decisions_per_second and quantized.decisions_per_second:
        rows.append(row("Decisions a second", base.decisions_per_second, quantized.decisions_per_second, _rate))
        caption = f"On {study.hardware}."
    return Table(["", base.info.provenance.precision or "Base", study.recipe, "Ratio"], rows, caption=caption)


def _layer_parts(study: Study) -> Iterator[Part]:
    layers = study.layers
    share = percent(layers.converted_bytes / layers.bf16_bytes)
    skipped = sum(map(len, layers.skipped.values()))
    yield Paragraph(
        f"{counted(layers.converted, 'layer')} converted, to {share} of their bf16 bytes; {skipped:,} skipped."
    )
    rows = [[reason, f"{len(names):,}", names[0]] for reason, names in layers.skipped.items()]
    yield Table(["Skipped as", "Matrices", "Such as"], rows, "lrl")


def _megabytes(size: float) -> str:
    return f"{size / 1e6:,.{0 if size >= 1e7 else 2}f} MB"


def _rate(value: float) -> str:
    return decimal(value, 2)
