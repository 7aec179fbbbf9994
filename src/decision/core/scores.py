"""Raw scores, the one function that turns them into probabilities, and what rounding does to those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from decision.core.questions import Question, QuestionType

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]

_Entry = TypeVar("_Entry")


@dataclass(frozen=True, slots=True, eq=False)
class Round:
    """One elimination round of a wide choice. Its entrants were read in consecutive groups."""

    logits: Floats  # [..., entrants], comparable only within a group
    sizes: tuple[int, ...]  # of the groups
    kept: Indices  # [..., survivors]: the entrants that went on, in the next round's order


@dataclass(frozen=True, slots=True, eq=False)
class Scores:
    """One question's scores after letter bias and rotation averaging, before any temperature.

    Arrays have no leading axis for one decision, and one after ``stack``.
    """

    logits: Floats  # [..., options], or [..., finalists] for a wide choice
    rounds: tuple[Round, ...] = ()  # first to last
    residual: float = 0.0  # The probability that each round's losers share.
    none: float | None = None  # The logit of "None of the above", beside ``logits``. A stack, and so a run, has none.
    # Whether each logit is the log-odds that its option fits, judged without the others.
    isolated: bool = field(default=False, kw_only=True)

    @property
    def layout(self) -> tuple[object, ...]:
        """Equal for scores that can be stacked."""
        return (
            self.logits.shape[-1],
            self.residual,
            self.isolated,
            *((r.sizes, r.kept.shape[-1]) for r in self.rounds),
        )

    @classmethod
    def stack(cls, many: Sequence["Scores"]) -> Self:
        """Scores of one layout as one batch."""
        rounds = tuple(
            Round(np.array([r.logits for r in same]), same[0].sizes, np.array([r.kept for r in same]))
            for same in zip(*(scores.rounds for scores in many), strict=True)
        )
        return cls(np.array([scores.logits for scores in many]), rounds, many[0].residual, isolated=many[0].isolated)

    def to_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"logits": self.logits.tolist()}
        if self.isolated:
            stored["isolated"] = True
        if self.none is not None:
            stored["none"] = self.none
        if self.rounds:
            stored["residual"] = self.residual
            stored["rounds"] = [
                {"logits": r.logits.tolist(), "sizes": list(r.sizes), "kept": r.kept.tolist()} for r in self.rounds
            ]
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        rounds = tuple(
            Round(np.array(r["logits"], np.float64), tuple(r["sizes"]), np.array(r["kept"], np.intp))
            for r in stored.get("rounds", ())
        )
        logits = np.array(stored["logits"], np.float64)
        return cls(
            logits, rounds, stored.get("residual", 0.0), stored.get("none"), isolated=stored.get("isolated", False)
        )


@dataclass(frozen=True)
class Temperatures:
    by_type: Mapping[str, float] = field(default_factory=dict)  # A missing type is 1.
    by_question: Mapping[str, float] = field(default_factory=dict)  # By fingerprint; these win.
    # By type: (fewest options, most options, temperature).
    by_size: Mapping[str, tuple[tuple[int, int, float], ...]] = field(default_factory=dict)

    @classmethod
    def uniform(cls, temperature: float, but: Mapping[QuestionType, float] | None = None) -> Self:
        """One temperature for every type that ``but`` does not name."""
        return cls({kind: (but or {}).get(kind, temperature) for kind in get_args(QuestionType)})

    def of(self, question: Question) -> float:
        sized = (t for low, high, t in self.by_size.get(question.type, ()) if low <= len(question.options) <= high)
        return entry_for(question, self.by_question) or next(sized, self.by_type.get(question.type, 1.0))


def entry_for(question: Question, by_question: Mapping[str, _Entry]) -> _Entry | None:
    """By its fingerprint. A question with a head is also entered under the one that ignores its options' order."""
    if (entry := by_question.get(question.fingerprint)) is not None or not by_question:
        return entry
    return by_question.get(question.unordered_fingerprint)


def in_any_order(by_question: Mapping[str, _Entry], questions: Mapping[str, Question]) -> dict[str, _Entry]:
    """The entries, and those of ``questions`` again under their keys, which are unordered fingerprints."""
    own = {key: by_question[each.fingerprint] for key, each in questions.items() if each.fingerprint in by_question}
    return {**by_question, **own}


def log_softmax(logits: Floats) -> Floats:
    shifted: Floats = logits - logits.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted


def log_probabilities(scores: Scores, temperature: float = 1.0) -> Floats:
    """[..., options], in the question's order. The temperature applies inside every softmax and sigmoid."""
    scaled = scores.logits / temperature
    result = log_softmax(np.minimum(scaled, 0) - np.log1p(np.exp(-np.abs(scaled))) if scores.isolated else scaled)
    for earlier in reversed(scores.rounds):
        groups = np.split(earlier.logits / temperature, np.cumsum(earlier.sizes)[:-1], axis=-1)
        losers = np.concatenate([log_softmax(group) for group in groups], axis=-1)
        np.put_along_axis(losers, earlier.kept, -np.inf, axis=-1)
        entrants = log_softmax(losers) + np.log(scores.residual)
        np.put_along_axis(entrants, earlier.kept, result + np.log1p(-scores.residual), axis=-1)
        result = entrants
    return result


def probabilities(scores: Scores, temperature: float = 1.0) -> Floats:
    return np.exp(log_probabilities(scores, temperature))


def none_log_odds(scores: Scores, temperature: float = 1.0) -> float | None:
    """Of "None of the above" against all the options that it was shown with."""
    if scores.none is None:
        return None
    return scores.none / temperature - float(np.logaddexp.reduce(scores.logits / temperature))


ROUNDING = 0.005  # Some servers round to two decimals.
_SUM_TOLERANCE = 0.02 + 1e-9  # As in JevBench's scorer.


def is_rounded(p: Floats) -> bool:
    """To two decimals, perhaps in float32. The tolerance is relative, so that a tiny probability is no rounded zero."""
    return bool(p.any()) and np.allclose(p, p.round(2), rtol=1e-5, atol=1e-12)


def sums_to_one(p: Floats, options: int) -> bool:
    """As nearly as rounding explains: every option may have lost a little, and all but the zeros gained it."""
    excess = float(p.sum()) - 1
    explained = ROUNDING * (np.count_nonzero(p) if excess > 0 else options) + 1e-7 if is_rounded(p) else 0.0
    return bool(abs(excess) <= max(_SUM_TOLERANCE, explained))
