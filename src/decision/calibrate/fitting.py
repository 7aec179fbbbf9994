"""Calibrating a run: its temperatures, their effect out of fold, and its certificates."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from decision.analysis.metrics import Metrics, NoiseFloor, ReliabilityBin, ece_noise_floor, metrics_of, reliability
from decision.analysis.outcomes import outcomes_of
from decision.analysis.profiles import drift_reference
from decision.analysis.promises import OptionFigures, SetFigures, option_figures, set_figures
from decision.calibrate.certificates import Certificate, certify_questions, label_warnings
from decision.calibrate.labelled import LabelledDecisions, labelled_rows
from decision.calibrate.options import OptionCertificate, OptionEvidence
from decision.calibrate.promises import Promises
from decision.calibrate.sets import fit_sets
from decision.calibrate.tag_sets import as_whole_sets, with_set_certificates
from decision.calibrate.temperatures import FOLDS, HIGHEST, LOWEST, SHARED, fit_type, loss_curves
from decision.core.calibration import Calibration, Guarantees, QuestionTemperature, Threshold
from decision.core.questions import QuestionType
from decision.core.scores import Floats, Round, Scores, Temperatures, log_probabilities
from decision.loading.calibrations import FILE_NAME
from decision.runs.blocks import Block
from decision.runs.run import Run, RunInfo
from decision.support.errors import InputError
from decision.support.storage import read_object, require_room

logger = logging.getLogger(__name__)

DEFAULT_MAX_ERRORS = (0.01, 0.05)

_TYPES: tuple[QuestionType, ...] = ("choice", "noul", "score")
_FEWEST_FOR_OWN = 30  # Independent labels, before a question may have a temperature of its own.


@dataclass(frozen=True)
class FittedTemperature:
    type: QuestionType
    question: str | None  # None for the type's own.
    labels: int
    before: float
    after: float


@dataclass(frozen=True)
class Quality:
    metrics: Metrics
    target_loss: float  # The cross-entropy that the fit minimises. It is the log loss unless targets are soft.
    noise_floor: NoiseFloor | None
    reliability: tuple[ReliabilityBin, ...]


@dataclass(frozen=True)
class Calibrated:
    run: RunInfo
    calibration: Calibration
    temperatures: tuple[FittedTemperature, ...]
    soft: bool
    before: Quality
    after: Quality  # Each row under temperatures that were fitted and chosen without its fold.
    certificates: tuple[Certificate, ...]
    warnings: tuple[str, ...]  # About the labels.
    options: tuple[OptionCertificate, ...] = ()
    option_figures: tuple[OptionFigures, ...] = ()  # These and the next are on the rows that they were fitted on.
    set_figures: tuple[SetFigures, ...] = ()


def check_levels(max_errors: Sequence[float]) -> None:
    for level in max_errors:
        if not 1e-6 <= level < 1:
            raise InputError(f"--max-error takes a fraction such as 0.05, not {level:g}.")


def calibration_place(out: Path) -> Path:
    """The file that ``out`` names or, for a folder, would hold. Only an earlier calibration of ours is replaced."""
    path = out / FILE_NAME if out.is_dir() or not (out.suffix or out.exists()) else out
    try:
        ours = not path.exists() or {"format", "provenance", "temperatures", "fitted_on"} <= read_object(path).keys()
    except InputError:
        ours = False
    if not ours:
        raise InputError(f"{path}: exists and is not a calibration of ours, so it was left alone. Name another --out.")
    require_room(path)
    return path


def calibrate_run(
    run: Run, max_errors: Sequence[float] = DEFAULT_MAX_ERRORS, *, soft: bool = False, promises: Promises | None = None
) -> Calibrated:
    """Fit on the labelled decisions. With ``soft``, temperatures fit a row's label distribution where it has one."""
    check_levels(max_errors)
    promises = promises or Promises()
    asked = {block.question.fingerprint: block for block in run.blocks}
    rows = labelled_rows(run)
    run = rows.run
    if soft and all(block.soft is None for block in run.blocks):
        raise InputError("--soft-labels needs label distributions, and this data has none. Leave the flag out.")
    # Temperatures that were fitted on these very rows would win every comparison with held-out ones.
    start = Temperatures() if run.info.calibration_overlap else run.temperatures
    targets = [_targets(block, soft) for block in run.blocks]
    fitted, shared, own, held_out = _fit(rows, _curves(run.blocks, targets), start)
    by_type = {kind: start.by_type[kind] for kind in _TYPES if kind in start.by_type}
    by_size = {} if run.info.calibration_overlap else run.info.temperatures.by_size
    refitted = {block.question.fingerprint for block in run.blocks if block.question.type in shared}
    kept = {key: value for key, value in start.by_question.items() if key in asked and key not in refitted}
    own = {key: QuestionTemperature(name=asked[key].name, temperature=value) for key, value in kept.items()} | own
    if (run.info.provenance.adapter or "").startswith("head:"):
        # A head's logits say nothing of the letters, which answer every other question of its type.
        seen = ((block.name, block.question) for block in run.blocks if block.question.type in shared)
        own = {q.fingerprint: QuestionTemperature(name=name, temperature=shared[q.type]) for name, q in seen} | own
        shared = {}
    calibration = Calibration(
        provenance=run.info.provenance,
        state_recipe=run.info.data.state_recipe,
        temperatures=by_type | shared,
        by_size={kind: sizes for kind, sizes in by_size.items() if kind not in shared},
        questions=own,
        fitted_on=tuple(sorted({run.cases[case].state_hash for case in rows.outcomes.case.tolist()})),
    )
    calibration = calibration.model_copy(update={"drift_reference": drift_reference(run, calibration.in_force)})
    log_p = _under(run, calibration.in_force)
    outcomes = outcomes_of(run, log_p)
    wholes = as_whole_sets(rows, calibration) if run.wholes else replace(rows, outcomes=outcomes)
    warnings = tuple(label_warnings(wholes, wholes.outcomes))
    for warning in warnings:
        logger.warning("%s", warning)
    evidence = OptionEvidence(rows, outcomes, log_p)
    options = evidence.certify(promises.options)
    by_option = tuple(each.threshold for each in options)
    found = certify_questions(
        rows, outcomes, sorted(set(max_errors)), tolerance=promises.tolerance, options=by_option, evidence=evidence
    )
    found = with_set_certificates(found, wholes, sorted(set(max_errors)))
    parts = {part for name, whole, _ in run.wholes for part in whole.named_parts(name)}
    plain = {block.question.fingerprint for block in run.blocks if block.name not in parts}
    certified = Guarantees(
        thresholds=tuple(map(_threshold, found)),
        option_thresholds=by_option,
        answer_sets=tuple(each for each in fit_sets(rows, outcomes, promises.coverages) if each.questions[0] in plain),
    )
    calibration = calibration.model_copy(update=certified.guarantees())
    by_block = np.split(held_out, np.cumsum([len(block) for block in run.blocks])[:-1])
    out_of_fold = [_by_row(block, temperatures) for block, temperatures in zip(run.blocks, by_block, strict=True)]
    return Calibrated(
        run=run.info,
        calibration=calibration,
        temperatures=tuple(fitted),
        soft=soft,
        before=_quality(run, _under(run, start), targets),
        after=_quality(run, out_of_fold, targets),
        certificates=found,
        warnings=warnings,
        options=options,
        option_figures=tuple(option_figures(run, outcomes, log_p, calibration)),
        set_figures=tuple(set_figures(run, log_p, calibration)),
    )


