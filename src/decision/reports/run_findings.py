"""What a reader should conclude from a run, in sentences."""

from collections.abc import Iterator

from decision.analysis.confusion import Baselines
from decision.analysis.intervals import Interval
from decision.evaluate.evaluation import LOW_LETTER_MASS
from decision.evaluate.summary import QuestionDetail, Summary
from decision.reports.numbers import counted, decimal, percent, percent_range
from decision.reports.promises import broken_promises
from decision.reports.render import Finding
from decision.reports.wholes import whole_findings
from decision.support.errors import quote, quote_some

_LOW_RISK = 0.05
_FEWEST_AUTOMATED = 20  # With fewer, a single error is already more than that risk.
_SMALL_ECE = 0.02
_MANY_FLIPS = 0.1
_FEWEST_MISSED = 3


def conclusions(summary: Summary) -> list[Finding]:
    """How good the model is."""
    if not summary.metrics.n and not summary.wholes:
        text = "No decision has a label, so accuracy is unknown. The run can still be compared with another."
        return [Finding(text), *_cascade(summary), *_steady_order(summary)]
    return [
        *_accuracy(summary),
        *whole_findings(summary.wholes),
        *_cascade(summary),
        *_calibration(summary),
        *_automation(summary),
        *_wide(summary),
        *_steady_order(summary),
    ]


def cautions(summary: Summary) -> list[Finding]:
    """What is wrong with the model or with this measurement of it."""
    broken = broken_promises(summary.option_thresholds, summary.answer_sets)
    return [*_failures(summary), *broken, *_baselines(summary), *_measurement(summary), *_options(summary)]


def _accuracy(summary: Summary) -> Iterator[Finding]:
    metrics, interval, baselines = summary.metrics, summary.intervals.accuracy, summary.baselines
    if interval and baselines:
        yield Finding(
            f"{metrics.correct:,} of {counted(metrics.n, 'labelled decision')} right: {percent(metrics.accuracy)} "
            f"(95% interval {percent_range(interval)}), against {percent(baselines.best)} for {_guess(baselines)}."
            + " A set of tags is right only if all of it is."
            * any(each.type == "multi" for each in summary.wholes)
        )


def _cascade(summary: Summary) -> Iterator[Finding]:
    info = summary.info
    if (step := info.provenance.cascade) and info.escalated is not None and info.expected:
        share = (
            f"{info.escalated:,} of {counted(info.expected, 'decision')} ({percent(info.escalated / info.expected)})"
        )
        yield Finding(f"{step.to.model} answered {share}, with --cascade-below {step.below:g}.")


def _wide(summary: Summary) -> Iterator[Finding]:
    if summary.wide and (wide := summary.info.provenance.wide_choice):
        yield Finding(
            f"In {counted(summary.wide, 'decision')} the options were read in rounds. Those that drop out share a "
            f"fixed probability of {wide.residual:g}, which is not calibrated, and weighs on log loss when the label "
            "is among them."
        )


def _guess(baselines: Baselines) -> str:
    return "always giving the most common label" if baselines.majority > baselines.chance + 1e-9 else "chance"


def _calibration(summary: Summary) -> Iterator[Finding]:
    metrics, floor, claimed = summary.metrics, summary.ece_noise_floor, summary.mean_probability
    if metrics.ece is None or floor is None or claimed is None:
        return
    figures = f"ECE is {decimal(metrics.ece)}, where a perfectly calibrated model would show {decimal(floor.mean)}"
    if metrics.ece <= floor.p95:
        noise = f"{figures} on average, and up to {decimal(floor.p95)}"
        yield Finding(f"These labels show no miscalibration beyond sampling noise: {noise}.")
    elif metrics.ece <= _SMALL_ECE:
        yield Finding(f"The probabilities are close to calibrated: {figures}.", "good")
    else:
        right = metrics.correct / (metrics.n - metrics.failed)
        if abs(claimed - right) < metrics.ece / 2:
            fault = "miscalibrated, too sure of some answers and not sure enough of others"
        else:
            lean = "overconfident" if claimed > right else "underconfident"
            fault = f"{lean}: its answers claim {percent(claimed)} on average, and {percent(right)} are right"
        yield Finding(f"The model is {fault}. {figures}. Calibrate it before relying on its probabilities.", "warn")


def _automation(summary: Summary) -> Iterator[Finding]:
    n, risk = summary.metrics.n, percent(_LOW_RISK, 0)
    large = [point for point in summary.risk_coverage if round(point.coverage * n) >= _FEWEST_AUTOMATED]
    safe = [point for point in large if point.error <= _LOW_RISK]
    if safe and safe[-1].coverage == 1:
        yield Finding(f"At most {risk} were wrong with no threshold at all. decision calibrate can certify that.")
    elif safe:
        yield Finding(
            f"The most confident {percent(safe[-1].coverage, 0)} of decisions had at most {risk} wrong. That cut was "
            "chosen on these rows, so it flatters the model: decision calibrate certifies one."
        )
    elif large:
        best = min(large, key=lambda point: point.error)
        text = (
            f"No threshold that automates {_FEWEST_AUTOMATED} or more answers was found to keep errors within {risk}. "
            f"The best takes the {round(best.coverage * n):,} most confident, and {percent(best.error)} are wrong."
        )
        # The chart shows these too, and must not seem to say the opposite.
        if few := [point for point in summary.risk_coverage if point.error <= _LOW_RISK]:
            top = round(few[-1].coverage * n)
            text += f" The top {f'{top} are all' if top > 1 else 'one is'} right, but so few can be luck."
        yield Finding(text)


