"""Labelled decisions as evidence. Whatever is certified must hold both once a group and as the rows occur."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decision.calibrate.copies import Occurrences
from decision.calibrate.labelled import LabelledDecisions
from decision.calibrate.thresholds import RISK, certify, more_labels
from decision.core.scores import Floats, Indices
from decision.runs.blocks import Mask

_FEW_COPIES = 0.1  # Of the rows. Fewer say too little of how the errors of further rows would cluster.
_ROUNDING = 1e-9  # Probabilities within this share of each other are ties.


class Walk(NamedTuple):
    min_probability: float | None  # None when nothing is certified.
    more_labels: int | None  # An estimate. None when certified, or when no number of labels would do.
    copies_decide: bool  # Counted once a group, more would have been certified.


class Sample:
    """Some of the labelled decisions. The arrays that its methods take have a row for every labelled decision."""

    def __init__(self, rows: LabelledDecisions, members: Indices) -> None:
        self.members = members[np.argsort(rows.rank[members], kind="stable")]
        self._groups = rows.group[self.members]
        self._state = np.unique(rows.rank[self.members], return_inverse=True)[1]
        self._once = np.unique(self._groups, return_index=True)[1]  # Into ``members``: one stands for each group.
        self.independent = len(self._once)

    def walk(self, top: Floats, wrong: Mask, max_error: float, risk: float = RISK) -> Walk:
        """The lowest ``top`` probability from which at most ``max_error`` of the rows are wrong."""
        top, wrong = top[self.members], wrong[self.members]
        once, occurring = (top[self._once], self._wrong_once(wrong)), self._occurring(top, wrong, max_error)
        least = certify(*once, max_error, occurring, risk)
        copies_decide = occurring is not None and (certify(*once, max_error, None, risk) or 2) < (least or 2)
        to_come = occurring if copies_decide or self.independent < (1 - _FEW_COPIES) * len(top) else None
        return Walk(least, more_labels(*once, max_error, to_come, risk) if least is None else None, copies_decide)

    def cut(self, probability: Floats, rate: float, allows: Callable[[float, float, float], bool]) -> float | None:
        """The highest probability below which at most ``rate`` of the rows fall, if there is one.

        ``allows`` is the test of so many rows, with so many of them below, at that rate.
        """
        probability = probability[self.members]
        candidates = np.unique(probability) * (1 - _ROUNDING)

        def fails(candidate: float) -> bool:
            return not all(allows(*tally, rate) for tally in self._tallies(probability < candidate, rate))

        passed = bisect_left(candidates.tolist(), True, key=fails)
        return float(candidates[passed - 1]) if passed else None

    def worth(self, rate: float) -> float:
        """How many independent rows these count as, where none is wrong."""
        return min(rows for rows, _ in self._tallies(np.zeros(len(self.members), np.bool_), rate))

    def _tallies(self, wrong: Mask, rate: float) -> list[tuple[float, float]]:
        """The rows, and the wrong ones among them, by each way of counting."""
        found = [(float(self.independent), float(self._wrong_once(wrong).sum()))]
        if occurring := self._occurring(np.ones(len(wrong)), wrong, rate):
            found.append((float(occurring.worth[-1]), float(occurring.worth[-1] * occurring.error_rate[-1])))
        return found

    def _wrong_once(self, wrong: Mask) -> Floats:
        """Copies with different labels are wrong in part, whichever of them stands for the group."""
        shares: Floats = (np.bincount(self._state, wrong) / np.bincount(self._state))[self._state[self._once]]
        return shares

    def _occurring(self, top: Floats, wrong: Mask, rate: float) -> Occurrences | None:
        has_copies = self.independent < len(top)
        return Occurrences.of(top, wrong.astype(np.float64), self._groups, rate) if has_copies else None
