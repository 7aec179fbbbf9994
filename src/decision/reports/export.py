"""The report of ``decision export``."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from decision.loading.export_folder import NO_LEVEL, ExportedQuestion
from decision.reports.calibration import calibration_document, calibration_json
from decision.reports.comparison import comparison_json, comparison_parts
from decision.reports.numbers import counted, stated
from decision.reports.render import Document, Finding, Part, Section, Table
from decision.support.storage import size_text

if TYPE_CHECKING:
    from decision.export.workflow import Exported

_CASES_SHOWN = 5
_POOR_AGREEMENT = 0.95


def export_json(exported: "Exported") -> dict[str, Any]:
    export = exported.export
    return {
        "format": 1,
        "folder": str(exported.folder),
        "bytes": exported.size,
        "provenance": export.provenance.model_dump(mode="json"),
        "calibrated": export.calibrated,
        "min_probability": {name: each.min_probability for name, each in export.questions.items()},
        "max_probability_change": (
            exported.comparison.max_probability_change if exported.comparison else exported.largest_change
        ),
        "comparison": exported.comparison and comparison_json(exported.comparison),
        "calibration": exported.calibrated and calibration_json(exported.calibrated),
    }


def export_document(exported: "Exported") -> Document:
    export, comparison = exported.export, exported.comparison
    rows = [
        [name, f"{len(each.options):,}", "a head" if each.has_head else "the model", _levels(each)]
        for name, each in export.questions.items()
    ]
    parts: list[Part] = [
        *_findings(exported),
        Table(["Question", "Options", "Answered by", "Certified at"], rows, "lrll"),
    ]
    if comparison:
        parts.append(Section("int8 against float32", comparison_parts(comparison, cases=_CASES_SHOWN)))
    if calibrated := exported.calibrated:
        findings = [
            each for each in calibration_document(calibrated, calibrated.run).parts if isinstance(each, Finding)
        ]
        parts.append(Section("Certified again, in int8", findings))
    precision = export.provenance.quantization or "float32"
    return Document("Export", f"{exported.folder}, {precision}, {size_text(exported.size)}", parts)


def _findings(exported: "Exported") -> Iterator[Finding]:
    if comparison := exported.comparison:
        poor = comparison.flips > (1 - _POOR_AGREEMENT) * comparison.paired
        changed = f"int8 changed {comparison.flips:,} of {counted(comparison.paired, 'answer')}."
        yield Finding(changed + " Consider leaving out --int8." * poor, "warn" if poor else "good")
    else:
        change = f"{exported.largest_change:.1g}"
        yield Finding(f"Loaded back, the folder repeats the model's probabilities on probes, within {change}.", "good")
    if not exported.export.calibrated:
        remedy = "Run decision calibrate on the model, and export again."
        yield Finding(f"Its probabilities are not calibrated, and it has no thresholds. {remedy}", "warn")


def _levels(question: ExportedQuestion) -> str:
    errors, sets = (
        " and ".join(stated(float(level)) for level, least in levels.items() if least is not None)
        for levels in (question.min_probability, question.set_probability)
    )
    by_option = any(least is not None for least in question.by_answer.get(NO_LEVEL, {}).values())
    found = [errors and f"{errors} error", "its option thresholds" * by_option, sets and f"{sets} coverage"]
    return "; ".join(filter(None, found)) or "nothing"
