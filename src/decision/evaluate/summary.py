"""Everything that a run's report says, as numbers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np

from decision.analysis import confusion, metrics
from decision.analysis.confusion import Baselines, Confusion, OptionCounts
from decision.analysis.intervals import Interval, ece_interval, mean_interval, share_interval
from decision.analysis.metrics import Metrics, NoiseFloor, ReliabilityBin, RiskPoint, known_mean, metrics_of
from decision.analysis.outcomes import Outcomes, outcomes_of, run_log_probabilities
from decision.analysis.promises import OptionFigures, SetFigures, option_figures, set_figures
from decision.analysis.slices import BUILT_IN, is_category, require_slice, slice_rows, slice_values
from decision.analysis.wholes.summary import WholeSummary, summarise_wholes
from decision.analysis.wholes.tag_sets import with_whole_sets
from decision.analysis.wholes.tags import tag_counts
from decision.core.calibration import Guarantees
from decision.core.questions import Question, as_text
from decision.core.scores import Indices
from decision.evaluate.suite_metrics import SoftMetrics, SuiteMetrics, soft_metrics, suite_metrics
from decision.runs.blocks import Block
from decision.runs.run import Run, RunInfo
from decision.runs.set_blocks import SetBlock
from decision.support.limits import MAX_SLICE_VALUES
from decision.support.memory import collector_paused
from decision.support.values import Json

_QUESTIONS_DETAILED = 30
_ERRORS_SHOWN = 20
_FAILURES_SHOWN = 10


@dataclass(frozen=True)
class Intervals:
    """95%, clustered by group."""

    accuracy: Interval | None
    nll: Interval | None
    brier: Interval | None
    ece: Interval | None
    score_mae: Interval | None
    score_within_one: Interval | None


@dataclass(frozen=True)
class Slice:
    value: str
    metrics: Metrics
    accuracy_interval: Interval | None
    baselines: Baselines | None


@dataclass(frozen=True)
class QuestionDetail:
    name: str
    type: str
    fingerprint: str
    first_id: str  # Of a case that asks it.
    instructions: str | None  # None also when the text is withheld.
    legend: dict[str, str]  # A score's levels by index, unless the text is withheld.
    decisions: int
    labelled: int
    correct: int
    options: tuple[OptionCounts, ...]
    never_chosen: tuple[str, ...]
    confusions: tuple[Confusion, ...]


@dataclass(frozen=True)
class WrongAnswer:
    id: str
    question: str
    label: str
    answer: str
    legend: dict[str, str]
    probability: float
    state: Json  # None when the text is withheld.


@dataclass(frozen=True)
class Failure:
    error: str
    decisions: int
    first_id: str


@dataclass(frozen=True)
class Summary:
    info: RunInfo
    cases: int
    trained_on: int  # Cases that an adapter in force was fitted on.
    model_labelled: int  # Cases whose file shows a label to be a model's answer.
    wide: int  # Decisions that were read in rounds.
    decisions: int
    failed: int  # Unlabelled decisions included, unlike ``metrics.failed``.
    metrics: Metrics
    macro_f1: float | None
    mean_probability: float | None  # Of the labelled decisions' answers, or of all answers where there are no labels.
    intervals: Intervals
    ece_noise_floor: NoiseFloor | None
    baselines: Baselines | None
    soft_metrics: SoftMetrics | None
    suite_metrics: SuiteMetrics | None
    reliability: tuple[ReliabilityBin, ...]
    risk_coverage: tuple[RiskPoint, ...]
    slices: dict[str, tuple[Slice, ...]]
    questions: tuple[QuestionDetail, ...]  # The recurring ones.
    confident_errors: tuple[WrongAnswer, ...]
    failures: tuple[Failure, ...]  # The most frequent.
    option_thresholds: tuple[OptionFigures, ...]  # These and the next are of the calibration in force.
    answer_sets: tuple[SetFigures, ...]
    wholes: tuple[WholeSummary, ...]  # Of the multi, rank and act questions that have labels.
    texts: Literal["quoted", "left_out", "not_kept"]  # Whether states are quoted, or else why not.


@collector_paused()
def summarise(run: Run, *, slices: Sequence[str] = (), text: bool = True) -> Summary:
    """``slices`` adds to those that are found by themselves. Without ``text``, no state or instruction is quoted."""
    kept = any(case.state is not None for case in run.cases)
    text = text and kept
    run = with_whole_sets(run)
    log_p = run_log_probabilities(run)
    outcomes = outcomes_of(run, log_p)
    judged, recurring = outcomes.take(outcomes.judged), confusion.recurring_rows(run)
    by_question = {block: outcomes.take(rows) for block, rows in recurring.items()}
    options = {block: _option_counts(run.blocks[block], its) for block, its in by_question.items()}
    in_force = Guarantees() if run.info.other_states else run.info  # No threshold holds for other states.
    scores = judged.take(~np.isnan(judged.level))
    largest = sorted(sorted(recurring, key=lambda block: -len(recurring[block]))[:_QUESTIONS_DETAILED])
    return Summary(
        info=run.info,
        cases=len(run.cases),
        trained_on=sum(case.trained_on for case in run.cases),
        model_labelled=sum(bool(case.model_labelled) for case in run.cases),
        wide=sum(len(block) for block in run.blocks if block.scores.rounds),
        decisions=run.held,
        failed=run.failed,
        metrics=metrics_of(outcomes),
        macro_f1=confusion.macro_f1(options.values()),
        mean_probability=known_mean((judged if len(judged) else outcomes).probability),
        intervals=Intervals(
            accuracy=_accuracy_interval(outcomes),
            nll=_from_zero(mean_interval(judged.nll, judged.group)),
            brier=_from_zero(mean_interval(judged.brier, judged.group)),
            ece=ece_interval(judged.probability, judged.correct, judged.group),
            score_mae=_from_zero(mean_interval(np.abs(judged.level - judged.gold), judged.group)),
            score_within_one=share_interval(metrics.within_one(scores), scores.group),
        ),
        ece_noise_floor=metrics.ece_noise_floor(run, judged),
        baselines=confusion.baselines(outcomes, recurring),
        soft_metrics=soft_metrics(run, log_p),
        suite_metrics=suite_metrics(run, outcomes, log_p),
        reliability=metrics.reliability(judged.probability, judged.correct),
        risk_coverage=metrics.risk_coverage(outcomes),
        slices={key: _slices(run, outcomes, key, recurring) for key in _slice_keys(run, slices)},
        questions=tuple(_detail(run, block, by_question[block], options[block], text) for block in largest),
        confident_errors=_confident_errors(run, judged, text),
        failures=_failures(run),
        option_thresholds=tuple(option_figures(run, outcomes, log_p, in_force)),
        answer_sets=tuple(set_figures(run, log_p, in_force)),
        wholes=summarise_wholes(run, slices),
        texts="quoted" if text else "left_out" if kept else "not_kept",
    )


def _option_counts(block: Block, outcomes: Outcomes) -> tuple[OptionCounts, ...]:
    if isinstance(block, SetBlock):
        return tag_counts([block])
    return confusion.option_counts(outcomes, block.question.option_ids)


def _accuracy_interval(outcomes: Outcomes) -> Interval | None:
    return share_interval(outcomes.correct[outcomes.labelled], outcomes.group[outcomes.labelled])


def _from_zero(interval: Interval | None) -> Interval | None:
    return interval._replace(low=max(0.0, interval.low)) if interval else None


def _slice_keys(run: Run, wanted: Sequence[str]) -> list[str]:
    known = slice_values(run)
    for key in wanted:
        require_slice(key, known)
    found = [
        key
        for key, values in known.items()
        if 1 < len(values) <= MAX_SLICE_VALUES and (key in BUILT_IN or is_category(len(values), len(run.cases)))
    ]
    return list(dict.fromkeys([*found, *wanted]))


def _slices(run: Run, outcomes: Outcomes, key: str, recurring: dict[int, Indices]) -> tuple[Slice, ...]:
    parts = ((value, outcomes.take(rows)) for value, rows in slice_rows(run, outcomes, key).items())
    return tuple(
        # A slice of cases may well share one label, so guessing is a baseline only for a question or a type.
        Slice(
            value,
            metrics_of(part),
            _accuracy_interval(part),
            confusion.baselines(part, recurring) if key in BUILT_IN else None,
        )
        for value, part in parts
        if part.labelled.any()
    )


def _detail(run: Run, index: int, outcomes: Outcomes, options: tuple[OptionCounts, ...], text: bool) -> QuestionDetail:
    block = run.blocks[index]
    return QuestionDetail(
        name=block.name,
        type=block.question.type,
        fingerprint=block.question.fingerprint,
        first_id=run.cases[block.case[0]].id,
        instructions=as_text(block.question.instructions) if text else None,
        legend=_legend(block.question) if text else {},
        decisions=len(block),
        labelled=int(outcomes.labelled.sum()),
        correct=int(outcomes.correct.sum()),
        options=options,
        never_chosen=tuple(each.option for each in options if not each.chosen and not block.failed.all()),
        confusions=confusion.confusions(outcomes, block.question.option_ids),
    )


def _legend(question: Question) -> dict[str, str]:
    return {each.id: each.description for each in question.options if each.description and question.type == "score"}


def _confident_errors(run: Run, judged: Outcomes, text: bool) -> tuple[WrongAnswer, ...]:
    wrong = judged.take(~judged.correct)
    errors = []
    for row in np.argsort(-wrong.probability, kind="stable")[:_ERRORS_SHOWN]:
        block, case = run.blocks[wrong.block[row]], run.cases[wrong.case[row]]
        label, answer = (block.question.option_ids[option] for option in (wrong.gold[row], wrong.answer[row]))
        state, legend = (case.state, _legend(block.question)) if text else (None, {})
        errors.append(WrongAnswer(case.id, block.name, label, answer, legend, float(wrong.probability[row]), state))
    return tuple(errors)


def _failures(run: Run) -> tuple[Failure, ...]:
    counts: Counter[str] = Counter()
    first: dict[str, int] = {}
    by_block = (zip(block.case.tolist(), block.errors, strict=True) for block in run.blocks)
    for case, error in chain(*by_block, ((each.case, each.error) for each in run.rankings)):
        if error is not None:
            counts[error] += 1
            first[error] = min(case, first.get(error, case))
    return tuple(Failure(error, n, run.cases[first[error]].id) for error, n in counts.most_common(_FAILURES_SHOWN))