def _threshold(found: Certificate) -> Threshold:
    return Threshold(
        max_error=found.max_error,
        questions=found.questions,
        # A pool's error rate says nothing of any one question in it, so its threshold is only reported.
        min_probability=None if found.pooled else found.min_probability,
        tolerance=found.tolerance,
        by_option=found.by_option,
    )


def _targets(block: Block, soft: bool) -> Floats:
    """[rows, options]"""
    hard = (block.gold[:, None] == np.arange(len(block.question.options))).astype(np.float64)
    return np.where(np.isnan(block.soft), hard, block.soft) if soft and block.soft is not None else hard


def _curves(blocks: Sequence[Block], targets: Sequence[Floats]) -> Floats:
    """[decisions, nodes]. Blocks of one layout are computed together, since a benchmark has a block a row."""
    alike: dict[object, list[int]] = {}
    for number, block in enumerate(blocks):
        alike.setdefault(block.scores.layout, []).append(number)
    curves: dict[int, Floats] = {}
    for numbers in alike.values():
        whole = loss_curves(_end_to_end([blocks[n].scores for n in numbers]), np.vstack([targets[n] for n in numbers]))
        curves.update(zip(numbers, np.split(whole, np.cumsum([len(blocks[n]) for n in numbers])[:-1]), strict=True))
    return np.vstack([curves[number] for number in range(len(blocks))])


