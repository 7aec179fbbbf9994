"""A batch job's summary, as a document."""

from decision.batch.summary import BatchSummary
from decision.reports.numbers import counted, percent
from decision.reports.render import Document, Figure, Figures, Finding


def batch_document(summary: BatchSummary) -> Document:
    figures = [
        Figure("Answered", f"{summary.rows - summary.failed:,}", f"{summary.reused:,} from saved progress"),
        Figure("Failed", f"{summary.failed:,}"),
    ]
    if summary.automated is not None and summary.answers:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in summary.reasons.most_common())
        figures.append(Figure("Automated", percent(summary.automated / summary.answers), reasons and f"not: {reasons}"))
    findings = [*(Finding(each, "bad") for each in summary.errors), *(Finding(each, "warn") for each in summary.drift)]
    return Document(counted(summary.rows, "row"), f"in {summary.seconds:,.1f} s", [*findings, Figures(figures)])
