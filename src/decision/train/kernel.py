"""Kernel ridge regression on sentence embeddings: the part of a head that follows an option with several topics."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from decision.core.scores import Indices
from decision.scorers.heads import Kernel, Vectors, closeness

_MOST_ANCHORS = 12_000  # The fit's memory goes with their square, and is then 0.6 GB.
_RIDGE = 3.0  # At an inverse strength of 1.


def anchor_rows(features: Vectors, labels: Indices) -> Indices:
    """All of them, or so many evenly from each option's rows, whatever their order."""
    if len(features) <= _MOST_ANCHORS:
        return np.arange(len(features))
    return np.lexsort((features[:, 0], labels))[np.linspace(0, len(labels) - 1, _MOST_ANCHORS, dtype=np.intp)]


def fit_kernel(features: Vectors, labels: Indices, options: int, inverse_strength: float, share: float) -> Kernel:
    """``features`` have length 1. The kernel gives ``share`` of the logits that it would give alone."""
    chosen = anchor_rows(features, labels)
    features, labels = features[chosen], labels[chosen]
    system = closeness(features @ features.copy().T)  # With one array twice, NumPy takes a slower way.
    system[np.diag_indices_from(system)] += _RIDGE / inverse_strength
    targets = (labels[:, None] == np.arange(options)).astype(np.float32) - np.float32(1 / options)
    votes = cho_solve(cho_factor(system.T, overwrite_a=True, check_finite=False), targets, check_finite=False)
    # The regression estimates probabilities. A logit must outweigh all the other options', and so grows with them.
    return Kernel(features, votes * np.float32(share * (2 + 3 * np.log(options))))
