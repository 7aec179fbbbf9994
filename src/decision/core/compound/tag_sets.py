"""Choosing a set of tags from their probabilities, which count as independent."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decision.core.scores import Floats


class Rules(NamedTuple):
    """A ``multi`` question's settings, with each tag as its index."""

    objective: str
    threshold: float
    fewest: int
    most: int
    exclusive: tuple[int, ...]
    fallback: int | None
    fallback_threshold: float | None


class TagSet(NamedTuple):
    tags: tuple[int, ...]  # The most probable first.
    kind: str  # "labels", "exclusive", "fallback" or "empty".
    score: float  # Expected under the objective. Under a threshold, the probability that it is exactly right.


def choose_tags(p: Sequence[float], rules: Rules) -> TagSet:
    apart = [tag for tag in range(len(p)) if tag in rules.exclusive or tag == rules.fallback]
    order = sorted((tag for tag in range(len(p)) if tag not in apart), key=lambda tag: -p[tag])
    sizes = range(min(rules.fewest, len(order)), min(rules.most, len(order)) + 1)
    if rules.objective in ("threshold", "exact"):
        size = max(min(sum(p[tag] >= rules.threshold for tag in order), sizes[-1]), sizes[0])
        score = set_probability(p, order[:size])
    else:
        scores = expected_scores([p[tag] for tag in (*order, *apart)], rules.objective)
        size = next(size for size in sizes if scores[size] >= scores[sizes].max() - 1e-12)
        score = float(scores[size])
    best = TagSet(tuple(order[:size]), "labels" if size else "empty", score)
    return _or_one_alone(best, p, rules) if apart and rules.fewest <= 1 <= rules.most else best


def _or_one_alone(best: TagSet, p: Sequence[float], rules: Rules) -> TagSet:
    """An exclusive tag may take the place of any set, and the fallback that of an empty one."""

    def alone(tag: int, kind: str) -> TagSet:
        if rules.objective in ("threshold", "exact"):
            return TagSet((tag,), kind, set_probability(p, [tag]))
        return TagSet((tag,), kind, float(expected_scores([p[tag], *p[:tag], *p[tag + 1 :]], rules.objective)[1]))

    def wins(one: TagSet) -> bool:
        if rules.objective != "threshold":
            return one.score > best.score or len(best.tags) < rules.fewest
        return p[one.tags[0]] >= rules.threshold and all(p[one.tags[0]] > p[tag] for tag in best.tags)

    if rules.exclusive and wins(one := alone(max(rules.exclusive, key=p.__getitem__), "exclusive")):
        return one
    if rules.fallback is None or best.tags:
        return best
    one, least = alone(rules.fallback, "fallback"), rules.fallback_threshold
    return one if (wins(one) if least is None else p[rules.fallback] >= least) else best


def set_probability(p: Sequence[float], tags: Sequence[int]) -> float:
    """That these tags apply, and no other."""
    chosen = set(tags)
    return math.prod(each if tag in chosen else 1 - each for tag, each in enumerate(p))


def expected_scores(p: Sequence[float], objective: str) -> Floats:
    """[tags + 1]: the expected "f1" or "iou" of the first k tags as the set, for each k."""
    inside, outside = _counts(p), _counts(p[::-1])[::-1]
    scores = [float(outside[0][0])]  # The empty set is right only where no tag applies.
    for size in range(1, len(p) + 1):
        hits, missed = np.arange(size + 1)[:, None], np.arange(len(p) - size + 1)
        score = 2 * hits / (size + hits + missed) if objective == "f1" else hits / (size + missed)
        scores.append(float(inside[size] @ score @ outside[size]))
    return np.array(scores)


def _counts(p: Sequence[float]) -> list[Floats]:
    """For each k, the probabilities [k + 1] that 0 to k of the first k tags apply."""
    found = [np.ones(1)]
    for each in p:
        found.append(np.convolve(found[-1], (1 - each, each)))
    return found
