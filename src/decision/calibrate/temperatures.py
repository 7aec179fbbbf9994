"""Fitting temperatures, and choosing by cross-validation which of them are worth having.

A row's log loss is a smooth curve over log T. It is computed once at a few nodes, so that a fit on any set of rows
is a sum of curves and a spline. That makes it cheap to repeat the whole choice inside every fold.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from decision.core.scores import Floats, Indices, Scores, log_probabilities

LOWEST, HIGHEST = 0.05, 20.0
FOLDS = 5
SHARED = -1  # In place of a question's number: this row's question gets no temperature of its own.

_NODES = np.linspace(np.log(LOWEST), np.log(HIGHEST), 33)
_SPLINE = CubicSpline(_NODES, np.eye(len(_NODES)))  # From log T to the weights of the values at the nodes.
_STEPS = 200  # Tried between two nodes, so a temperature is found to within 0.05%.
_GRID = np.linspace(_NODES[0], _NODES[-1], (len(_NODES) - 1) * _STEPS + 1)
_GRID_WEIGHTS = _SPLINE(_GRID)
_CLEAR_GAIN = 2.0  # Nats over all of a question's held-out rows: what one more parameter rarely gains by luck.


@dataclass(frozen=True)
class Fit:
    """The temperatures of one type of question."""

    shared: float | None  # None where the starting temperature did as well on held-out rows.
    own: dict[int, float]  # By question number.

    def of(self, questions: Indices, start: float) -> Floats:
        result = np.full(len(questions), self.shared or start)
        for question, temperature in self.own.items():
            result[questions == question] = temperature
        return result


def loss_curves(scores: Scores, targets: Floats) -> Floats:
    """Stacked scores' cross-entropy with hard or soft ``targets`` [rows, options], as [rows, nodes]."""
    return np.stack([-np.einsum("ro,ro->r", targets, log_probabilities(scores, t)) for t in np.exp(_NODES)], axis=1)


def best_temperature(curve: Floats) -> float:
    """The temperature at the lowest point of a sum of curves [nodes]."""
    node = int(curve.argmin())
    if node == 0:  # Often flat to the last bit here, where a spline would only ring.
        return LOWEST
    near = slice((node - 1) * _STEPS, (node + 1) * _STEPS + 1)
    return float(f"{np.exp(_GRID[near][(_GRID_WEIGHTS[near] @ curve).argmin()]):.4g}")


def fit_type(curves: Floats, questions: Indices, folds: Indices, start: float) -> tuple[Fit, Floats]:
    """Fit one type's rows. Also gives each row's temperature [rows] as chosen without the row's fold.

    ``questions`` [rows] numbers the questions that may get their own temperature, and ``folds`` [rows] is below FOLDS.
    """
    numbers, positions = np.unique(questions, return_inverse=True)
    table = np.zeros((len(numbers), FOLDS, len(_NODES)))
    np.add.at(table, (positions, folds), curves)
    filled = np.unique(folds)
    held_out = np.empty(len(curves))
    for fold in filled:
        rows = folds == fold
        held_out[rows] = _choose(table[:, filled[filled != fold]], numbers, start).of(questions[rows], start)
    return _choose(table[:, filled], numbers, start), held_out


def _choose(table: Floats, numbers: Indices, start: float) -> Fit:
    """From summed curves [questions, folds, nodes], the temperatures that lower the held-out loss."""
    folds = table.shape[1]
    if folds < 2:
        return Fit(None, {})
    whole = table.sum(axis=0)
    fitted, unchanged = _without_each_fold(whole), np.full(folds, start)
    helps = _loss(whole, fitted) < _loss(whole, unchanged) - 1e-9
    shared = fitted if helps else unchanged
    own = {
        int(number): best_temperature(curves.sum(axis=0))
        for number, curves in zip(numbers, table, strict=True)
        if number != SHARED and len(numbers) > 1
        if _loss(curves, _without_each_fold(curves)) < _loss(curves, shared) - _CLEAR_GAIN
    }
    return Fit(best_temperature(whole.sum(axis=0)) if helps else None, own)


def _without_each_fold(curves: Floats) -> Floats:
    return np.array([best_temperature(others) for others in (1 - np.eye(len(curves))) @ curves])


def _loss(curves: Floats, temperatures: Floats) -> float:
    """The total of curves [folds, nodes], each at its own temperature [folds]."""
    return float((_SPLINE(np.log(temperatures.clip(LOWEST, HIGHEST))) * curves).sum())
