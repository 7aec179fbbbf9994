"""Fitting one head on hidden states, and the cross-validation that chooses its settings. No model runs here."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import svd
from scipy.stats import binom
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from decision.core.scores import Floats, Indices, log_softmax
from decision.runs.blocks import Mask
from decision.scorers.familiarity import crowding_of, damped, distances, in_parts
from decision.scorers.heads import Head, Kernel, Vectors, standardised
from decision.train.kernel import anchor_rows, fit_kernel

FOLDS = 5
FAMILIAR_SHARE = 0.95  # Of rows like the training rows.
SENTENCE_FAMILIAR_SHARE, _RISK = 0.9, 0.05  # On sentence embeddings: at least that share, but for this risk.
SENTENCE_STRENGTH = 30.0  # For sentence embeddings: the usual one, and the most.

_INVERSE_STRENGTHS = (3.0, 30.0, 300.0, 3000.0)  # For rows of unit length.
_SCREENING_STRENGTH = 300.0
_SHRINKAGE = 0.5  # Of the mean variance. Directions with much more than this are damped.
_SENTENCE_SHRINKAGE = 4.0  # The same, for the milder damping under which a head on sentence embeddings is fitted.
_KERNEL_SHARE = 0.7  # Of the logits of a head on sentence embeddings. The rest are linear.
_MOST_DIRECTIONS = 256
_MOST_EXAMPLES = 4096


@dataclass(frozen=True)
class Sentences:
    """Marks the states as sentence embeddings, and adds the options' own texts: always fitted, and never judged."""

    states: Vectors  # [texts, width]
    labels: Indices  # [texts]


def folds(draw: Floats, share: float = 1.0) -> Iterator[tuple[Mask, Mask]]:
    """The rows to fit on and the rows to judge, fold by fold. ``share`` thins the former, and keeps them stratified."""
    fold = (draw * FOLDS).astype(np.intp)
    if len(np.unique(fold)) < 2:  # Only when nearly every row has a label of its own.
        draw = np.unique(draw, return_inverse=True)[1] / len(np.unique(draw))
        fold = (draw * FOLDS).astype(np.intp)
    for index in np.unique(fold).tolist():
        after = (draw - (index + 1) / FOLDS) % 1
        yield (fold != index) & (after <= share * (1 - 1 / FOLDS)), fold == index


def out_of_fold(
    states: Vectors,
    labels: Indices,
    options: int,
    draw: Floats,
    inverse_strength: float,
    share: float = 1.0,
    *,
    sentences: Sentences | None = None,
) -> Floats:
    """[rows, options]: each row's logits from a head that never saw it or its group."""
    logits = np.zeros((len(states), options))
    for fitted, judged in folds(draw, share):
        if fitted.any():
            taught = states[fitted], labels[fitted], options
            logits[judged] = predicted(*taught, inverse_strength, sentences, states[judged])
    return logits


def predicted(
    states: Vectors, labels: Indices, options: int, inverse_strength: float, sentences: Sentences | None, asked: Vectors
) -> Vectors:
    """[asked, options]: the logits of a head that is fitted on ``states``."""
    centre, spread, weight, bias, kernel = _fitted(states, labels, options, inverse_strength, sentences)
    features = standardised(asked, centre, spread)
    logits = features @ weight.T + bias
    return logits + kernel.logits(features) if kernel else logits


def choose_layer(by_layer: Mapping[int, Vectors], labels: Indices, options: int, draw: Floats) -> int:
    """The earliest layer whose log loss is within a standard error of the lowest."""
    losses = {
        layer: _losses(out_of_fold(states, labels, options, draw, _SCREENING_STRENGTH), labels)
        for layer, states in by_layer.items()
    }
    best = min(losses.values(), key=np.mean)
    gaps = {layer: each - best for layer, each in losses.items()}
    return min(layer for layer, gap in gaps.items() if gap.mean() <= gap.std() / np.sqrt(len(gap)))


