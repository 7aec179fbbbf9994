"""What rows that come in groups are worth as evidence of their error rate, counted as they occur.

A group's rows may all be wrong together, and the large groups may be the wrong ones. So the accepted rows are worth
the least of three effective sample sizes: by the sizes of their groups, by how their own errors cluster, and by how
errors cluster among all rows. With no copies each is the number of rows, and with groups of one size that of groups.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from decision.core.scores import Floats, Indices

# The largest groups are taken for standing parts of the traffic, such as an automatic reply, and not for draws from it.
# So many of them weigh no more than the next in a sample size, though all their rows count in the error rate.
_STANDING_BY_SIZE, _STANDING_BY_ERRORS = 20, 10


@dataclass(frozen=True, eq=False)
class Occurrences:
    """Every row, copies included, from the surest down. Each array is [rows], and holds the state up to its row."""

    top: Floats
    error_rate: Floats
    worth: Floats  # In independent rows.

    @classmethod
    def of(cls, top: Floats, wrong: Floats, groups: Indices, max_error: float) -> Self:
        order = np.argsort(-top, kind="stable")
        wrong, groups = wrong[order], np.unique(groups[order], return_inverse=True)[1]
        rows, sizes = np.arange(1, len(top) + 1), np.sort(np.bincount(groups))[::-1]

        turn = _within_groups(np.ones(len(top)), groups)
        counts = turn <= sizes[: _STANDING_BY_SIZE + 1].min()
        by_sizes = np.cumsum(counts) ** 2 / np.cumsum(counts * (2 * turn - 1))  # Kish's: (Σ size)² / Σ size²

        # A group's errors beyond its share, scaled so that a group that is all wrong has its size.
        step = (wrong - max_error) / (1 - max_error)
        running = _within_groups(step, groups)
        excess, before = np.maximum(running, 0), np.maximum(running - step, 0)
        by_own_errors = rows / _clump(np.cumsum(excess**2 - before**2), np.cumsum(excess - before))
        in_all = np.bincount(groups, step).clip(0, sizes[: _STANDING_BY_ERRORS + 1].min())
        by_all_errors = rows / _clump(in_all @ in_all, in_all.sum())
        return cls(top[order], np.cumsum(wrong) / rows, np.min([by_sizes, by_own_errors, by_all_errors], axis=0))

    def evidence(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """At each threshold, how many independent rows the accepted ones are worth, and how many of those are wrong."""
        last = np.searchsorted(-self.top, -thresholds, side="right") - 1
        return self.worth[last], self.worth[last] * self.error_rate[last]


def _within_groups(values: Floats, groups: Indices) -> Floats:
    """[rows]: the running sum of each row's group."""
    order = np.argsort(groups, kind="stable")
    sums = np.append(0, np.cumsum(values[order]))
    result = np.empty(len(values))
    result[order] = sums[1:] - sums[np.searchsorted(groups[order], groups[order])]
    return result


def _clump(squares: Floats, total: Floats) -> Floats:
    """How many errors come together, as an error sees it. At least 1."""
    return np.maximum(squares / np.maximum(total, 1), 1)
