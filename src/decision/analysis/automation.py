"""Which of a run's decisions a calibration would automate."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from decision.analysis.outcomes import Outcomes, joined
from decision.core.automation import Automation, objections
from decision.core.calibration import Threshold, certificates
from decision.core.scores import Floats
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
    in_force = calibration.in_force
    changes: dict[str, object] = {
        "temperatures": StoredTemperatures(
            by_type=dict(in_force.by_type),
            by_question={block.question.fingerprint: in_force.of(block.question) for block in run.blocks},
            by_size=calibration.by_size,
        ),
        "thresholds": calibration.thresholds,
        "calibration_overlap": calibration.overlap(case.state_hash for case in run.cases),
    }
    made, wanted = run.info.data.state_recipe, calibration.state_recipe
    if made and wanted and not made.makes_states_like(wanted) and not run.info.other_states:
        message = f"the state is from {made}, but {path} was made with {wanted}, so no threshold holds."
        changes["warnings"] = (*run.info.warnings, RunWarning(code=OTHER_STATE, message=message, cases=len(run.cases)))
    return replace(run, info=run.info.model_copy(update=changes))


def eligible(run: Run) -> Mask:
    """[decisions]: those that a high enough probability could automate."""
    return _unopposed(run, 1.0, np.zeros(run.size))


def automated(run: Run, outcomes: Outcomes, thresholds: Sequence[Threshold], max_error: float) -> Mask:
    """[decisions]: those automated at this error level. ``outcomes`` are the whole run's."""
    automation = Automation(certificates(thresholds, max_error))
    by_block = np.array([automation.threshold(block.question) for block in run.blocks])
    return _unopposed(run, outcomes.probability, by_block[outcomes.block])


def _unopposed(run: Run, probability: Floats | float, threshold: Floats) -> Mask:
    blank = np.array([case.blank for case in run.cases], np.bool_)[joined([b.case for b in run.blocks], np.intp)]
    unfamiliar = joined([block.unfamiliar for block in run.blocks], np.bool_)
    failed = joined([block.failed for block in run.blocks], np.bool_)
    found = objections(probability, threshold, blank=blank, unfamiliar=unfamiliar)
    result: Mask = ~np.logical_or.reduce([failed, *found.values()])
    return result
