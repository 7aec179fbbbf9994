"""Answer sets: the options that stay in play, so that the right one is among them in a stated share of answers."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from decision.core.answers import NOUL_KEYS, Answer
from decision.core.questions import Question
from decision.core.scores import Floats


def in_set(question: Question, probabilities: Floats, least: float | None) -> NDArray[np.bool_]:
    """[..., options]: the answer, and all options from ``least`` up. A score's set also has the levels between."""
    first = np.arange(len(question.options)) == probabilities.argmax(axis=-1)[..., None]
    members: NDArray[np.bool_] = first | (probabilities >= (least or 0.0))
    if question.type == "score":
        members = (members.cumsum(axis=-1) > 0) & (members[..., ::-1].cumsum(axis=-1)[..., ::-1] > 0)
    return members


def with_set(answer: Answer, question: Question, coverage: float, floors: Mapping[float, float]) -> Answer:
    """``floors`` has the question's least probability at each coverage that it was calibrated for."""
    p = np.array(list(answer.probabilities.values()))
    members = in_set(question, p, floors.get(coverage))
    keys = NOUL_KEYS if question.type == "noul" else question.option_ids
    found = tuple(keys[at] for at in np.argsort(-p, kind="stable") if members[at])
    note = (
        f"a coverage of {coverage:g} is not calibrated for this question and state, so the set is every option. "
        f"Run: decision calibrate RUN --coverage {coverage:g}"
    )
    return replace(answer, coverage=coverage, answer_set=found, coverage_note=None if coverage in floors else note)
