"""A multi's rows as one decision each. A run stores its tags apart, so that another calibration gives other sets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar

import numpy as np

from decision.core.compound.multi import Multi, joined_names
from decision.core.questions import Choice
from decision.core.scores import Floats, Indices
from decision.runs.blocks import UNLABELLED, Block, Mask
from decision.support.values import Json

_NO_TAGS = "(no tags)"


@dataclass(frozen=True, kw_only=True)
class WholeSet(Choice):
    """Its options are the sets that occur. It has the multi's fingerprint, and so its threshold."""

    type: ClassVar[Any] = "multi"
    multi: Multi
    members: Mask = field(compare=False)  # [options, tags]

    @classmethod
    def of(cls, multi: Multi, sets: Mask) -> tuple["WholeSet", Indices]:
        """From [sets, tags], with each one's option."""
        members, options = np.unique(sets, axis=0, return_inverse=True)
        tags = sorted(multi.tags)
        names = [joined_names([*compress(tags, each)], tags) or _NO_TAGS for each in members.tolist()]
        return cls(instructions=multi.instructions, criteria=names, multi=multi, members=members), options.ravel()

    @cached_property
    def tags(self) -> list[str]:
        """In the order of every array here, which is the same however the question lists them."""
        return sorted(self.multi.tags)

    @cached_property
    def fingerprint(self) -> str:
        return self.multi.fingerprint

    @cached_property
    def unordered_fingerprint(self) -> str:
        return self.multi.fingerprint

    @cached_property
    def option_ids(self) -> tuple[str, ...]:
        return tuple(self.criteria)

    def _read_criteria(self, criteria: Any) -> Json:
        return list(criteria)

    def _entries(self) -> list[tuple[str, Json]]:
        return [(name, None) for name in self.criteria]


@dataclass(frozen=True, slots=True, eq=False)
class SetBlock(Block):
    """``scores`` has each tag's log-odds, after its temperature. A failed row selects nothing."""

    question: WholeSet
    answer: Indices  # [rows]

    @property
    def selected(self) -> Mask:
        """[rows, tags], like the next."""
        return self.question.members[self.answer]

    @property
    def true(self) -> Mask:
        found: Mask = self.question.members[self.gold] & self.labelled[:, None]
        return found

    def log_probability(self, sets: Mask | bool) -> Floats:
        """[rows, tags]: that each tag applies where ``sets`` has it, and elsewhere that it does not."""
        with np.errstate(invalid="ignore"):  # A failed row's are NaN.
            found: Floats = -np.logaddexp(0, np.where(sets, -self.scores.logits, self.scores.logits))
        return found

    def take(self, rows: Mask | Indices) -> "SetBlock":
        taken = Block.take(self, rows)
        columns: Mapping[str, Any] = {each.name: getattr(taken, each.name) for each in fields(Block)}
        return SetBlock(**columns, answer=self.answer[rows])

    def beside(self, other: "SetBlock") -> "SetBlock":
        """With the sets of another block of the same tags among its options, so that the two number them alike."""
        question, options = WholeSet.of(self.question.multi, np.vstack([self.question.members, other.question.members]))
        gold = np.where(self.labelled, options[self.gold], UNLABELLED)
        return replace(self, question=question, gold=gold, answer=options[self.answer])
