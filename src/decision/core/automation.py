"""Whether an answer may go without a person. Responses and the analysis of runs both ask here."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from decision.core.answers import Notice
from decision.core.questions import Question
from decision.core.scores import Floats, entry_for

UNCERTIFIED = math.inf  # The threshold of a question that has none.


@dataclass(frozen=True)
class OptionLimits:
    """What keeps the promises about one question's options. Each is by option id, and None if it is not certified."""

    floors: Mapping[str, float | None]  # For precision: the option is automated only from this probability up.
    ceilings: Mapping[str, float | None]  # For recall: from this probability of the option up, no other is automated.


@dataclass(frozen=True)
class Automation:
    """The least probability at which an answer is automated, under an error level, promises about options, or both."""

    by_question: Mapping[str, float] = field(default_factory=dict)  # By fingerprint.
    by_type: Mapping[str, float] = field(default_factory=dict)  # A publisher's. Ours are never by type.
    warnings: tuple[Notice, ...] = ()  # For every response.
    by_option: Mapping[str, OptionLimits] = field(default_factory=dict)  # By fingerprint.
    limits_error: bool = True  # False without an error level.

    def threshold(self, question: Question, option: str | None = None) -> float:
        """For the answer ``option``. Without one it is the error level's own, which no option's lies below."""
        if question.allow_none:  # No label says "none", so no calibration has judged these answers.
            return UNCERTIFIED
        own = entry_for(question, self.by_question)
        least = self.by_type.get(question.type, UNCERTIFIED) if own is None else own
        if option is None or (limits := entry_for(question, self.by_option)) is None:
            return least
        if not self.limits_error:  # A precision speaks for its option's answers, and a recall for the question's.
            is_covered = option in limits.floors or any(each is not None for each in limits.ceilings.values())
            least = 0.0 if is_covered else UNCERTIFIED
        floor = limits.floors.get(option, 0.0)
        may_miss = any(ceiling is None and other != option for other, ceiling in limits.ceilings.items())
        return UNCERTIFIED if floor is None or may_miss else max(least, floor)

    def ceilings(self, question: Question) -> dict[str, float]:
        limits = entry_for(question, self.by_option)
        return {option: each for option, each in limits.ceilings.items() if each is not None} if limits else {}

    def suspected(self, question: Question, probabilities: Floats) -> Any:
        """From [..., options]: whether an option other than the answer has reached its ceiling."""
        answer, found = probabilities.argmax(axis=-1), np.zeros(probabilities.shape[:-1], np.bool_)
        for option, ceiling in self.ceilings(question).items():
            at = question.option_ids.index(option)
            found |= (probabilities[..., at] >= ceiling) & (answer != at)
        return found


def objections(probability: Any, threshold: Any, *, blank: Any, unfamiliar: Any, suspected: Any) -> dict[str, Any]:
    """Each reason not to automate, and whether it holds. An answer's ``reason`` is the first that does.

    The values are one answer's, or arrays of many. Users' programs branch on the keys, so those never change.
    """
    return {
        "blank": blank,
        "uncertified": threshold == UNCERTIFIED,
        "unfamiliar": unfamiliar,
        "suspected": suspected,
        "uncertain": probability < threshold,
    }
