"""A head without labels: each option starts at its text, and moves to the rows that lie around it."""

import numpy as np

from decision.core.encoding import Vectors, unit
from decision.core.scores import Floats, log_softmax
from decision.scorers.heads import Head
from decision.train.linear import familiar_examples

ROWS_AN_OPTION = 10  # With fewer, the rows' noise costs more than their drift gains.

# These were chosen together, on the training files of five data sets and with four encoders.
_SHARPNESS = 8.0  # Logits for one standard deviation of the similarities to the options' texts.
_PULL = 2.0  # The weight of an option's rows against that of its text,
_HALF_PULL = 5  # of which so many rows have half.
_ROUNDS = 5  # Left to converge, the options drift to the sheet's topics, whatever was asked.
_SOFTENING = 4.0  # Of the saved logits. Those that share out the rows are far surer than they are right.
_RIDGE = 1e-3


def clustered_head(states: Vectors, options: Vectors, draw: Floats) -> Head:
    """From the embeddings of distinct states [rows, width] and of the options' texts [options, width].

    It is expectation-maximisation for a mixture on the sphere, whose centres are tied to the texts.
    """
    rows, options = unit(states), unit(options)
    shared = _shared_direction(rows, options)
    points, texts = rows - np.outer(rows @ shared, shared), unit(options - np.outer(options @ shared, shared))
    length = max(float(np.linalg.norm(points, axis=1).mean()), 1e-6)
    similarities = points @ texts.T
    scale = _SHARPNESS / max(float((similarities - similarities.mean(axis=1, keepdims=True)).std()), 1e-6)
    centres, bias = texts, np.zeros(len(texts), np.float32)
    for _ in range(_ROUNDS):
        shares = np.exp(log_softmax(scale * (points @ centres.T) + bias)).astype(np.float32)  # [rows, options]
        counts = shares.sum(axis=0)
        centres = unit(texts + _PULL / length * (shares.T @ points) / (counts[:, None] + _HALF_PULL))
        bias = np.log1p(counts)  # Without it, an option that no row has takes rows from its neighbours.
    examples, limit = familiar_examples(rows, draw)
    ones = np.ones(rows.shape[1], np.float32)
    weight, bias = scale / _SOFTENING * centres, (bias - bias.mean()) / _SOFTENING
    return Head(1, limit, 0 * ones, ones, weight, bias, rows[:0].copy(), examples)


def _shared_direction(rows: Vectors, options: Vectors) -> Vectors:
    """[width]: what the rows have in common that tells no two options apart.

    A centre that took it in would come closer to every row, and so the first to grow would take them all.
    """
    apart, mean = (options - options.mean(axis=0)).astype(np.float64), rows.mean(axis=0)
    overlaps = apart.T @ apart  # [width, width], however many options there are
    ridge = max(_RIDGE * float(np.trace(overlaps)) / len(apart), 1e-12) * np.eye(len(mean))
    return unit(np.linalg.solve(overlaps + ridge, ridge @ mean).astype(np.float32))