def _end_to_end(stacks: Sequence[Scores]) -> Scores:
    rounds = tuple(
        Round(np.vstack([each.logits for each in same]), same[0].sizes, np.vstack([each.kept for each in same]))
        for same in zip(*(scores.rounds for scores in stacks), strict=True)
    )
    return replace(stacks[0], logits=np.vstack([scores.logits for scores in stacks]), rounds=rounds)


def _fit(
    rows: LabelledDecisions, curves: Floats, start: Temperatures
) -> tuple[list[FittedTemperature], dict[QuestionType, float], dict[str, QuestionTemperature], Floats]:
    """What to report, the temperatures by type and by fingerprint, and each row's out-of-fold temperature."""
    fitted, shared, own, held_out = [], {}, {}, np.ones(len(curves))
    in_force = np.array([start.of(block.question) for block in rows.run.blocks])[rows.outcomes.block]
    enough = [number for number, each in enumerate(rows.recurring) if each.groups >= _FEWEST_FOR_OWN]
    questions = np.where(np.isin(rows.question, enough), rows.question, SHARED)
    for kind in _TYPES:
        if not (mask := (rows.type == kind) & ~rows.outcomes.failed).any():
            continue
        alike = len(set(in_force[mask])) == 1
        before = float(in_force[mask][0]) if alike else start.by_type.get(kind, 1.0)
        folds = np.unique(rows.group[mask], return_inverse=True)[1] % FOLDS
        fit, held_out[mask] = fit_type(curves[mask], questions[mask], folds, in_force[mask])
        fitted.append(FittedTemperature(kind, None, int(mask.sum()), before, fit.shared or before))
        if fit.shared or (in_force[mask] == start.by_type.get(kind, 1.0)).all():
            shared[kind] = fit.shared or before
        for number, temperature in fit.own.items():
            question, labels = rows.recurring[number], int((questions[mask] == number).sum())
            own[question.fingerprint] = QuestionTemperature(name=question.name, temperature=temperature)
            its_before = start.by_question.get(question.fingerprint, before)
            fitted.append(FittedTemperature(kind, question.name, labels, its_before, temperature))
    for each in fitted:
        _warn_at_bound(each)
    return fitted, shared, own, held_out


def _warn_at_bound(fitted: FittedTemperature) -> None:
    causes = {
        LOWEST: "as happens when every labelled row is right. Label harder rows before you trust its probabilities",
        HIGHEST: "as happens when the model does no better than chance. Try another model or other wording",
    }
    if fitted.after in causes:
        subject = fitted.type if fitted.question is None else repr(fitted.question)
        logger.warning("the temperature of %s is at its bound of %g, %s.", subject, fitted.after, causes[fitted.after])


def _under(run: Run, temperatures: Temperatures) -> list[Floats]:
    return [log_probabilities(block.scores, temperatures.of(block.question)) for block in run.blocks]


def _by_row(block: Block, temperatures: Floats) -> Floats:
    """Log-probabilities with a temperature a row, of which only a few differ."""
    result = np.empty((len(block), len(block.question.options)))
    for temperature in set(temperatures.tolist()):
        rows = temperatures == temperature
        result[rows] = log_probabilities(block.scores, temperature)[rows]
    return result


def _quality(run: Run, log_p: Sequence[Floats], targets: Sequence[Floats]) -> Quality:
    outcomes = outcomes_of(run, log_p)
    judged = outcomes.take(outcomes.judged)
    losses = np.concatenate([-(target * each).sum(axis=1) for target, each in zip(targets, log_p, strict=True)])
    bins = reliability(judged.probability, judged.correct)
    return Quality(metrics_of(outcomes), float(np.nanmean(losses)), ece_noise_floor(run, judged), bins)
