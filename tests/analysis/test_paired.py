import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import xlogy
from statsmodels.stats.contingency_tables import mcnemar as reference_mcnemar

from decision.analysis.compare.paired import accuracy_change_interval, mcnemar, tango_interval


def changes(gains, losses, total):
    return np.repeat([1.0, -1.0, 0.0], [gains, losses, total - gains - losses])


@pytest.mark.parametrize(("gains", "losses", "total"), [(30, 50, 800), (1, 7, 21), (5, 1, 44)])
def test_tango_bounds_are_where_the_score_test_with_a_numeric_fit_rejects(gains, losses, total):
    for delta in tango_interval(gains, losses, total, 0.95):

        def unlikelihood(q, delta=delta):
            return -(xlogy(gains, q + delta) + xlogy(losses, q) + xlogy(total - gains - losses, 1 - 2 * q - delta))

        bounds = (max(0, -delta), (1 - delta) / 2)
        q = minimize_scalar(unlikelihood, bounds=bounds, method="bounded", options={"xatol": 1e-10}).x
        score = (gains - losses - total * delta) / np.sqrt(total * (2 * q + delta * (1 - delta)))
        assert abs(score) == pytest.approx(1.959964, abs=1e-4)


def test_the_interval_has_a_width_without_disagreements():
    low, high = tango_interval(0, 0, 100, 0.95)
    assert (low, high) == pytest.approx((-3.8415 / 103.8415, 3.8415 / 103.8415), abs=1e-5)


def test_the_interval_ends_at_one_when_every_row_changes_one_way():
    low, high = tango_interval(10, 0, 10, 0.95)
    assert 0 < low < high == 1
    assert tango_interval(0, 10, 10, 0.95) == pytest.approx((-high, -low))


@pytest.mark.parametrize("copies", [1, 4])
def test_the_interval_covers_the_true_change(copies):
    random, groups = np.random.default_rng(0), np.repeat(np.arange(200), copies)
    samples = (random.choice([1.0, -1.0, 0.0], 200, p=[0.04, 0.07, 0.89])[groups] for _ in range(1000))
    intervals = [accuracy_change_interval(sample, groups, 0.95) for sample in samples]
    assert 0.93 <= np.mean([low <= -0.03 <= high for low, high in intervals]) <= 0.98


@pytest.mark.parametrize(("gains", "losses"), [(3, 12), (0, 0), (5, 5), (0, 4)])
def test_copies_within_a_group_add_no_evidence(gains, losses):
    once, groups = changes(gains, losses, 60), np.arange(60)
    thrice = np.repeat(once, 3), np.repeat(groups, 3)
    assert accuracy_change_interval(*thrice, 0.95) == pytest.approx(accuracy_change_interval(once, groups, 0.95))
    expected = reference_mcnemar([[0, gains], [losses, 0]], exact=True).pvalue
    assert mcnemar(once, groups) == mcnemar(*thrice) == pytest.approx(expected)