def choose_strength(
    states: Vectors, labels: Indices, options: int, draw: Floats, *, sentences: Sentences | None = None
) -> tuple[float, Floats]:
    """The inverse strength of regularisation beyond which the log loss rises, and its out-of-fold logits."""
    tried: list[tuple[float, Floats]] = []
    # On sentence embeddings, weaker regularisation buys log loss with accuracy, and a temperature buys it for nothing.
    for strength in (each for each in _INVERSE_STRENGTHS if sentences is None or each <= SENTENCE_STRENGTH):
        logits = out_of_fold(states, labels, options, draw, strength, sentences=sentences)
        if tried and _losses(logits, labels).mean() >= _losses(tried[-1][1], labels).mean():
            break
        tried.append((strength, logits))
    return tried[-1]


def fit_head(
    states: Vectors,
    labels: Indices,
    options: int,
    draw: Floats,
    layer: int,
    inverse_strength: float,
    *,
    sentences: Sentences | None = None,
    new: Mask | None = None,
) -> Head:
    """For a fine-tuned encoder, ``new`` marks the rows that it never saw. Only they lie as far as traffic will."""
    centre, spread, weight, bias, kernel = _fitted(states, labels, options, inverse_strength, sentences)
    features = standardised(states, centre, spread)
    sample = np.argsort(draw if new is None else np.where(new, -1, draw), kind="stable")[:_MOST_EXAMPLES]
    if kernel and sentences:
        texts = standardised(sentences.states, centre, spread)
        chosen = anchor_rows(np.concatenate([features, texts]), np.concatenate([labels, sentences.labels]))
        groups = np.append(draw, np.full(len(texts), -1))[chosen]
        judged = sample if new is None or not new.any() else sample[new[sample]]
        crowding, nothing = crowding_of(kernel.anchors, kernel.anchors), features[:0].copy()
        limit = _limit_among(kernel.anchors, groups, crowding, features[judged], draw[judged])
        return Head(layer, limit, centre, spread, weight, bias, nothing, nothing, kernel, crowding)
    sample_draw = draw[sample] if len(sample) == len(draw) else draw[sample] / np.nextafter(draw[sample].max(), 2)
    max_distance = _familiar_distance(states[sample], labels[sample], folds(sample_draw))
    damping = _damping(features[sample], labels[sample])
    return Head(layer, max_distance, centre, spread, weight, bias, damping, damped(features[sample], damping))


def familiar_examples(points: Vectors, draw: Floats) -> tuple[Vectors, float]:
    """For a head that compares sentence embeddings as they are: its examples, and its limit of distance from them."""
    sample = np.argsort(draw, kind="stable")[:_MOST_EXAMPLES]
    examples, groups = points[sample], draw[sample]
    return examples, _limit_among(examples, groups, np.zeros(len(sample), np.float32), examples, groups)


def _fitted(
    states: Vectors, labels: Indices, options: int, inverse_strength: float, sentences: Sentences | None
) -> tuple[Vectors, Vectors, Vectors, Vectors, Kernel | None]:
    """A head's centre, spread, weight, bias and kernel."""
    if sentences is None:
        scale = _scale(states)
        return *scale, *_regression(standardised(states, *scale), labels, options, inverse_strength), None
    states, labels = np.concatenate([states, sentences.states]), np.concatenate([labels, sentences.labels])
    features = standardised(states, *(scale := _scale(states)))
    kernel = fit_kernel(features, labels, options, inverse_strength, _KERNEL_SHARE)
    # Damping makes it costly to lean on how one option's rows differ. It is linear, so the weight takes it in.
    damping = _damping(features, labels, _SENTENCE_SHRINKAGE)
    features = features - features @ damping.T @ damping
    length = np.maximum(np.linalg.norm(features, axis=1).mean(), np.float32(1e-6))
    weight, bias = _regression(features / length, labels, options, inverse_strength)
    share = np.float32(1 - _KERNEL_SHARE)
    return *scale, share * (weight - weight @ damping.T @ damping) / length, share * bias, kernel


