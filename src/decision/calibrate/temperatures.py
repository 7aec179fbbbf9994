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

    shared: float | None  # None where the starting temperatures did as well on held-out rows.
    own: dict[int, float]  # By question number.

    def of(self, questions: Indices, start: Floats) -> Floats:
        result = np.full(len(questions), self.shared) if self.shared else start.copy()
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


def fit_type(curves: Floats, questions: Indices, folds: Indices, start: Floats) -> tuple[Fit, Floats]:
    """Fit one type's rows. Also gives each row's temperature [rows] as chosen without the row's fold.

    ``questions`` [rows] numbers the questions that may get their own temperature, and ``folds`` [rows] is below FOLDS.
    ``start`` [rows] holds the temperatures in force, which a new one must beat.
    """
    numbers, positions = np.unique(questions, return_inverse=True)
    table = np.zeros((len(numbers), FOLDS, len(_NODES)))
    np.add.at(table, (positions, folds), curves)
    at_start = np.zeros((len(numbers), FOLDS))
    np.add.at(at_start, (positions, folds), _losses(curves, start))
    filled = np.unique(folds)
    held_out = np.empty(len(curves))
    for fold in filled:
        rows, others = folds == fold, filled[filled != fold]
        held_out[rows] = _choose(table[:, others], at_start[:, others], numbers).of(questions[rows], start[rows])
    return _choose(table[:, filled], at_start[:, filled], numbers), held_out


def _choose(table: Floats, at_start: Floats, numbers: Indices) -> Fit:
    """The temperatures that lower the held-out loss, from summed curves [questions, folds, nodes].

    ``at_start`` [questions, folds] is the loss under the temperatures in force.
    """
    if table.shape[1] < 2:
        return Fit(None, {})
    whole = table.sum(axis=0)
    fitted = _without_each_fold(whole)
    helps = _losses(whole, fitted).sum() < at_start.sum() - 1e-9
    to_beat = (_losses(table, fitted) if helps else at_start).sum(axis=1) - _CLEAR_GAIN
    own = {
        int(number): best_temperature(curves.sum(axis=0))
        for number, curves, loss in zip(numbers, table, to_beat, strict=True)
        if number != SHARED and len(numbers) > 1 and _losses(curves, _without_each_fold(curves)).sum() < loss
    }
    return Fit(best_temperature(whole.sum(axis=0)) if helps else None, own)


def _without_each_fold(curves: Floats) -> Floats:
    return np.array([best_temperature(others) for others in (1 - np.eye(len(curves))) @ curves])


def _losses(curves: Floats, temperatures: Floats) -> Floats:
    """The value of each of the curves [..., n, nodes] at its own temperature [n]."""
    values: Floats = (_SPLINE(np.log(temperatures.clip(LOWEST, HIGHEST))) * curves).sum(axis=-1)
    return values
