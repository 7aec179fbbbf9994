"""What the three types share: labelled rows of one question's name, from which figures are taken."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from decision.analysis.intervals import Interval, mean_interval
from decision.analysis.slices import BLANK
from decision.core.scores import Floats, Indices
from decision.runs.blocks import Mask
from decision.runs.run import Run


class Figure(NamedTuple):
    values: Floats  # [rows], whose mean is the figure. For a ratio such as F1, each is the row's influence on it.
    interval: Interval | None
    span: float = 1.0  # Between the lowest and the highest that a row can be.

    @property
    def value(self) -> float:
        return float(self.values.mean())


@dataclass(frozen=True, eq=False)
class WholeRows:
    """Its labelled rows, the failed ones included."""

    type: ClassVar[str]
    name: str
    case: Indices  # Into ``Run.cases``.
    group: Indices
    failed: Mask
    labels: Sequence[Hashable]  # Equal for rows that are held to the same standard.

    def figures(self, rows: Indices, level: float = 0.95) -> dict[str, Figure]:
        """Over one or more of the rows. A figure that is undefined there is left out."""
        raise NotImplementedError

    def by_slice(self, run: Run, key: str) -> dict[str, Indices]:
        """Its rows, by their value of a slice."""
        if built_in := {"question": self.name, "type": self.type}.get(key):
            return {built_in: self.every}
        found: dict[str, list[int]] = {}
        for row, case in enumerate(self.case.tolist()):
            found.setdefault(run.cases[case].slices.get(key) or BLANK, []).append(row)
        return {value: np.array(rows) for value, rows in found.items()}

    @property
    def every(self) -> Indices:
        return np.arange(len(self.case))


def bounded_interval(values: Floats, groups: Indices, level: float, low: float, high: float) -> Interval:
    """Student's interval, widened for a kind of row that is too rare to have shown, and lies at either bound."""
    mean, seen = float(values.mean()), ((1 - level) / 2) ** (1 / len(np.unique(groups)))
    spread = mean_interval(values, groups, level) or Interval(mean, mean)
    lowest, highest = (seen * mean + (1 - seen) * bound for bound in (low, high))
    return Interval(max(low, min(spread.low, lowest)), min(high, max(spread.high, highest)))


def bounded_mean(values: Floats, groups: Indices, level: float, low: float = 0.0, high: float = 1.0) -> Figure:
    return Figure(values, bounded_interval(values, groups, level, low, high), high - low)
