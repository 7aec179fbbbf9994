"""The models that ``--model auto`` tries, and the rule by which it takes one."""

from collections.abc import Sequence

import numpy as np

from decision.core.scores import Indices
from decision.runs.blocks import Mask

# Fastest first. The order is fixed, since a timing would let the same command choose differently on a busy machine.
CANDIDATES = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-MiniLM-L12-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "sentence-transformers/all-mpnet-base-v2",
)


def fastest_of_the_best(tried: Sequence[tuple[float, float]]) -> int:
    """From the candidates' accuracies and standard errors, the first within a standard error of the best."""
    best, error = max(tried, key=lambda each: each[0])
    return next(at for at, (accuracy, _) in enumerate(tried) if accuracy >= best - error)


def mean_and_error(right: Mask, groups: Indices) -> tuple[float, float]:
    """The standard error allows for rows of one group going wrong together.

    It is at least that of two wrong rows, or a model with none wrong would beat a faster one by a single row.
    """
    by_group = np.bincount(groups, right - right.mean())
    return float(right.mean()), max(float(np.linalg.norm(by_group)), 2**0.5) / len(right)
