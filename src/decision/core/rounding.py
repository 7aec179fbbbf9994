"""Probabilities that were made elsewhere, and perhaps rounded on the way."""

import numpy as np

from decision.core.scores import Floats

ROUNDING = 0.005  # Some servers round to two decimals.
_SUM_TOLERANCE = 0.02 + 1e-9  # As in JevBench's scorer.


def is_rounded(p: Floats) -> bool:
    """To two decimals, perhaps in float32. The tolerance is relative, so that a tiny probability is no rounded zero."""
    return bool(p.any()) and np.allclose(p, p.round(2), rtol=1e-5, atol=1e-12)


def sums_to_one(p: Floats, options: int) -> bool:
    """As nearly as rounding explains: every option may have lost a little, and all but the zeros gained it."""
    excess = float(p.sum()) - 1
    explained = ROUNDING * (np.count_nonzero(p) if excess > 0 else options) + 1e-7 if is_rounded(p) else 0.0
    return bool(abs(excess) <= max(_SUM_TOLERANCE, explained))