def _scale(states: Vectors) -> tuple[Vectors, Vectors]:
    spread = states.std(axis=0)
    # The floor keeps a feature that hardly varies from turning rounding into a signal.
    return states.mean(axis=0), np.maximum(spread, max(0.05 * float(np.median(spread)), 1e-12))


def _regression(features: Vectors, labels: Indices, options: int, inverse_strength: float) -> tuple[Vectors, Vectors]:
    """Weight and bias. The seen options' logits sum to 0, and those without rows share less than one row's worth."""
    seen = np.unique(labels)
    unseen = -np.log((len(labels) + 1) * max(1, options - len(seen)))
    weight, bias = np.zeros((options, features.shape[1]), np.float32), np.full(options, unseen, np.float32)
    if len(seen) == 1:
        bias[seen] = 0
        return weight, bias
    fitted: Any = LogisticRegression(C=inverse_strength, max_iter=300)
    quietly_fit(fitted, features, labels)
    rows, offsets = fitted.coef_, fitted.intercept_
    if len(seen) == 2:  # scikit-learn gives the second option's odds against the first.
        rows, offsets = np.concatenate([0 * rows, rows]), np.concatenate([0 * offsets, offsets])
    weight[seen], bias[seen] = rows - rows.mean(axis=0), offsets - offsets.mean()
    return weight, bias


def quietly_fit(estimator: Any, features: Any, labels: Indices) -> None:
    """Cross-validation judges a fit that stopped early like any other, and few rows an option are expected."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        estimator.fit(features, labels)


def _losses(logits: Floats, labels: Indices) -> Floats:
    result: Floats = -log_softmax(logits)[np.arange(len(labels)), labels]
    return result


def _damping(features: Vectors, labels: Indices, shrinkage: float = _SHRINKAGE) -> Vectors:
    """[directions, width]: whitening by the shrunken covariance within options, as a low-rank correction."""
    residuals = features.copy()
    for label in np.unique(labels):
        residuals[labels == label] -= features[labels == label].mean(axis=0)
    _, singular, directions = svd(residuals, full_matrices=False)
    variance = singular**2
    floor = max(shrinkage * float(variance.sum()) / features.shape[1], 1e-12)
    removed = 1 - np.sqrt(floor / (variance + floor))
    result: Vectors = (np.sqrt(removed)[:, None] * directions)[:_MOST_DIRECTIONS].astype(np.float32)
    return result


def _familiar_distance(states: Vectors, labels: Indices, splits: Iterable[tuple[Mask, Mask]]) -> float:
    """Measured out of fold, because damping draws the rows that it was fitted on closer than new ones will be."""
    found = []
    for fitted, judged in splits:
        features = standardised(states, *_scale(states[fitted]))
        points = damped(features, _damping(features[fitted], labels[fitted]))
        found.append(distances(points[judged] @ points[fitted].T))
    # This method passes that share of new rows on average, however few were measured.
    return float(np.quantile(np.concatenate(found), FAMILIAR_SHARE, method="weibull"))


def _limit_among(anchors: Vectors, groups: Floats, crowding: Vectors, points: Vectors, own: Floats) -> float:
    """Each point is measured without the anchors of its ``own`` group, which are itself and its copies."""
    found = [
        distances(np.where(own[rows, None] == groups, np.float32(-1), points[rows] @ anchors.T - crowding))
        for rows in in_parts(np.arange(len(points)))
    ]
    groups_measured = len(np.unique(own))  # Copies add no evidence.
    share = (binom.isf(_RISK, groups_measured, SENTENCE_FAMILIAR_SHARE) + 1) / groups_measured
    return float(np.quantile(np.concatenate(found), min(share, 1.0), method="inverted_cdf"))
