"""Which of a run's decisions a calibration would automate."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from decision.analysis.outcomes import Outcomes, joined
from decision.core.automation import Automation, objections
from decision.core.calibration import Calibration, Threshold
from decision.core.scores import Floats, log_probabilities
from decision.core.state_recipe import OTHER_STATE
from decision.loading.calibrations import CalibrationFile
from decision.runs.blocks import Mask
from decision.runs.folder import read_run
from decision.runs.run import Run, RunWarning, StoredTemperatures
from decision.support.errors import InputError
from decision.support.paths import Place


def read_run_under(folder: Place, calibration: Place | None, *, allow_incomplete: bool = False) -> Run:
    run = read_run(Path(folder), allow_incomplete=allow_incomplete)
    return with_calibration_file(run, Path(calibration)) if calibration else run


def with_calibration_file(run: Run, path: Path) -> Run:
    """The run as it would have been with this calibration in force. One for another model is flagged, not refused."""
    if str(path) == "none":
        raise InputError(
            "--calibration none: a run keeps only the temperatures that were in force. "
            "Leave the flag out to use those, or pass it to decision eval."
        )
    calibration = CalibrationFile.read(path).applied_to(run.info.provenance, force=True)
    run = with_temperatures(run, calibration)
    changes: dict[str, object] = {
        **calibration.guarantees(),
        "calibration_overlap": calibration.overlap(case.state_hash for case in run.cases),
    }
    made, wanted = run.info.data.state_recipe, calibration.state_recipe
    if made and wanted and not made.makes_states_like(wanted) and not run.info.other_states:
        message = f"the state is from {made}, but {path} was made with {wanted}, so no threshold holds."
        changes["warnings"] = (*run.info.warnings, RunWarning(code=OTHER_STATE, message=message, cases=len(run.cases)))
    return replace(run, info=run.info.model_copy(update=changes))


def with_temperatures(run: Run, calibration: Calibration) -> Run:
    in_force = calibration.in_force
    by_question = {block.question.fingerprint: in_force.of(block.question) for block in run.blocks}
    stored = StoredTemperatures(by_type=dict(in_force.by_type), by_question=by_question, by_size=calibration.by_size)
    return replace(run, info=run.info.model_copy(update={"temperatures": stored}))


def eligible(run: Run) -> Mask:
    """[decisions]: those that a high enough probability could automate."""
    return _unopposed(run, 1.0, np.zeros(run.size), np.zeros(run.size, np.bool_))


def automated(run: Run, outcomes: Outcomes, thresholds: Sequence[Threshold], max_error: float) -> Mask:
    """[decisions]: those automated at this error level and under the run's option thresholds."""
    return automated_by(run.info.model_copy(update={"thresholds": thresholds}).automation(max_error), run, outcomes)


def automated_by(automation: Automation, run: Run, outcomes: Outcomes, log_p: Sequence[Floats] | None = None) -> Mask:
    """[decisions]. ``outcomes`` are the whole run's, and ``log_p`` what they came from, if not the run's own."""
    threshold = np.array([automation.threshold(block.question) for block in run.blocks])[outcomes.block]
    suspected = np.zeros(run.size, np.bool_)
    for at, block in enumerate(run.blocks):
        if (question := block.question).fingerprint in automation.by_option:
            rows = outcomes.block == at
            by_answer = np.array([automation.threshold(question, option) for option in question.option_ids])
            own = log_probabilities(block.scores, run.temperatures.of(question)) if log_p is None else log_p[at]
            threshold[rows], suspected[rows] = (
                by_answer[outcomes.answer[rows]],
                automation.suspected(question, np.exp(own)),
            )
    return _unopposed(run, outcomes.probability, threshold, suspected)


def wrong_beyond(outcomes: Outcomes, tolerance: int) -> Mask:
    """[decisions]: those that an error level counts as wrong. A score may be off by ``tolerance`` levels."""
    is_near = outcomes.judged & ~np.isnan(outcomes.level) & (np.abs(outcomes.answer - outcomes.gold) <= tolerance)
    result: Mask = ~(outcomes.correct | is_near)
    return result


def _unopposed(run: Run, probability: Floats | float, threshold: Floats, suspected: Mask) -> Mask:
    blank = run.blank[joined([block.case for block in run.blocks], np.intp)]
    unfamiliar = joined([block.unfamiliar for block in run.blocks], np.bool_)
    failed = joined([block.failed for block in run.blocks], np.bool_)
    found = objections(probability, threshold, blank=blank, unfamiliar=unfamiliar, suspected=suspected)
    result: Mask = ~np.logical_or.reduce([failed, *found.values()])
    return result
