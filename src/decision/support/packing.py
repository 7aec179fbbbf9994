"""Cutting work into parts of a bounded size."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def packed(
    items: Iterable[Item], size_of: Callable[[Item], int], most_size: int, most_items: float = math.inf
) -> Iterator[list[Item]]:
    """Consecutive items, as many at a time as fit. One that is too large by itself goes alone."""
    part: list[Item] = []
    total = 0
    for item in items:
        size = size_of(item)
        if part and (total + size > most_size or len(part) == most_items):
            yield part
            part, total = [], 0
        part.append(item)
        total += size
    yield part
