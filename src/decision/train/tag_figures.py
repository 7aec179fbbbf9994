"""The F1 of a trained multi's tags, beside that of each baseline."""

from collections.abc import Collection
from typing import Any

from decision.train.results import Accuracy, TrainingResult

_METHODS = ("trained", "untuned", "zero_shot", "tfidf")


def tag_figures(result: TrainingResult, name: str) -> dict[str, Any]:
    """By method: ``micro_f1`` and each tag's ``f1``, or None where it was not measured."""
    own = {each.name: each for each in result.questions if each.name and each.name in result.tags[name]}
    found: dict[str, Any] = dict.fromkeys(_METHODS)
    for method in _METHODS:
        if by_tag := {part[len(name) + 1 :]: its for part, each in own.items() if (its := getattr(each, method))}:
            found[method] = {"micro_f1": _f1(by_tag.values()), "f1": {tag: _f1([its]) for tag, its in by_tag.items()}}
    return found


def _f1(tags: Collection[Accuracy]) -> float | None:
    hits, errors = sum(each.first_correct for each in tags), sum(each.n - each.correct for each in tags)
    return 2 * hits / (2 * hits + errors) if hits or errors else None
