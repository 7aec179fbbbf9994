"""Whether an answer may go without a person. Responses and the analysis of runs both ask here."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from decision.core.answers import Notice
from decision.core.questions import Question
from decision.core.scores import entry_for

UNCERTIFIED = math.inf  # The threshold of a question that has none.


@dataclass(frozen=True)
class Automation:
    """The least probability at which an answer is automated, at one error level."""

    by_question: Mapping[str, float] = field(default_factory=dict)  # By fingerprint.
    by_type: Mapping[str, float] = field(default_factory=dict)  # A publisher's. Ours are never by type.
    warnings: tuple[Notice, ...] = ()  # For every response.

    def threshold(self, question: Question) -> float:
        if question.allow_none:  # No label says "none", so no calibration has judged these answers.
            return UNCERTIFIED
        own = entry_for(question, self.by_question)
        return self.by_type.get(question.type, UNCERTIFIED) if own is None else own


def objections(probability: Any, threshold: Any, *, blank: Any, unfamiliar: Any) -> dict[str, Any]:
    """Each reason not to automate, and whether it holds. An answer's ``reason`` is the first that does.

    The values are one answer's, or arrays of many. Users' programs branch on the keys, so those never change.
    """
    return {
        "blank": blank,
        "uncertified": threshold == UNCERTIFIED,
        "unfamiliar": unfamiliar,
        "uncertain": probability < threshold,
    }