def _steady_order(summary: Summary) -> Iterator[Finding]:
    if (order := summary.info.order_sensitivity) and not order.decisions:
        yield Finding("Order sensitivity was not measured, since no choice between options was answered.")
    elif order and order.flips < _MANY_FLIPS * order.decisions:
        yield Finding(f"Reordering the options changed {order.flips:,} of {counted(order.decisions, 'answer')}.")


def _failures(summary: Summary) -> Iterator[Finding]:
    if summary.failures:
        first = summary.failures[0]
        yield Finding(
            f"{summary.failed:,} of {counted(summary.decisions, 'decision')} failed. A failure counts as wrong, and is "
            f"left out of the other metrics. For case {quote(first.first_id)}: {first.error}",
            "bad",
        )


def _beats(interval: Interval | None, baselines: Baselines | None) -> bool:
    return not interval or not baselines or interval.low > baselines.best


def _baselines(summary: Summary) -> Iterator[Finding]:
    accuracy, baselines = summary.metrics.accuracy, summary.baselines
    if accuracy is None or baselines is None:
        return
    baseline = f"the baseline of {percent(baselines.best)}, which is {_guess(baselines)}"
    if accuracy <= baselines.best + 1e-9:
        yield Finding(f"The model does not beat {baseline}. Describe the options, or try a stronger model.", "bad")
    elif not _beats(summary.intervals.accuracy, baselines):
        yield Finding(f"These labels are too few to show that the model beats {baseline}.", "warn")
    elif weak := [s.value for s in summary.slices.get("question", ()) if not _beats(s.accuracy_interval, s.baselines)]:
        yield Finding(f"The model does not clearly beat the baseline of guessing on {quote_some(weak)}.", "warn")


def _measurement(summary: Summary) -> Iterator[Finding]:
    info = summary.info
    if info.letter_mass is not None and info.letter_mass < LOW_LETTER_MASS:
        yield Finding(
            f"The model puts only {percent(info.letter_mass)} of its probability on the option letters, so it would "
            "rather say something else, such as a thinking tag. Run decision check on it, or try another --prompt.",
            "warn",
        )
    for warning in info.warnings:
        yield Finding(f"In {warning.cases:,} of {counted(summary.cases, 'case')}: {warning.message}", "warn")
    if summary.trained_on:
        text = f"The adapter was trained on {summary.trained_on:,} of these {counted(summary.cases, 'case')}"
        yield Finding(f"{text}, which flatters every figure. Evaluate on rows that it has not seen.", "warn")
    if summary.model_labelled:
        text = (
            f"The labels of {summary.model_labelled:,} of these {counted(summary.cases, 'case')} are a model's answers"
        )
        yield Finding(f"{text}, so accuracy is only agreement with it. They certify nothing.", "warn")
    if info.calibration_overlap:
        yield Finding(
            f"The calibration was fitted on {info.calibration_overlap:,} of these {counted(summary.cases, 'case')}. "
            "This overlap flatters log loss, Brier and ECE: evaluate on rows that it has not seen.",
            "warn",
        )


def _options(summary: Summary) -> Iterator[Finding]:
    if (order := summary.info.order_sensitivity) and order.flips >= _MANY_FLIPS * order.decisions > 0:
        yield Finding(
            f"The order of the options sways the model: reordering them changed {order.flips:,} of "
            f"{counted(order.decisions, 'answer')} ({percent(order.flips / order.decisions)}). --rotations averages "
            "over several orders.",
            "warn",
        )
    missed = []
    for question in summary.questions:
        options = sorted((each for each in question.options if not each.chosen), key=lambda each: -each.labelled)
        if question.never_chosen and (labels := sum(each.labelled for each in options)) >= _FEWEST_MISSED:
            missed.append((labels, question_title(question, summary), [o.option for o in options if o.labelled]))
    if missed:
        labels, title, names = max(missed)
        text = f"Never chosen for {title}, though the label of {labels:,} decisions: {quote_some(names)}."
        more = f" Options go unused in {counted(len(missed) - 1, 'other question')} too." if len(missed) > 1 else ""
        yield Finding(text + more, "warn")


def question_title(question: QuestionDetail, summary: Summary) -> str:
    """A benchmark asks many questions under one name, so there a case tells them apart."""
    shared = sum(each.name == question.name for each in summary.questions) > 1
    return f"{quote(question.name)} of case {quote(question.first_id)}" if shared else quote(question.name)
