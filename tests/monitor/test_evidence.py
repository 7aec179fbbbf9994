import itertools

import numpy as np
import pytest

from decision.monitor import evidence as module
from decision.monitor.evidence import evidence


def rows_to_alarm(wrong, limit=0.05):
    crossed = np.flatnonzero(evidence(wrong, limit) >= 20)
    return crossed[0] + 1 if len(crossed) else np.inf


@pytest.mark.parametrize("limit", [0.01, 0.3, 0.9])
def test_at_the_limit_the_expected_evidence_is_exactly_one(limit, monkeypatch):
    monkeypatch.setattr(module, "_RESTART_ROWS", 3)
    outcomes = np.array(list(itertools.product([False, True], repeat=8)))
    chance = np.where(outcomes, limit, 1 - limit).prod(axis=1)
    assert chance @ np.array([evidence(each, limit) for each in outcomes]) == pytest.approx(np.ones(8))


def test_looking_after_every_row_raises_few_false_alarms():
    trials = np.random.default_rng(0).random((400, 1500)) < 0.05
    assert np.mean([rows_to_alarm(each) < np.inf for each in trials]) <= 0.05


@pytest.mark.parametrize(("good", "most"), [(0, 70), (1000, 160)])
def test_fifteen_percent_is_caught_soon(good, most):
    trials = np.random.default_rng(1).random((200, good + 500)) < np.repeat([0.05, 0.15], [good, 500])
    delays = np.array([rows_to_alarm(each) for each in trials]) - good
    assert np.median(delays[delays > 0]) <= most


def test_a_missing_label_never_raises_the_evidence():
    random = np.random.default_rng(2)
    wrong = random.random(400) < 0.1
    assert (evidence(wrong & (random.random(400) < 0.5), 0.05) <= evidence(wrong, 0.05) * (1 + 1e-9)).all()


def test_a_long_run_of_errors_stays_finite():
    assert np.isfinite(evidence(np.ones(5000, bool), 0.01)).all()
