"""The report of ``decision calibrate``."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from decision.calibrate.certificates import Certificate
from decision.calibrate.fitting import Calibrated, Quality
from decision.calibrate.temperatures import FOLDS
from decision.calibrate.thresholds import fewest_labels
from decision.core.calibration import Guarantees
from decision.reports.charts import reliability_chart
from decision.reports.numbers import UNDEFINED, counted, decimal, percent, stated
from decision.reports.promises import option_json, option_sentences, promise_sections, rounded_up, set_sentences
from decision.reports.provenance import model_facts
from decision.reports.render import Bar, Cell, Charts, Document, Facts, Finding, Part, Section, Table
from decision.reports.render.files import check_report_path
from decision.reports.render.text import excerpt
from decision.runs.run import RunInfo
from decision.support.errors import InputError, located

_MOST_SENTENCES = 12
_CAVEAT = (
    "Each threshold holds with 95% confidence, for this model and wording, on traffic like the labelled rows. "
    "Calibrate again when any of these changes."
)
_OF_TAGS = (
    "A row of tags is automated by its whole set. Each tag's yes or no also has a threshold of its own, for "
    "certified_tags in an answer. The figures below count each tag as a decision."
)


def report_path(out: Path, named: Path | None) -> Path:
    """Where the report goes. A file there is replaced only if it is an earlier report."""
    path = named or out.with_suffix(".html")
    with located("--report"):
        if path.resolve() == out.resolve():
            raise InputError(f"{path} is also --out. Name another file.")
        check_report_path(path)
    return path


def calibration_json(result: Calibrated) -> dict[str, Any]:
    stored = result.calibration.model_dump(mode="json", include={"temperatures", "questions", *Guarantees.model_fields})
    certificates = [{k: v for k, v in asdict(each).items() if k != "questions"} for each in result.certificates]
    quality = {"before": asdict(result.before), "after": asdict(result.after)}
    return {
        "format": 1,
        **stored,
        **quality,
        "temperatures_changed": _has_changed(result),
        "certificates": certificates,
        "option_certificates": list(map(option_json, result.options)),
        "sets": list(map(asdict, result.set_figures)),
        "warnings": result.warnings,
    }


def calibration_document(result: Calibrated, info: RunInfo) -> Document:
    ranked = sorted(result.certificates, key=lambda each: (each.min_probability is None, -each.max_error))
    charts = [reliability_chart({name: quality.reliability for name, quality in _qualities(result).items()})]
    doubts: list[Part] = [Finding(warning, "warn") for warning in result.warnings]
    least = [each.min_probability for each in ranked] + [each.threshold.min_probability for each in result.options]
    has_tags = any(each.of == "tag" for each in ranked)
    parts: list[Part] = [
        *option_sentences(result.options, result.option_figures),
        *map(_sentence, [each for each in ranked if each.of != "tag"][:_MOST_SENTENCES]),
        *([Finding(_OF_TAGS)] if has_tags else []),
        *([Finding(_CAVEAT)] if any(each is not None for each in least) else []),
        *set_sentences(result.set_figures),
        *_uncounted(result),
        *_effect(result),
        *([Section("Check the labels", doubts, detail=True)] if doubts else []),  # The terminal has them as warnings.
        Section("Before and after" if _has_changed(result) else "Quality", [_quality_table(result), Charts(charts)]),
        Section("Temperatures", [_temperature_table(result)]),
        Section("Thresholds", [_threshold_table(result)], detail=len(ranked) <= _MOST_SENTENCES and not has_tags),
        *promise_sections(result.option_figures, result.set_figures, detail=True),
        Section("Model", [Facts(model_facts(info.provenance))], detail=True),
    ]
    labels = counted(result.before.metrics.n, "labelled decision")
    return Document("Calibration", f"{info.provenance.model} on {info.data.name}, {labels}", parts)


def _subject(certificate: Certificate) -> str:
    if certificate.of == "set" and not certificate.pooled:
        return f"the whole sets of '{excerpt(certificate.name, 60)}'"
    return f"the one-off {certificate.name} questions" if certificate.pooled else f"'{excerpt(certificate.name, 60)}'"


def _sentence(certificate: Certificate) -> Finding:
    wrong = f"off by more than {counted(certificate.tolerance, 'level')}" if certificate.tolerance else "wrong"
    lead, subject = f"At most {stated(certificate.max_error)} {wrong}", _subject(certificate)
    if certificate.min_probability is not None:
        least = rounded_up(certificate.min_probability)
        share = f"{percent(certificate.automated, 0)} of {subject} at probability ≥ {least}"
        if certificate.pooled:
            return Finding(f"{lead}: {share}, taken together. That certifies none of them alone.")
        stricter = "".join(
            f" To keep its precision, '{excerpt(option, 40)}' "
            + ("is not automated at this level." if own is None else f"needs {rounded_up(own)}.")
            for option, own in certificate.by_option.items()
        )
        return Finding(f"{lead}: automate {share}.{stricter}", "good")
    missing = fewest_labels(certificate.max_error) - certificate.independent
    if certificate.more_labels is None and missing > 0:
        remedy = f"It takes at least {counted(missing, 'more label')}, with fewer mistakes than these show"
    elif certificate.more_labels is None:
        remedy = "Even its surest answers are wrong too often, so more labels like these would not help"
    else:
        more, have = counted(certificate.more_labels, "more label"), f"{certificate.independent:,}"
        remedy = f"It takes about {more} beyond these {have}, if they go as well"
    return Finding(f"{lead}: nothing is certified for {subject}. {remedy}.", "warn")


def _uncounted(result: Calibrated) -> Iterator[Finding]:
    by_question = {each.questions: each for each in result.certificates if each.of != "tag"}.values()
    counting, labels = sum(each.independent for each in by_question), sum(each.labels for each in by_question)
    if counting < labels:
        yield Finding(
            f"{counting:,} of the {labels:,} labels count towards a threshold. Rows that share a group or a state "
            "count once, and unfamiliar, blank and failed ones are never automated."
            + " Nor are those that an option's threshold holds back."
            * bool(result.options)
        )
    if any(each.copies_decide for each in result.certificates):
        yield Finding(
            "A threshold must also hold on the rows as they occur, copies included, and here that is the stricter "
            "test. If a few texts fill much of the traffic, answer those by rule and calibrate on the others."
        )


def _has_changed(result: Calibrated) -> bool:
    return any(each.before != each.after for each in result.temperatures)


def _qualities(result: Calibrated) -> dict[str, Quality]:
    """Where nothing changes, "after" tells only of temperatures that some folds chose, and that were not kept."""
    return {"before": result.before, "after": result.after} if _has_changed(result) else {"value": result.before}


def _effect(result: Calibrated) -> Iterator[Finding]:
    before, after = result.before, result.after if _has_changed(result) else result.before
    if not _has_changed(result):
        yield Finding("No other temperature did better on held-out rows, so the probabilities stay as they were.")
    else:
        loss = f"{decimal(before.metrics.nll)} to {decimal(after.metrics.nll)}"
        error = f"{decimal(before.metrics.ece)} to {decimal(after.metrics.ece)}"
        text = f"On held-out rows, the temperatures take log loss from {loss} and ECE from {error}."
        if (after.metrics.nll or 0) >= (before.metrics.nll or 0):
            text += " They bring no clear gain, and the thresholds hold all the same."
        yield Finding(text)
    if after.noise_floor and after.metrics.ece is not None and after.metrics.ece > max(after.noise_floor.p95, 0.02):
        yield Finding(
            f"An ECE of {decimal(after.metrics.ece)} remains, more than noise explains, so do not take the "
            "probabilities at face value. The thresholds do not depend on it."
        )
    if failed := after.metrics.failed:
        yield Finding(f"{counted(failed, 'decision')} failed, and could be neither fitted nor automated.", "warn")


def _quality_table(result: Calibrated) -> Table:
    def column(quality: Quality) -> dict[str, str]:
        metrics, floor = quality.metrics, quality.noise_floor
        return {
            **({"Loss on soft labels": decimal(quality.target_loss)} if result.soft else {}),
            "Log loss": decimal(metrics.nll),
            "Brier score": decimal(metrics.brier),
            "ECE": decimal(metrics.ece),
            "ECE from noise alone": decimal(floor.mean if floor else None),
            "Accuracy": percent(metrics.accuracy),
        }

    columns = {name.capitalize(): column(quality) for name, quality in _qualities(result).items()}
    rows = [[metric, *(each[metric] for each in columns.values())] for metric in column(result.before)]
    caption = f"After is out of fold: each of {FOLDS} folds is judged under temperatures chosen on the others."
    return Table(["Metric", *columns], rows, caption=caption * _has_changed(result))


def _temperature_table(result: Calibrated) -> Table:
    rows = [
        [each.type, excerpt(each.question or "(all)", 60), f"{each.labels:,}", f"{each.before:g}", f"{each.after:g}"]
        for each in result.temperatures
    ]
    caption = "Above 1 softens an overconfident model, and below 1 sharpens a modest one. The likeliest option stays."
    return Table(["Type", "Question", "Labels", "Before", "After"], rows, "llrrr", caption)


def _threshold_table(result: Calibrated) -> Table:
    rows: list[list[str | Cell]] = [
        [
            _subject(each) if each.pooled else excerpt(each.name, 60),
            stated(each.max_error),
            f"{each.independent:,}",
            UNDEFINED if each.min_probability is None else rounded_up(each.min_probability),
            Cell(percent(each.automated), bar=Bar(each.automated)),
            percent(each.error),
            UNDEFINED if each.more_labels is None else f"{each.more_labels:,}",
        ]
        for each in result.certificates
    ]
    header = ["Question", "Max error", "Labels counted", "Threshold", "Automated", "Observed error", "More labels"]
    return Table(header, rows)
