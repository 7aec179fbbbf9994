"""The test behind a finished sheet's guarantee, and a forecast of the labels that it will take.

The model's answers to a pool of rows are frozen, so the number E of wrong ones among them is fixed. Rows are drawn at
random without replacement, and a drawn text takes its copies along. For a supposed E, the share μ of wrong rows in the
pool is known before each draw, and a bet λ multiplies a wealth by 1 + λ(μ - wrong). For the true E that is a fair game,
whose wealth reaches 1/risk with a chance of at most risk, however long one plays (Ville's inequality). A larger E only
gives more wealth. So once the wealth has got there, the errors that are left are fewer than supposed.

It is one test of one number. Rows may therefore leave the pool at any time and for any reason, such as looking risky,
at no cost in risk: the errors that a person finds among them are simply no longer left.
"""

import math
from dataclasses import dataclass

import numpy as np

from decision.core.scores import Floats, Indices

RISK = 0.05  # The chance that the model's rows are wrong more often than promised, over all audits of a sheet.

_BETS = np.array([0.35, 0.5, 0.65, 0.85])  # Each has an equal stake. The best one is about 1 - error / promised error.
_FIRST_SHARE = 0.8
_LUCK = np.array([0.5, 1.0, 1.0])  # The share of the forecast errors that the draws turn up. Equally likely.
_PLANS, _SIZES = 48, 48  # Tried in a forecast: so many sizes of the review, and of the audit.


def risk_of(earlier_audits: int) -> float:
    """An audit's share of RISK. They sum to it, however many there are."""
    later = (1 - _FIRST_SHARE) / max(1, earlier_audits * (earlier_audits + 1))
    return RISK * (later if earlier_audits else _FIRST_SHARE)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Each array is [draws], in their order."""

    wrong: Floats  # 1 also where the person gave no label.
    rows: Floats  # In the pool just before the draw.
    found: Floats  # The wrong rows among those that have since left it, as far as labels show.

    @classmethod
    def none(cls) -> "Evidence":
        return cls(np.zeros(0), np.zeros(0), np.zeros(0))

    def take(self, draws: np.ndarray) -> "Evidence":
        return Evidence(self.wrong[draws], self.rows[draws], self.found[draws])

    def gains(self, errors_left: Floats) -> Floats:
        """[suppositions, draws, bets]: the logarithms of what each draw multiplies the wealth by."""
        share = np.minimum((errors_left[:, None] + self.found) / self.rows, 1)
        found: Floats = np.log1p(_BETS * (share - self.wrong)[..., None])
        return found

    def certifies(self, rows_left: int, max_error: float, risk: float) -> bool:
        """Whether at most ``max_error`` of so many rows are wrong."""
        wealth = np.exp(np.minimum(self.gains(_too_many(np.array([rows_left]), max_error))[0].cumsum(axis=0), 50))
        return not rows_left or bool((wealth.mean(axis=1) >= 1 / risk).any())


@dataclass(frozen=True, eq=False)
class Forecast:
    """The cheapest way to a certificate: take these texts out of the pool, and draw so many from the rest."""

    uncertain: Indices  # Into the pool, the most worthwhile first.
    draws: int

    @property
    def labels(self) -> int:
        return len(self.uncertain) + self.draws


def worth_of_review(risks: Floats, copies: Indices, max_error: float) -> Floats:
    """What taking a text out gains. Its copies make a risky text worse, and a safe one better, to keep."""
    return (risks - max_error / 2) * copies


def forecast(
    risks: Floats, copies: Indices, evidence: Evidence, max_error: float, risk: float, mends: float
) -> Forecast:
    """For a pool of texts, each with its chance of being wrong.

    While the model learns, a label also ``mends`` other rows, in proportion to that chance, and so costs less.
    An audit that never passes costs no more than a review of its rows. So a long shot is still worth taking.
    """
    order, size = np.argsort(-worth_of_review(risks, copies, max_error), kind="stable"), len(risks)
    if size < 2:
        return Forecast(order, 0)
    rising = np.geomspace(1, size, _PLANS).astype(np.intp)
    taken = np.unique(np.concatenate([rising - 1, np.linspace(0, size - 1, _PLANS).astype(np.intp)]))  # [plans]
    by_text = risks * copies, copies, 1 / (1 + mends * risks)
    errors_before, rows_before, price = (np.append(0, np.cumsum(each[order])) for each in by_text)
    rows, texts = rows_before[-1] - rows_before[taken], (size - taken)[:, None]
    error = _LUCK[:, None, None] * ((errors_before[-1] - errors_before[taken]) / rows)[:, None]  # [lucks, plans, 1]
    wealth = evidence.gains(_too_many(rows, max_error) + errors_before[taken]).sum(axis=1)  # [plans, bets]

    draws = np.floor(np.append(0, np.geomspace(4, size, _SIZES)))[None]  # [1, sizes]
    drawn = np.clip(_rows_drawn(draws / texts, copies), 1e-9, 1 - 1e-9)
    # The promise is about the rows that are left, so a bet on an early draw has less in its favour than max_error.
    share = error + (max_error - error) * -(1 - drawn) * np.log1p(-drawn) / drawn  # [lucks, plans, sizes]
    on_wrong, on_right = (np.log1p(_BETS * (share[..., None] - wrong)) for wrong in (1, 0))
    later = wealth[:, None] + draws[..., None] * (error[..., None] * on_wrong + (1 - error[..., None]) * on_right)
    enough = (np.exp(np.minimum(later, 50)).mean(axis=-1) >= 1 / risk) & (draws < texts) & (error < max_error)
    if not (possible := enough.any(axis=(0, 2))).any():
        return Forecast(order, 0)
    needed = np.where(enough, draws, texts).min(axis=2).mean(axis=0)  # [plans]
    plan = np.where(possible, price[taken] + needed, math.inf).argmin()
    return Forecast(order[: taken[plan]], math.ceil(needed[plan]))


def _rows_drawn(texts_drawn: Floats, copies: Indices) -> Floats:
    """Both are shares. Texts with many copies are drawn first, and take them along."""
    sizes, counts = np.unique(copies, return_counts=True)
    drawn = -np.expm1(-np.append(0, np.geomspace(1e-4, 20, 40))[:, None] * sizes)  # [times, sizes]
    found: Floats = np.interp(texts_drawn, drawn @ counts / len(copies), drawn @ (counts * sizes) / copies.sum())
    return found


def _too_many(rows: Indices, max_error: float) -> Floats:
    """The fewest errors among so many rows that break the promise."""
    found: Floats = np.floor(max_error * rows + 1e-9) + 1
    return found
