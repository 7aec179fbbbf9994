"""A certificate for each recurring question at each error level. One-off questions are pooled by type."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from decision.analysis.automation import eligible
from decision.analysis.outcomes import Outcomes
from decision.calibrate.copies import Occurrences
from decision.calibrate.echoes import echo_warnings
from decision.calibrate.labelled import ONE_OFF, LabelledDecisions
from decision.calibrate.thresholds import certify, more_labels
from decision.core.scores import Indices

_FEW_COPIES = 0.1  # Of the rows. Fewer say too little of how the errors of further rows would cluster.


@dataclass(frozen=True)
class Certificate:
    name: str  # The question's, or a pool's type.
    pooled: bool
    questions: tuple[str, ...]  # Fingerprints.
    max_error: float
    labels: int
    independent: int  # The labels that count: one a group, and none that could never be automated.
    min_probability: float | None  # None when nothing is certified.
    automated: float  # The share of the labelled decisions.
    error: float | None  # Observed among those.
    more_labels: int | None  # An estimate. None when certified, or when no number of labels would do.
    copies_decide: bool  # Counted once a group, more would have been certified.


def certify_questions(
    rows: LabelledDecisions, outcomes: Outcomes, max_errors: Sequence[float]
) -> tuple[Certificate, ...]:
    """``outcomes`` are the rows' under the fitted temperatures."""
    could, wrong, found = eligible(rows.run), ~outcomes.correct, []
    for name, pooled, members in _subjects(rows):
        fingerprints = {rows.run.blocks[block].question.fingerprint for block in set(outcomes.block[members].tolist())}
        candidates = members[could[members]]
        shuffled = candidates[np.argsort(rows.rank[candidates], kind="stable")]
        counted = shuffled[np.unique(rows.group[shuffled], return_index=True)[1]]
        # Copies with different labels are wrong in part, whichever of them stands for the group.
        state = rows.rank[candidates]
        wrong_copies, copies = np.bincount(state, wrong[candidates]), np.bincount(state)
        sample = outcomes.probability[counted], wrong_copies[rows.rank[counted]] / copies[rows.rank[counted]]
        every = outcomes.probability[shuffled], wrong[shuffled].astype(np.float64), rows.group[shuffled]
        for max_error in max_errors:
            occurring = Occurrences.of(*every, max_error) if len(counted) < len(candidates) else None
            least = certify(*sample, max_error, occurring)
            accepted = candidates[outcomes.probability[candidates] >= (np.inf if least is None else least)]
            copies_decide = occurring is not None and (certify(*sample, max_error) or 2) < (least or 2)
            to_come = occurring if copies_decide or len(counted) < (1 - _FEW_COPIES) * len(candidates) else None
            certificate = Certificate(
                name=name,
                pooled=pooled,
                questions=tuple(sorted(fingerprints)),
                max_error=max_error,
                labels=len(members),
                independent=len(counted),
                min_probability=least,
                automated=len(accepted) / len(members),
                error=float(wrong[accepted].mean()) if len(accepted) else None,
                more_labels=more_labels(*sample, max_error, to_come) if least is None else None,
                copies_decide=copies_decide,
            )
            found.append(certificate)
    return tuple(found)


def label_warnings(rows: LabelledDecisions, outcomes: Outcomes) -> Iterator[str]:
    """Why the labels may not be what a certificate needs: a person's, on a random sample."""
    yield from rows.warnings
    for name, _, members in _subjects(rows):
        yield from echo_warnings(rows.run, outcomes, members, name)


def _subjects(rows: LabelledDecisions) -> Iterator[tuple[str, bool, Indices]]:
    for number, question in enumerate(rows.recurring):
        yield question.name, False, np.flatnonzero(rows.question == number)
    one_off = rows.question == ONE_OFF
    for kind in np.unique(rows.type[one_off]):
        yield str(kind), True, np.flatnonzero(one_off & (rows.type == kind))
