"""Choosing rows that teach much: typical ones at first, and then uncertain ones that are unlike each other."""

import numpy as np

from decision.core.encoding import Vectors, unit
from decision.core.scores import Indices
from decision.runs.blocks import Mask

_PASSES = 8
_MOST_CLUSTERED = 20_000  # Texts. A sample of so many shows what is typical of any number.
_BLOCK = 1500  # Uncertain texts that are clustered together, which keeps the cost in proportion to their number.


def typical(points: Vectors, among: Mask, labelled: Mask, count: int, random: np.random.Generator) -> Indices:
    """The centres of ``count`` clusters of the texts ``among``, but for the clusters that already have a label."""
    members = random.permutation(np.flatnonzero(among))[:_MOST_CLUSTERED]
    cluster, central = _clusters(points[members], count, random)
    return members[central[~np.isin(cluster[central], cluster[labelled[members]])]]


def spread(points: Vectors, candidates: Indices, count: int, random: np.random.Generator) -> Indices:
    """About ``count`` of the candidates, one from each cluster of them, in their order."""
    if count >= len(candidates):
        return candidates
    chosen = []
    for block in np.array_split(candidates, -(-len(candidates) // _BLOCK)):
        cluster, _ = _clusters(points[block], round(count * len(block) / len(candidates)), random)
        chosen.append(block[np.sort(np.unique(cluster, return_index=True)[1])])
    return np.concatenate(chosen)


def _clusters(points: Vectors, count: int, random: np.random.Generator) -> tuple[Indices, Indices]:
    """k-means on the sphere: each point's cluster, and the point that lies nearest to the centre of each."""
    if count >= len(points):
        return np.arange(len(points)), np.arange(len(points))
    centres = points[random.choice(len(points), max(1, count), replace=False)]
    for _ in range(_PASSES):
        nearness = points @ centres.T
        cluster = nearness.argmax(axis=1)
        centres = unit((cluster == np.arange(len(centres))[:, None]).astype(np.float32) @ points)
    nearest_first = np.argsort(-nearness.max(axis=1), kind="stable")
    return cluster, nearest_first[np.unique(cluster[nearest_first], return_index=True)[1]]
