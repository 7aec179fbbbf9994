"""A sheet's distinct texts, as the loop sees them: no words, and only what it must know to choose among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decision.core.scores import Indices
from decision.label.answers import Answers
from decision.runs.blocks import Mask
from decision.support.values import digest

_RESERVE_SHARE, _LARGEST_RESERVE = 0.2, 2000
_SAMPLED_ERRORS = 30  # The sample is so large that this many wrong rows would be the promised share.
_FREQUENT_SHARE, _FREQUENT_COPIES = 0.005, 5


def sample_size(max_error: float) -> int:
    """The texts on which a model is certified for new rows."""
    return min(round(_SAMPLED_ERRORS / max_error), _LARGEST_RESERVE)


def reserve_share(texts: int, max_error: float) -> float:
    """No more than that sample, since every uncertain text in the reserve is a label that teaches nothing."""
    return min(_RESERVE_SHARE, sample_size(max_error) / texts)


def frequent(copies: Indices) -> Mask:
    """One wrong answer to such a text would use up much of the error, so a person labels it in any case.

    Its share is of the rows that are left once the more frequent texts are taken out.
    """
    found = np.zeros(len(copies), np.bool_)
    while (more := ~found & (copies >= max(_FREQUENT_COPIES, _FREQUENT_SHARE * copies[~found].sum()))).any():
        found |= more
    return found


@dataclass(frozen=True, eq=False)
class Texts:
    """Each array is [texts], in the order of the keys. So nothing depends on how the sheet is sorted."""

    keys: Sequence[str]
    copies: Indices  # The rows that hold it.
    row: Indices  # The first of them, from 0.
    blank: Mask  # A row with no text is one of its own, which only a person can label.
    lot: np.ndarray  # A random place in [0, 1), which near copies and a group's texts share. 1 if frequent.
    questions: Mapping[str, Answers]
    own_labels: Mapping[str, Indices]  # By question: the sheet's, into ``Answers.words``, or UNLABELLED.
    model_labels: Mapping[str, Indices]  # The same, for those that the sheet shows to be a model's.

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def index(self) -> dict[str, int]:
        return {key: at for at, key in enumerate(self.keys)}

    @cached_property
    def frequent(self) -> Mask:
        return frequent(self.copies)

    @cached_property
    def fingerprint(self) -> str:
        """Of the questions."""
        return digest(sorted((name, each.asked.fingerprint) for name, each in self.questions.items()))

    def places(self, keys: Sequence[str]) -> Indices:
        """Each key's index, or -1 for a text that the sheet no longer has."""
        return np.fromiter((self.index.get(key, -1) for key in keys), np.intp, len(keys))

    def mask(self, keys: Sequence[str]) -> Mask:
        found, places = np.zeros(len(self), np.bool_), self.places(keys)
        found[places[places >= 0]] = True
        return found
