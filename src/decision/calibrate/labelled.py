"""The decisions of a run that calibration may use, and which of their questions recur."""

import logging
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from decision.analysis.echoes import REMEDY
from decision.analysis.outcomes import Outcomes, outcomes_of
from decision.core.scores import Indices
from decision.datasets.decision_log import SOME_OUTCOMES
from decision.runs.blocks import Block
from decision.runs.run import Run
from decision.support.errors import InputError, quote

logger = logging.getLogger(__name__)

ONE_OFF = -1
NOTHING_BUT_RANKS = "a rank question has no calibration, since it is never automated. Use decision eval and gate."

_PICKED_OUTCOMES = (
    "The labels are the outcomes of only some of a log's decisions, without any that no option fits. Unless those are "
    f"a random sample of all the traffic, no threshold holds. {REMEDY}"
)
_RECURS_FROM = 10  # Independent labels. A question that half of all cases ask recurs too.


@dataclass(frozen=True)
class Recurring:
    name: str
    fingerprint: str
    groups: int  # Its independent labels.


@dataclass(frozen=True, eq=False)
class LabelledDecisions:
    """Labelled decisions, the failed ones included. The arrays are [decisions], in the order of ``outcomes``."""

    run: Run
    outcomes: Outcomes
    recurring: tuple[Recurring, ...]
    question: Indices  # Into ``recurring``, or ONE_OFF.
    type: NDArray[np.str_]
    # Both follow the states' hashes. They shuffle the rows without labels, and the same way in any order of the file.
    rank: Indices  # The same for copies of a state.
    group: Indices
    warnings: tuple[str, ...]


def labelled_rows(run: Run) -> LabelledDecisions:
    if run.info.provenance.adapter and (other := run.info.other_states):
        # The adapter's training rows cannot be recognised among such states.
        raise InputError(f"in {other.cases:,} of the run's cases, {other.message} Then run decision eval again.")
    run, warnings = _without_model_labels(run)
    if any(SOME_OUTCOMES in case.slices for case in run.cases):
        warnings += (_PICKED_OUTCOMES,)
    trained_on = np.array([case.trained_on for case in run.cases], np.bool_)
    blocks = tuple(block.take(rows) for block in run.blocks if (rows := block.labelled & ~trained_on[block.case]).any())
    if run.rankings and not run.blocks:
        raise InputError(NOTHING_BUT_RANKS)
    if all(block.failed.all() for block in blocks):
        remedy = "Use rows that the adapter was not trained on" if trained_on.any() else "Evaluate labelled data"
        raise InputError(f"no decision has both an answer and a usable label. {remedy}.")
    if trained_on.any():
        logger.warning("%d cases were left out, because the adapter was trained on them.", trained_on.sum())
    return as_labelled(replace(run, blocks=blocks), warnings)


def as_labelled(run: Run, warnings: tuple[str, ...]) -> LabelledDecisions:
    """For a run whose every decision may be used."""
    outcomes, blocks = outcomes_of(run), run.blocks
    rank = np.unique([case.state_hash for case in run.cases], return_inverse=True)[1]
    first_of_group = np.full(len(rank), len(rank))
    np.minimum.at(first_of_group, run.groups, rank)
    recurring = _recurring(run, len(np.unique(outcomes.group)))
    numbers = {each.fingerprint: number for number, each in enumerate(recurring)}
    question = np.array([numbers.get(block.question.fingerprint, ONE_OFF) for block in blocks])[outcomes.block]
    kind = np.array([block.question.type for block in blocks])[outcomes.block]
    return LabelledDecisions(
        run, outcomes, recurring, question, kind, rank[outcomes.case], first_of_group[outcomes.group], warnings
    )


def _without_model_labels(run: Run) -> tuple[Run, tuple[str, ...]]:
    """A model's answers may teach, but they never certify."""
    marked = {name for case in run.cases for name in case.model_labelled}
    blocks, left_out = [], 0
    for block in run.blocks:
        if block.name in marked:
            by_model = np.array([block.name in run.cases[case].model_labelled for case in block.case.tolist()])
            left_out += int(by_model.sum())
            blocks.append(block.take(~by_model))
        else:
            blocks.append(block)
    if not left_out:
        return run, ()
    subject = f"{left_out:,} labels of {', '.join(map(quote, sorted(marked)))} are a model's answers"
    if not any(block.labelled.any() for block in blocks):
        raise InputError(f"all {subject}, by their column's name or its source column, and certify nothing. {REMEDY}")
    warning = f"{subject}, and were left out. If the others were picked for review, no threshold holds. {REMEDY}"
    return replace(run, blocks=tuple(blocks)), (warning,)


def _recurring(run: Run, all_groups: int) -> tuple[Recurring, ...]:
    by_fingerprint: dict[str, list[Block]] = {}
    for block in run.blocks:
        by_fingerprint.setdefault(block.question.fingerprint, []).append(block)
    found = [
        Recurring(blocks[0].name, fingerprint, len({g for block in blocks for g in run.groups[block.case].tolist()}))
        for fingerprint, blocks in by_fingerprint.items()
    ]
    found = [each for each in found if each.groups >= min(_RECURS_FROM, all_groups / 2)]
    names = Counter(each.name for each in found)
    return tuple(replace(e, name=f"{e.name} ({e.fingerprint[:6]})") if names[e.name] > 1 else e for e in found)
