"""The running test of an audit, which stays valid however often one looks.

It is the wealth of bets that the error rate is above its limit. While the limit holds, the wealth starts at 1 and is
not expected to grow, so by Ville's inequality it ever reaches 20 with a chance of at most 5%.
"""

import numpy as np

from decision.core.scores import Floats
from decision.runs.blocks import Mask

FALSE_ALARMS = 0.05  # Over an audit's whole life.

_ODDS_RATIOS = np.geomspace(1.65, 28.5, 12)  # Of the error rates that are bet on: 8% to 60%, for a limit of 5%.
_RESTART_ROWS = 50  # New bets begin this often, so that a long good record hides no recent fault.
_LARGEST_LOG = 300.0


def evidence(wrong: Mask, limit: float) -> Floats:
    """[rows]: the wealth after each row. Turning a right row into a wrong one lowers it nowhere."""
    odds = _ODDS_RATIOS[:, None] * limit / (1 - limit)
    rate = odds / (1 + odds)  # [bets, 1]
    steps = np.where(wrong, np.log(rate / limit), np.log((1 - rate) / (1 - limit)))  # [bets, rows]
    totals = steps.cumsum(axis=1)
    before_start = (totals - steps)[:, ::_RESTART_ROWS]  # [bets, starts]
    start = np.arange(1, before_start.shape[1] + 1)
    # The k-th start has the stake 1/(k(k + 1)), so those after it still hold 1/(k + 1).
    stakes = np.logaddexp.accumulate(-np.log(start * (start + 1)) - before_start, axis=1)
    latest = np.arange(len(wrong)) // _RESTART_ROWS
    wealth: Floats = np.exp(np.minimum(totals + stakes[:, latest], _LARGEST_LOG)).mean(axis=0) + 1 / (latest + 2)
    return wealth
