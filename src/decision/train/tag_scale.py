"""Platt's scaling for a tag's head.

Most rows lack a tag, so regularisation pulls the others' logits below 0, and no temperature can move that line.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.linear_model import LogisticRegression

from decision.core.scores import Floats, Indices
from decision.scorers.heads import Head

_FEWEST_ROWS = 5  # With the tag, and without it. Fewer leave folds that never saw one.


@dataclass(frozen=True)
class TagScale:
    """From the log-odds of yes to better ones."""

    slope: float = 1.0
    offset: float = 0.0

    @classmethod
    def fit(cls, logits: Floats, labels: Indices) -> Self:
        """From logits [rows, 2] out of fold. Each label counts as a little unsure, so a clean split stays finite."""
        yes, no = counts = np.bincount(labels, minlength=2)
        if counts.min() < _FEWEST_ROWS:
            return cls()
        share, odds = np.where(labels == 0, (yes + 1) / (yes + 2), 1 / (no + 2)), logits[:, :1] - logits[:, 1:]
        sides = np.repeat([1, 0], len(labels))
        fitted = LogisticRegression(C=1e4).fit(np.vstack([odds, odds]), sides, np.concatenate([share, 1 - share]))
        return cls(float(fitted.coef_[0, 0]), float(fitted.intercept_[0])) if fitted.coef_[0, 0] > 0 else cls()

    def logits(self, logits: Floats) -> Floats:
        scaled: Floats = self.slope * logits + np.array([self.offset, -self.offset]) / 2
        return scaled

    def head(self, head: Head) -> Head:
        slope, bias = np.float32(self.slope), self.logits(head.bias.astype(np.float64)).astype(np.float32)
        kernel = replace(head.kernel, votes=slope * head.kernel.votes) if head.kernel else None
        return replace(head, weight=slope * head.weight, bias=bias, kernel=kernel)
