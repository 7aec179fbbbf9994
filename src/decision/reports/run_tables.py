"""The tables and sections of a run's report."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from decision.evaluate.suite_metrics import JevBenchMetrics
from decision.evaluate.summary import QuestionDetail, Slice, Summary
from decision.reports.numbers import UNDEFINED, counted, decimal, decimal_range, percent, percent_range
from decision.reports.provenance import NO_TEXTS_KEPT
from decision.reports.render import Bar, Beside, Cell, Facts, Matrix, Paragraph, Part, Section, Table
from decision.reports.render.text import excerpt
from decision.reports.run_findings import question_title
from decision.support.errors import quote, quote_some

_SLICES_SHOWN = 50
_QUESTIONS_OPEN = 4
_CONFUSIONS_SHOWN = 12
_LARGEST_MATRIX = 16  # Columns. More are not readable on a phone.
_MOST_CONFUSED = 12
_WHY_NO_TEXTS = {"quoted": "", "left_out": "The texts are left out, as --no-text asks.", "not_kept": NO_TEXTS_KEPT}


def _share(share: float | None, interval: tuple[float, float] | None = None) -> Cell:
    return Cell(percent(share), bar=None if share is None else Bar(share, interval))


def slice_table(key: str, slices: Sequence[Slice]) -> Table:
    shown = sorted(slices, key=lambda each: -each.metrics.n)[:_SLICES_SHOWN]
    guessable = any(each.baselines for each in shown)
    rows: list[list[str | Cell]] = [
        [
            excerpt(each.value, 60),
            f"{each.metrics.n:,}",
            _share(each.metrics.accuracy, each.accuracy_interval),
            percent_range(each.accuracy_interval),
            *([percent(each.baselines.best if each.baselines else None)] if guessable else []),
            decimal(each.metrics.nll),
            decimal(each.metrics.ece),
        ]
        for each in sorted(shown, key=lambda each: each.metrics.accuracy or 0)
    ]
    header = [
        key[:1].upper() + key[1:],
        "Labels",
        "Accuracy",
        "95% interval",
        *(["Baseline"] if guessable else []),
        "Log loss",
        "ECE",
    ]
    caption = f"The {len(shown)} largest of {len(slices):,}." if len(shown) < len(slices) else ""
    return Table(header, rows, caption=caption)


def reliability_table(summary: Summary) -> Table:
    rows = [
        [f"{each.low:.1f} to {each.high:.1f}", f"{each.count:,}", percent(each.probability), percent(each.accuracy)]
        for each in summary.reliability
    ]
    return Table(["Probability", "Answers", "Mean probability", "Right"], rows)


def score_section(summary: Summary) -> Iterator[Section]:
    by_question = {each.value: each.metrics for each in summary.slices.get("question", ())}
    alone = summary.questions[0].name if len(summary.questions) == 1 else "(all)"
    rows = [
        [excerpt(name, 60), decimal(each.score_mae, 2), percent(each.score_within_one), decimal(each.score_kappa, 2)]
        for name, each in (by_question or {alone: summary.metrics}).items()
        if each.score_mae is not None
    ]
    if rows:
        header = ["Question", "Mean error", "Within one level", "Weighted kappa"]
        caption = "The error is the expected level's, in levels. Kappa is 1 for perfect answers, and 0 for chance."
        yield Section("Scores", [Table(header, rows[:_SLICES_SHOWN], caption=caption)])


def suite_section(summary: Summary) -> Iterator[Section]:
    if (suite := summary.suite_metrics) is None:
        return
    if isinstance(suite, JevBenchMetrics):
        title, pairs = "By JevBench's own definitions", suite.paraphrase_consistency
        facts = {
            "Accuracy": f"{percent(suite.accuracy)} ({suite.n_correct:,} of {suite.n:,})",
            "Macro accuracy": percent(suite.macro_accuracy),
            "Brier": decimal(suite.brier_mean),
            "ECE": decimal(suite.ece),
            "Score MAE": decimal(suite.ordinal_mae),
            "Paraphrase agreement": f"{pairs.agree:,} of {counted(pairs.both_valid, 'pair')}" if pairs.pairs else "",
        }
        note = "A tie goes to the alphabetically first label, and macro accuracy averages the families."
    else:
        title = "On Typed Decisions"
        facts = {
            "Accuracy": percent(suite.accuracy),
            "KL": decimal(suite.kl),
            "Brier": decimal(suite.brier),
            "Total variation": decimal(suite.tv),
            "ECE": decimal(suite.ece),
            "Score MAE": decimal(suite.score_mae),
        }
        note = "Accuracy and ECE (10 bins) are against gold.label. The data set publishes no formulas for the others."
    if summary.info.data.partial:
        note += " The suite is partial, so compare these only with figures for the same part."
    shown = [(label, value) for label, value in facts.items() if value not in ("", UNDEFINED)]
    yield Section(title, [Facts(shown), Paragraph(note)])


def question_sections(summary: Summary) -> Iterator[Section]:
    sections = [
        Section(
            f"{question_title(question, summary)}: {counted(question.decisions, 'decision')}",
            list(_question(question)),
            folded=len(summary.questions) > _QUESTIONS_OPEN,
        )
        for question in summary.questions
    ]
    if sections:
        yield Section("Answers by option", sections, detail=True)


def _option(option: str, legend: Mapping[str, str]) -> str:
    return f"{option}: {excerpt(legend[option], 24)}" if option in legend else excerpt(option, 60)


def _question(question: QuestionDetail) -> Iterator[Part]:
    if question.instructions:
        yield Paragraph(excerpt(question.instructions))
    if question.never_chosen:
        yield Paragraph(f"Never chosen: {quote_some(question.never_chosen, 40)}.")
    is_multi = question.type == "multi"  # Its options are tags, and its confusions are between whole sets.
    if len(question.options) <= _LARGEST_MATRIX and not is_multi:
        yield Beside([*_matrix(question, [each.option for each in question.options]), _option_table(question)])
        return
    if mistakes := [each for each in question.confusions if each.label != each.answer]:
        labelled = Counter({each.option: each.labelled for each in question.options if not is_multi})
        for each in question.confusions if is_multi else ():
            labelled[each.label] += each.count
        rows = [
            [excerpt(each.label, 60), excerpt(each.answer, 60), f"{each.count:,} of {labelled[each.label]:,}"]
            for each in mistakes[:_CONFUSIONS_SHOWN]
        ]
        yield Section("Most frequent confusions", [Table(["Label", "Answered as", "Times"], rows, "llr")])
    if not is_multi:
        yield from _matrix(question, _most_confused(question))
    yield Section("Every tag" if is_multi else "Every option", [_option_table(question)], folded=True)


def _most_confused(question: QuestionDetail) -> list[str]:
    """The options of the most frequent mistakes, each pair side by side."""
    options: dict[str, None] = {}
    for each in question.confusions:
        if each.label != each.answer and len(options.keys() | {each.label, each.answer}) <= _MOST_CONFUSED:
            options |= dict.fromkeys((each.label, each.answer))
    return list(options)


def _matrix(question: QuestionDetail, options: Sequence[str]) -> Iterator[Matrix]:
    if not (question.confusions and options):
        return
    is_part, cells = len(options) < len(question.options), Counter[tuple[str, str | None]]()
    for each in question.confusions:
        cells[each.label, each.answer if each.answer in options else None] += each.count
    counts = [[cells[label, answer] for answer in (*options, *[None] * is_part)] for label in options]
    caption = f"The {len(options)} of {len(question.options):,} options that are confused most. " * is_part
    caption += "Blue is right and orange wrong. A darker cell holds more of its row."
    yield Matrix([_option(option, question.legend) for option in options], counts, caption, "(any other)" * is_part)


def _option_table(question: QuestionDetail) -> Table:
    if not any(each.labelled for each in question.options):
        shares: list[list[str | Cell]] = [
            [_option(each.option, question.legend), f"{each.chosen:,}", _share(each.chosen / question.decisions)]
            for each in question.options
        ]
        return Table(["Option", "Chosen", "Share"], shares)
    rows: list[list[str | Cell]] = [
        [
            _option(each.option, question.legend),
            f"{each.labelled:,}",
            f"{each.chosen:,}",
            percent(each.precision),
            percent(each.recall),
            decimal(each.f1, 2),
        ]
        for each in question.options
    ]
    return Table(["Option", "Labels", "Chosen", "Precision", "Recall", "F1"], rows)


def error_sections(summary: Summary) -> Iterator[Section]:
    if errors := summary.confident_errors:
        columns = {
            "Case": [excerpt(each.id, 40) for each in errors],
            "Question": [excerpt(each.question, 40) for each in errors] if "question" in summary.slices else None,
            "Text": [excerpt(each.state) for each in errors] if any(e.state is not None for e in errors) else None,
            "Label": [_option(each.label, each.legend) for each in errors],
            "Answer": [_option(each.answer, each.legend) for each in errors],
            "Probability": [percent(each.probability) for each in errors],
        }
        shown = {title: cells for title, cells in columns.items() if cells}
        table = Table(list(shown), list(zip(*shown.values(), strict=True)), "r".rjust(len(shown), "l"))
        why = [Paragraph(reason)] if (reason := _WHY_NO_TEXTS[summary.texts]) else []
        note = Paragraph("Read these first: they show wrong labels and unclear options as well as the model's faults.")
        yield Section("Most confident errors", [note, *why, table], detail=True)
    if summary.failures:
        rows = [[excerpt(each.error), quote(each.first_id), f"{each.decisions:,}"] for each in summary.failures]
        yield Section("Failures", [Table(["Cause", "First case", "Decisions"], rows, "llr")], detail=True)


def metrics_section(summary: Summary) -> Iterator[Section]:
    metrics, intervals, baselines, soft = summary.metrics, summary.intervals, summary.baselines, summary.soft_metrics
    if baselines is None:
        return
    floor = summary.ece_noise_floor
    noise = f" Noise alone gives {decimal(floor.mean)}, and up to {decimal(floor.p95)}." if floor else ""
    rows = [
        ["Accuracy", percent(metrics.accuracy), percent_range(intervals.accuracy), "A failed decision is wrong."],
        ["Chance", percent(baselines.chance), "", "Picking an option at random."],
        ["Majority", percent(baselines.majority), "", "Giving each recurring question its most common label."],
        ["Macro-F1", decimal(summary.macro_f1), "", "F1 averaged over the recurring questions' options. 1 is best."],
        ["Log loss", decimal(metrics.nll), decimal_range(intervals.nll), "Mean −ln of the label's probability."],
        ["Brier", decimal(metrics.brier), decimal_range(intervals.brier), "Squared error over all options, 0 to 2."],
        [
            "ECE",
            decimal(metrics.ece),
            decimal_range(intervals.ece),
            f"Probability against accuracy, in 10 bins.{noise}",
        ],
        ["Score MAE", decimal(metrics.score_mae), decimal_range(intervals.score_mae), "Levels off, on average."],
        [
            "Within one level",
            percent(metrics.score_within_one),
            percent_range(intervals.score_within_one),
            "Of a score's label.",
        ],
        ["Weighted kappa", decimal(metrics.score_kappa), "", "A score's agreement beyond chance, by squared distance."],
    ]
    if soft:
        over = f"Against {counted(soft.n, 'soft label')}."
        figures = {"Soft KL": soft.kl, "Soft total variation": soft.tv, "Soft Brier": soft.brier}
        rows += [[name, decimal(value), "", over] for name, value in figures.items()]
    caption = "Intervals count the cases that share a group or a state as one piece of evidence."
    table = Table(
        ["Metric", "Value", "95% interval", "Meaning"], [r for r in rows if r[1] != UNDEFINED], "lrrl", caption
    )
    yield Section("All metrics", [table], detail=True)
