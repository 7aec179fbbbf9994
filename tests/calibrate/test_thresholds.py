import numpy as np
import pytest
from scipy.stats import binom

from decision.calibrate.thresholds import certify, more_labels


def falling(count):
    return np.linspace(0.999, 0.5, count)


@pytest.mark.parametrize(("max_error", "fewest"), [(0.05, 59), (0.02, 149), (0.01, 299)])
def test_the_fewest_faultless_rows_that_certify(max_error, fewest):
    assert certify(falling(fewest), np.zeros(fewest, bool), max_error) == pytest.approx(0.5)
    assert certify(falling(fewest - 1), np.zeros(fewest - 1, bool), max_error) is None
    assert more_labels(falling(12), np.zeros(12, bool), max_error) == fewest - 12


def test_a_model_that_is_reliable_only_at_its_top_is_certified_there():
    top, wrong = falling(800), (np.arange(800) >= 160) & (np.arange(800) % 2 == 0)
    assert 120 <= (top >= certify(top, wrong, 0.05)).sum() <= 165


def test_errors_at_the_very_top_do_not_end_the_search():
    top, wrong = falling(800), np.arange(800) < 5
    assert (top >= certify(top, wrong, 0.05)).all()


def test_ties_stay_together_in_any_order():
    top, wrong = np.full(400, 0.9), np.arange(400) >= 300
    assert certify(top, wrong, 0.05) is None
    assert certify(top, wrong[::-1], 0.05) is None
    assert more_labels(top, wrong, 0.05) is None


def test_what_a_threshold_accepts_passes_the_binomial_test():
    random = np.random.default_rng(0)
    for _ in range(50):
        top = np.round(0.4 + 0.6 * random.beta(3, 0.6, 800), 2)
        wrong = random.random(800) > top
        if (least := certify(top, wrong, 0.05)) is not None:
            assert binom.cdf(wrong[top >= least].sum(), (top >= least).sum(), 0.05) <= 0.05


def test_the_estimate_of_more_labels_is_within_a_factor_of_two():
    def sample(count):
        return falling(count), np.arange(count) % 40 == 19

    assert certify(*sample(200), 0.05) is None
    more = more_labels(*sample(200), 0.05)
    assert certify(*sample(200 + more // 2), 0.05) is None
    assert certify(*sample(200 + 2 * more), 0.05) is not None


def test_no_rows_certify_nothing():
    assert certify(np.zeros(0), np.zeros(0, bool), 0.05) is None
    assert more_labels(np.zeros(0), np.zeros(0, bool), 0.05) == 59
