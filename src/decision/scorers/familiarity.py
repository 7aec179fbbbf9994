"""How far a state lies from a head's training rows. All of it is part of the stored format: limits depend on it."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from decision.core.encoding import Vectors, unit

Float = TypeVar("Float", np.float32, np.float64)

NEIGHBOURS = 3

_CROWD, _CROWDING_WEIGHT = 15, 0.5
_ROWS_AT_ONCE = 256  # Whose similarity to every training row is in memory.


def in_parts(rows: NDArray[Any]) -> Iterator[NDArray[Any]]:
    yield from np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE)


def damped(features: Vectors, damping: Vectors) -> Vectors:
    """Shrink the directions along which rows of one option differ, such as length and tone. The topic remains."""
    return unit(features - features @ damping.T @ damping)


def distances(similarities: NDArray[Float]) -> NDArray[Float]:
    """[points], from [points, examples]: the mean distance to the nearest examples."""
    result: NDArray[Float] = 1 - _highest(similarities, NEIGHBOURS).mean(axis=1)
    return result


def crowding_of(points: Vectors, examples: Vectors) -> Vectors:
    """[points]: what is taken off a similarity to each, the more the closer the examples crowd around it.

    Among rows that say much the same, another topic shows in a few words. Among varied ones, any new row lies far.
    """
    itself = points is examples and len(examples) > 1
    nearest = np.concatenate([_highest(part @ examples.T, _CROWD + itself) for part in in_parts(points)])
    result: Vectors = np.float32(_CROWDING_WEIGHT) * np.sort(nearest)[:, : nearest.shape[1] - itself].mean(axis=1)
    return result


def _highest(similarities: NDArray[Float], count: int) -> NDArray[Float]:
    count = min(count, similarities.shape[1])
    return np.partition(similarities, -count, axis=1)[:, -count:].copy()
