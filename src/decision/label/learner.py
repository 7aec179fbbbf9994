"""The model that answers the sheet: kernel ridge regression on sentence embeddings.

It is fitted in one step, gives each taught row's scores as if that row had been left out, and can learn a ``none``
that lies in many places at once. Its margins also sort rows by risk better than a linear head's.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from decision.core.encoding import Vectors
from decision.core.scores import Floats

RIDGE = 0.15  # For a label that is right. A less reliable one has more.

_SHARPNESS = 1.5
_MOST_LANDMARKS = 2048  # Beyond so many rows the kernel is approximated (Nyström), so the cost grows only as they do.
_JITTER = 1e-3
_BLOCK = 4096


@dataclass(frozen=True, eq=False)
class Learner:
    landmarks: Vectors  # [landmarks, width]
    weights: Vectors  # [landmarks, classes]
    left_out: Vectors  # [taught rows, classes]

    @classmethod
    def fit(cls, points: Vectors, targets: Vectors, ridge: Floats) -> "Learner":
        """``points`` have length 1, and ``targets`` and ``ridge`` have a row and a value for each."""
        if not len(points):
            return cls(points, targets, targets)
        chosen = np.linspace(0, len(points) - 1, min(len(points), _MOST_LANDMARKS)).astype(np.intp)
        landmarks, scale = points[chosen], (ridge**-0.5).astype(np.float32)
        kernel = _kernel(points, landmarks)  # [rows, landmarks]
        root = _root(kernel[chosen], _JITTER)
        features = _solve(root, kernel.T) * scale  # [landmarks, rows]
        inner = _root(features @ features.T, 1.0)
        whitened = _solve(inner, features)
        weights = _solve(root, _solve(inner, whitened @ (targets * scale[:, None]), "T"), "T")
        leverage = np.einsum("lr,lr->r", whitened, whitened)[:, None]
        return cls(landmarks, weights, targets - (targets - kernel @ weights) / (1 - leverage))

    def scores(self, points: Vectors) -> Vectors:
        """[points, classes]: about 1 for a row's own class, and 0 for the others."""
        blocks = range(0, max(1, len(points)), _BLOCK)
        return np.concatenate([_kernel(points[at : at + _BLOCK], self.landmarks) @ self.weights for at in blocks])


def _kernel(points: Vectors, landmarks: Vectors) -> Vectors:
    kernel: Vectors = points @ (_SHARPNESS * landmarks).T
    kernel -= np.float32(_SHARPNESS)
    return np.exp(kernel, out=kernel)


def _root(matrix: Vectors, diagonal: float) -> Vectors:
    matrix[np.diag_indices(len(matrix))] += np.float32(diagonal)
    root: Vectors = cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
    return root


def _solve(root: Vectors, right: Vectors, transposed: str = "N") -> Vectors:
    found: Vectors = solve_triangular(root, right, trans=transposed, lower=True, check_finite=False)
    return found
