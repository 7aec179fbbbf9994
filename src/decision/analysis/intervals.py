"""Two-sided confidence intervals that treat a group's rows as one piece of evidence."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from decision.analysis.metrics import BINS, bin_of
from decision.core.scores import Floats, Indices
from decision.runs.blocks import Mask


class Interval(NamedTuple):
    low: float
    high: float


def share_interval(hits: Mask, groups: Indices, level: float = 0.95) -> Interval | None:
    """Wilson's interval, at the sample size that the clustered rows are worth. It never collapses to a point."""
    if not len(hits):
        return None
    share, (variance, sizes) = float(hits.mean()), _clustered_variance(hits.astype(np.float64), groups)
    if sizes.max() > 1 and variance > 1e-20:
        worth = min(share * (1 - share) / variance, len(hits))
    else:  # Nothing shows how alike a group's rows are, so take them as copies.
        worth = len(hits) ** 2 / float((sizes**2).sum())
    spread = NormalDist().inv_cdf((1 + level) / 2) ** 2 / worth
    centre, half = share + spread / 2, (spread * share * (1 - share) + spread**2 / 4) ** 0.5
    low, high = (centre - half) / (1 + spread), (centre + half) / (1 + spread)
    return Interval(low if share > 0 else 0.0, high if share < 1 else 1.0)


def mean_interval(values: Floats, groups: Indices, level: float = 0.95) -> Interval | None:
    """Student's interval with a cluster-robust error. NaN values are left out. None with fewer than two groups."""
    from scipy.special import stdtrit

    known = ~np.isnan(values)
    if not known.any():
        return None
    variance, sizes = _clustered_variance(values[known], groups[known])
    if len(sizes) < 2:
        return None
    mean, half = float(values[known].mean()), float(stdtrit(len(sizes) - 1, (1 + level) / 2)) * variance**0.5
    return Interval(mean - half, mean + half)


def ece_interval(probability: Floats, correct: Mask, groups: Indices, level: float = 0.95) -> Interval | None:
    """An interval for the ECE that endless data would show. None with fewer than two groups.

    The observed ECE is biased upward, so a percentile bootstrap would never reach 0. Instead the bins' errors are drawn
    from their cluster-robust normal law. The ECE can be too high by their absolute sum at most, and too low by their
    sum along the signs of the gaps.
    """
    _, group = np.unique(groups, return_inverse=True)
    sizes = np.bincount(group)
    if len(sizes) < 2:
        return None
    cells = np.bincount(group * BINS + bin_of(probability), correct - probability, len(sizes) * BINS)
    by_group = cells.reshape(-1, BINS) / len(group)  # [groups, bins]
    gaps = by_group.sum(axis=0)
    residuals = by_group - np.outer(sizes / len(group), gaps)
    covariance = residuals.T @ residuals * len(sizes) / (len(sizes) - 1)
    errors = np.random.default_rng(0).multivariate_normal(np.zeros(BINS), covariance, 4000, check_valid="ignore")
    observed, tail = float(np.abs(gaps).sum()), (1 + level) / 2
    over, under = float(np.quantile(np.abs(errors).sum(axis=1), tail)), float(np.quantile(errors @ np.sign(gaps), tail))
    return Interval(max(0.0, observed - over), min(1.0, observed + under))


def _clustered_variance(values: Floats, groups: Indices) -> tuple[float, Indices]:
    """The variance of the mean, and the groups' sizes."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 0.0, sizes
    residuals = np.bincount(group, values - values.mean())
    return float((residuals**2).sum()) / len(values) ** 2 * len(sizes) / (len(sizes) - 1), sizes
