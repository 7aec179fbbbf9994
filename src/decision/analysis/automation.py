"""Which of a run's decisions a calibration would automate: the Decider's rule, on arrays."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from decision.analysis.outcomes import Outcomes, joined
from decision.core.calibration import Threshold, certificates
from decision.loading.calibrations import calibration_for
from decision.runs.blocks import Mask
from decision.runs.run import Run, StoredTemperatures
from decision.support.errors import InputError


def with_calibration_file(run: Run, path: Path | None) -> Run:
    """The run as it would have been with this calibration in force. One for another model is flagged, not refused."""
    if path is None:
        return run
    if str(path) == "none":
        raise InputError(
            "--calibration none: a run keeps only the temperatures that were in force. "
            "Leave the flag out to use those, or pass it to decision eval."
        )
    calibration = calibration_for(path, run.info.provenance, force=True)
    in_force = calibration.in_force
    changes = {
        "temperatures": StoredTemperatures(
            by_type=dict(in_force.by_type),
            by_question={block.question.fingerprint: in_force.of(block.question) for block in run.blocks},
        ),
        "thresholds": calibration.thresholds,
        "calibration_overlap": calibration.overlap(case.state_hash for case in run.cases),
    }
    return replace(run, info=run.info.model_copy(update=changes))


def eligible(run: Run) -> Mask:
    """[decisions]: those that a high enough probability could automate."""
    blank = np.array([case.blank for case in run.cases], np.bool_)
    return joined([~(block.failed | block.unfamiliar | blank[block.case]) for block in run.blocks], np.bool_)


def automated(run: Run, outcomes: Outcomes, thresholds: Sequence[Threshold], max_error: float) -> Mask:
    """[decisions]: those automated at this error level. ``outcomes`` are the whole run's."""
    least = certificates(thresholds, max_error)
    by_block = np.array([least.get(block.question.fingerprint, np.inf) for block in run.blocks])
    result: Mask = eligible(run) & (outcomes.probability >= by_block[outcomes.block])
    return result
