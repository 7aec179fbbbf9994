"""``--add``: reviewed rows join the training rows, and the holdout stays as it was.

Reviewed rows are the hard ones. In the holdout they would make the model look worse than it is on its traffic.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from decision.datasets.cases import Case
from decision.loading.adapter_folder import TRAINING_FILE, Training, is_trained
from decision.runs.folder import is_run, read_run
from decision.runs.likeness import likeness
from decision.support.errors import InputError
from decision.support.storage import read_stored
from decision.train.labelled import LabelledCases
from decision.train.settings import HOLDOUT_FOLDER, TrainingSettings

logger = logging.getLogger(__name__)

_OR_REPLACE = "or name another --out, or pass --overwrite"


def as_split_before(rows: LabelledCases, out: Path, name: str) -> tuple[LabelledCases, LabelledCases] | None:
    """The holdout and the training rows, if ``out`` has a training. Its holdout stands, whatever the flags are now."""
    if not is_trained(out):
        return None
    earlier = read_run(out / HOLDOUT_FOLDER).cases if is_run(out / HOLDOUT_FOLDER) else ()
    held = {case.state_hash for case in earlier}
    if lacking := held - set(rows.state_hashes):
        fault = f"{name} lacks {len(lacking):,} of the rows that {out} held out"
        raise InputError(f"{fault}. Give the file that it was trained on, or name another --out.")
    if {case.group for case in earlier} - {case.group for case in rows.cases} - {None}:
        fault = f"the holdout of {out} has groups that {name} is now read without, which would certify too much"
        raise InputError(f"{fault}. Pass the same --group-column again.")
    is_held = np.array([each in held for each in rows.state_hashes])
    return rows.take(is_held), rows.take(~np.isin(rows.groups, rows.groups[is_held]))


def with_additions(training: LabelledCases, holdout: LabelledCases, added: Sequence[Case]) -> LabelledCases:
    """A reviewed label replaces an earlier one of the same state. What is like a held-out row is left out."""
    held = {likeness(case.request) for case in holdout.cases}
    groups = {case.group for case in holdout.cases} - {None}
    asked = {each.unordered_fingerprint: each for case in training.cases for each in case.request.questions.values()}
    kept = [case.as_trained(asked) for case in added if likeness(case.request) not in held and case.group not in groups]
    if left_out := len(added) - len(kept):
        logger.info("%s of the added rows are in the holdout, or its groups, and so do not teach.", f"{left_out:,}")
    latest: dict[str, Case] = {}
    for case in kept:
        earlier = latest.get(state := case.request.state_hash)
        latest[state] = _corrected(earlier, case) if earlier else case
    known = set(training.state_hashes)
    cases = [
        _corrected(case, latest[state]) if state in latest else case
        for case, state in zip(training.cases, training.state_hashes, strict=True)
    ]
    return replace(training, cases=[*cases, *(case for state, case in latest.items() if state not in known)])


def _corrected(case: Case, later: Case) -> Case:
    said = {*later.gold, *later.fits_none}
    return replace(
        case,
        request=case.request.asking({**case.request.questions, **later.request.questions}),
        gold={name: gold for name, gold in case.gold.items() if name not in said} | dict(later.gold),
        fits_none=(*(name for name in case.fits_none if name not in said), *later.fits_none),
        model_labelled=tuple(name for name in case.model_labelled if name not in said),
    )


def require_extension(training: LabelledCases, out: Path, settings: TrainingSettings) -> None:
    """Without ``overwrite``, a training is replaced only by one that has all of its rows."""
    if settings.overwrite or not is_trained(out):
        return
    earlier = read_stored(out / TRAINING_FILE, Training)
    if earlier.method == "cluster":
        raise InputError(f"{out} was trained without labels. Name another --out, or pass --overwrite.")
    if earlier.method != settings.method:
        raise InputError(f"{out} was trained with --method {earlier.method}. Pass that, {_OR_REPLACE}.")
    if lacking := set(earlier.trained_on) - set(training.state_hashes):
        fault = f"{out} was also trained on {len(lacking):,} rows that these files lack"
        raise InputError(f"{fault}. Give each earlier --add again, {_OR_REPLACE}.")
