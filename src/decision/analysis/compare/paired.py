"""Tests and intervals for two runs' answers to the same rows. Rows of one group count as one piece of evidence."""

import math

import numpy as np
from scipy.special import bdtr, ndtri

from decision.core.scores import Floats, Indices


def tango_interval(gains: float, losses: float, total: float, level: float) -> tuple[float, float]:
    """Tango's score interval for (gains - losses) / total. Unlike Wald's, it has a width when both counts are 0."""
    from scipy.optimize import brentq  # Every report imports this module, and few need the quarter second.

    z = ndtri((1 + level) / 2)

    def excess(delta: float, side: int) -> float:
        # The likeliest share of losses, were the true difference delta.
        linear = (2 * total - gains + losses) * delta - gains - losses
        root = math.sqrt(max(0.0, linear**2 + 8 * total * losses * delta * (1 - delta)))
        share = (root - linear) / (4 * total)
        deviation = math.sqrt(max(0.0, total * (2 * share + delta * (1 - delta))))
        return float(side * (total * delta - gains + losses) - z * deviation)

    def bound(side: int) -> float:
        near = (gains - losses) / total + side * 1e-12
        return float(side if side * near >= 1 else brentq(excess, near, side, args=(side,), xtol=1e-12))

    return bound(-1), bound(1)


def accuracy_change_interval(changes: Floats, groups: Indices, level: float) -> tuple[float, float]:
    """Tango's interval for the mean of ``changes`` [rows], each -1, 0 or 1, on the groups' effective sample size."""
    shrink = design_effect(changes, groups)
    return tango_interval((changes > 0).sum() / shrink, (changes < 0).sum() / shrink, len(changes) / shrink, level)


def design_effect(values: Floats, groups: Indices) -> float:
    """How many rows are worth one independent row. Where nothing varies, a group is taken to move as one."""
    centred = values - values.mean()
    if spread := float(centred @ centred):
        return max(1.0, float((np.bincount(groups, centred) ** 2).sum()) / spread)
    return float((np.bincount(groups) ** 2).sum() / len(groups))


def mcnemar(changes: Floats, groups: Indices) -> float:
    """The exact two-sided p-value, with each group's net change as one vote."""
    net = np.bincount(groups, changes)
    better, worse = int((net > 0).sum()), int((net < 0).sum())
    return 1.0 if better == worse else min(1.0, 2 * float(bdtr(min(better, worse), better + worse, 0.5)))
