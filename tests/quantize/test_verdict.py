"""The verdict of a study. ``pytest -s`` prints the simulation's figures."""

import numpy as np
import pytest

from decision.analysis.compare.pairing import pair_runs
from decision.core.questions import Noul
from decision.core.scores import Scores
from decision.datasets.cases import Gold
from decision.quantize.verdict import judge_loss, loss_of
from decision.runs.blocks import Decision
from tests.support.runs import numbered_cases, run_from_logits, run_of


def judged(rows, lost, gained=0, *, labels=None, limit=None, failed=()):
    """The first answers go from right to wrong, the next the other way, and the last ``labels`` have a label."""
    before, after = np.tile([1.0, 0], (2, rows, 1))
    after[:lost] = before[lost : lost + gained] = [0, 1]
    gold = [0 if labels is None or row >= rows - labels else None for row in range(rows)]
    return judge_loss(pair_runs(*(run_from_logits(each, gold, failed=failed) for each in (before, after))), limit)


@pytest.mark.parametrize(
    ("rows", "lost", "gained", "settings", "verdict"),
    [
        (320, 10, 1, {}, "not_safe"),  # 96.6% agree, and accuracy falls 2.8 points.
        (320, 10, 1, {"limit": 0.06}, "safe"),
        (320, 10, 1, {"limit": 0.04}, "too_few_rows"),
        (20, 2, 0, {}, "too_few_rows"),
        (120, 0, 0, {}, "too_few_rows"),
        (400, 0, 0, {}, "safe"),
        (400, 0, 0, {"failed": range(100)}, "too_few_rows"),
        (400, 0, 0, {"labels": 5}, "safe"),
        (400, 5, 0, {"labels": 0}, "too_few_rows"),
        (400, 10, 10, {"labels": 0}, "not_safe"),
    ],
)
def test_the_verdict(rows, lost, gained, settings, verdict):
    assert judged(rows, lost, gained, **settings).verdict == verdict


def test_the_rows_that_it_asks_for_would_do():
    enough = judged(250, 1, 1).enough
    assert 500 < enough <= 1000
    assert [judged(250 * times, times, times).verdict for times in (2, 4)] == ["too_few_rows", "safe"]


def test_a_gain_on_one_question_does_not_hide_a_loss_on_another():
    def run(wrong):
        decisions = [
            Decision(row, name, Noul(instructions=name), Scores(np.array([1.0, 2 * (row < wrong[name])])), Gold(0))
            for row in range(200)
            for name in wrong
        ]
        return run_of(decisions, numbered_cases(200, None))

    loss = judge_loss(pair_runs(run({"a": 60, "b": 0}), run({"a": 0, "b": 20})), None)
    assert (loss.verdict, loss.question, loss.drop) == ("not_safe", "b", 0.1)


@pytest.mark.parametrize(("rows", "copies", "churn"), [(400, 1, 0), (1500, 1, 0.02), (400, 4, 0.005)])
def test_a_loss_just_past_the_limit_is_seldom_called_safe_and_none_seldom_unsafe(rows, copies, churn):
    random, groups = np.random.default_rng(0), np.repeat(np.arange(rows), copies)

    def share(verdict, drop):
        draws = random.choice([-1.0, 1, 0], (300, rows), p=[churn + drop, churn, 1 - 2 * churn - drop])
        return np.mean([loss_of(each[groups], groups, 0.01, labelled=True).verdict == verdict for each in draws])

    found = share("safe", 0.0101), share("not_safe", 0)
    print(rows, copies, churn, found)
    assert max(found) <= 0.05
