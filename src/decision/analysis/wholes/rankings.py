"""nDCG, MRR and recall at k. Gains are linear, and tied candidates count as in a random order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decision.analysis.wholes.rows import Figure, WholeRows, bounded_mean
from decision.core.scores import Floats, Indices
from decision.runs.rankings import Ranking
from decision.runs.run import Run

DEPTHS = (1, 3, 5, 10)  # The k that a report gives.


@dataclass(frozen=True, eq=False)
class RankRows(WholeRows):
    """A failed query scores 0."""

    type = "rank"
    rankings: Sequence[Ranking]
    depths: Sequence[int]

    def figures(self, rows: Indices, level: float = 0.95) -> dict[str, Figure]:
        names = ["mrr", *(f"{kind}_at_{depth}" for kind in ("ndcg", "recall") for depth in self.depths)]
        columns = zip(names, self._table[rows].T, strict=True)
        return {name: bounded_mean(each, self.group[rows], level) for name, each in columns}

    @cached_property
    def _table(self) -> Floats:
        return np.array([_figures(each, self.depths) for each in self.rankings])


def rank_rows(run: Run, depths: Sequence[int] = DEPTHS) -> Iterator[RankRows]:
    by_name: dict[str, list[Ranking]] = {}
    for each in run.rankings:
        if each.gains:
            by_name.setdefault(each.name, []).append(each)
    for name, rankings in by_name.items():
        case, failed = np.array([each.case for each in rankings]), np.array([not each.places for each in rankings])
        labels = [(each.candidates, each.gains) for each in rankings]
        yield RankRows(name, case, run.groups[case], failed, labels, rankings, depths)


def _figures(ranking: Ranking, depths: Sequence[int]) -> Floats:
    """The reciprocal rank, nDCG at each depth, and recall at each."""
    if not ranking.places:
        return np.zeros(1 + 2 * len(depths))
    gains = np.array(ranking.gains)
    _, tie, sizes = np.unique(ranking.places, return_inverse=True, return_counts=True)
    fitting = np.bincount(tie, gains > 0)
    gained, found = (np.repeat(each / sizes, sizes) for each in (np.bincount(tie, gains), fitting))  # By position.
    discount, last = 1 / np.log2(np.arange(len(gains)) + 2), np.minimum(depths, len(gains)) - 1
    ndcg = np.cumsum(gained * discount)[last] / np.cumsum(np.sort(gains)[::-1] * discount)[last]
    first = int(np.flatnonzero(fitting)[0])
    reciprocal = _reciprocal_rank(int(sizes[:first].sum()), int(sizes[first]), int(fitting[first]))
    return np.array([reciprocal, *ndcg, *np.cumsum(found)[last] / fitting.sum()]).clip(0, 1)


def _reciprocal_rank(above: int, tied: int, fitting: int) -> float:
    """Its mean over the orders of the ``tied`` candidates, of which some are ``fitting``."""
    total, none_yet = 0.0, 1.0
    for step in range(tied - fitting + 1):
        total += none_yet * fitting / (tied - step) / (above + step + 1)
        none_yet *= 1 - fitting / (tied - step)
    return total
