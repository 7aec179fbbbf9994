"""A certificate for each recurring question at each error level. One-off questions are pooled by type."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from decision.analysis.automation import wrong_beyond
from decision.analysis.echoes import echo_warnings
from decision.analysis.outcomes import Outcomes, run_log_probabilities
from decision.calibrate.labelled import ONE_OFF, LabelledDecisions
from decision.calibrate.options import OptionEvidence
from decision.calibrate.samples import Sample
from decision.core.calibration import OptionThreshold
from decision.core.scores import Indices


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
    tolerance: int = 0
    by_option: dict[str, float | None] = field(default_factory=dict)  # Stricter than the option's own threshold.
    of: Literal["question", "set", "tag"] = "question"  # The last two are a multi's.


def certify_questions(
    rows: LabelledDecisions,
    outcomes: Outcomes,
    max_errors: Sequence[float],
    *,
    tolerance: int = 0,
    options: Sequence[OptionThreshold] = (),
    evidence: OptionEvidence | None = None,
) -> tuple[Certificate, ...]:
    """``outcomes`` and ``evidence`` are the rows' under the fitted temperatures.

    ``options`` are certified already, and an error level is certified on the answers that they leave.
    """
    evidence = evidence or OptionEvidence(rows, outcomes, run_log_probabilities(rows.run))
    left, wrong, found = evidence.left_by(options), wrong_beyond(outcomes, tolerance), []
    for name, pooled, members in _subjects(rows):
        fingerprints = {rows.run.blocks[block].question.fingerprint for block in set(outcomes.block[members].tolist())}
        own = [each for each in options if fingerprints.intersection(each.questions) and not pooled]
        for max_error in max_errors:
            in_force, candidates = own, left
            while True:  # Each turn raises some option's threshold, which changes the answers that are left.
                sample = Sample(rows, members[candidates[members]])
                walk = sample.walk(outcomes.probability, wrong, max_error, evidence.risk(candidates, members))
                least = np.inf if walk.min_probability is None else walk.min_probability
                sure = candidates & (outcomes.probability >= least)
                if least == np.inf or (narrowed := [evidence.narrowed(o, sure, least) for o in in_force]) == in_force:
                    break
                in_force, candidates = narrowed, evidence.left_by(narrowed)
            accepted = members[sure[members]]
            certificate = Certificate(
                name=name,
                pooled=pooled,
                questions=tuple(sorted(fingerprints)),
                max_error=max_error,
                labels=len(members),
                independent=sample.independent,
                automated=len(accepted) / len(members),
                error=float(wrong[accepted].mean()) if len(accepted) else None,
                tolerance=tolerance if rows.type[members[0]] == "score" else 0,
                by_option={each.option: each.min_probability for each in in_force if each not in own},
                **walk._asdict(),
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
