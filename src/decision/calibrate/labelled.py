"""The decisions of a run that calibration may use, and which of their questions recur."""

import logging
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from decision.analysis.outcomes import Outcomes, outcomes_of
from decision.core.scores import Indices
from decision.runs.blocks import Block
from decision.runs.run import Run
from decision.support.errors import InputError

logger = logging.getLogger(__name__)

ONE_OFF = -1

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
    rank: Indices
    group: Indices


def labelled_rows(run: Run) -> LabelledDecisions:
    trained_on = np.array([case.trained_on for case in run.cases], np.bool_)
    blocks = tuple(block.take(rows) for block in run.blocks if (rows := block.labelled & ~trained_on[block.case]).any())
    if all(block.failed.all() for block in blocks):
        remedy = "Use rows that the adapter was not trained on" if trained_on.any() else "Evaluate labelled data"
        raise InputError(f"no decision has both an answer and a usable label. {remedy}.")
    if trained_on.any():
        logger.warning("%d cases were left out, because the adapter was trained on them.", trained_on.sum())
    run = replace(run, blocks=blocks)
    outcomes = outcomes_of(run)
    rank = np.argsort(np.argsort([case.state_hash for case in run.cases], kind="stable"))
    first_of_group = np.full(len(rank), len(rank))
    np.minimum.at(first_of_group, run.groups, rank)
    recurring = _recurring(run, len(np.unique(outcomes.group)))
    numbers = {each.fingerprint: number for number, each in enumerate(recurring)}
    question = np.array([numbers.get(block.question.fingerprint, ONE_OFF) for block in blocks])[outcomes.block]
    kind = np.array([block.question.type for block in blocks])[outcomes.block]
    return LabelledDecisions(
        run, outcomes, recurring, question, kind, rank[outcomes.case], first_of_group[outcomes.group]
    )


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
