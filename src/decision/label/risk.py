"""How likely an answer is to be wrong, by its margin. This only plans the work: no guarantee rests on it.

The curve is floor + (1 - floor) * sigmoid(start - slope * margin), weighed over a grid by how well each explains
the labels. The floor stands for errors that no margin foretells, such as a text with two fair readings.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from decision.core.scores import Floats

_KNOTS = np.linspace(-1.0, 1.4, 61)
_STARTS, _SLOPES = np.linspace(-6, 2, 21), np.geomspace(1, 40, 16)
_FLOORS = np.array([0.0005, 0.002, 0.005, 0.01, 0.016, 0.023, 0.031, 0.04, 0.055, 0.08, 0.14, 0.3])  # Equally likely.
# Spreads below the likeliest curve. Too much hope only costs draws, which then correct it. Too little gives the person
# rows that the model could have kept, and nothing corrects that.
_HOPE = 1.0
_USUAL_SLOPE, _SLOPE_SPREAD = 7.0, 0.6  # The spread is of its logarithm.
# The mean and spread of the start. At no margin the model's own answer is a toss-up, and a teacher's need not be.
_START_OF_THE_MODEL, _START_OF_A_TEACHER = (0.0, 0.6), (-1.5, 2.5)


@dataclass(frozen=True, eq=False)
class RiskCurve:
    values: Floats  # At each knot.

    @classmethod
    def fit(cls, margins: Floats, wrong: Floats, weights: Floats, *, teacher: bool = False) -> Self:
        """The margins must come from a model that had not seen the rows."""
        log_wrong, log_right, start, prior = _grid()
        knot = np.rint(np.interp(margins, _KNOTS, np.arange(len(_KNOTS)))).astype(np.intp)
        errors, hits = (np.bincount(knot, weights * each, len(_KNOTS)) for each in (wrong, 1 - wrong))
        mean, spread = _START_OF_A_TEACHER if teacher else _START_OF_THE_MODEL
        belief = prior - ((start - mean) / spread) ** 2 / 2 + log_wrong @ errors + log_right @ hits
        belief = np.exp(belief - belief.max())
        belief /= belief.sum()
        middle = belief @ log_wrong
        spreads = np.sqrt(np.maximum(belief @ log_wrong**2 - middle**2, 0))
        return cls(np.exp(middle - _HOPE * spreads))

    def __call__(self, margins: Floats) -> Floats:
        return np.interp(margins, _KNOTS, self.values)


@cache
def _grid() -> tuple[Floats, Floats, Floats, Floats]:
    """The logarithms of the curves [curves, knots] and of their complements, their starts, and a log prior."""
    start, slope, floor = (each.ravel() for each in np.meshgrid(_STARTS, _SLOPES, _FLOORS))
    rising = 1 / (1 + np.exp(slope[:, None] * _KNOTS - start[:, None]))
    curves = np.minimum(floor[:, None] + (1 - floor[:, None]) * rising, 0.995)
    prior = -((np.log(slope / _USUAL_SLOPE) / _SLOPE_SPREAD) ** 2) / 2
    return np.log(curves), np.log1p(-curves), start, prior
