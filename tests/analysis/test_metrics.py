import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

from decision.analysis.intervals import ece_interval, mean_interval, share_interval
from decision.analysis.metrics import ece, ece_noise_floor, metrics_of, reliability, risk_coverage
from decision.analysis.outcomes import outcomes_of
from decision.core.questions import Score
from tests.support.runs import calibrated_logits, run_from_logits, run_of


def measure(*arguments, **keywords):
    return metrics_of(outcomes_of(run_from_logits(*arguments, **keywords)))


def test_metrics_agree_with_scikit_learn_under_the_temperature_in_force():
    logits, gold = calibrated_logits(500, 4)
    question = Score(criteria=list("abcd"))
    found = measure(logits, gold, question=question, temperatures={"by_type": {"score": 1.5}})
    p = softmax(logits / 1.5, axis=1)
    assert found.accuracy == sk.accuracy_score(gold, p.argmax(axis=1))
    assert found.nll == pytest.approx(sk.log_loss(gold, p), abs=1e-12)
    assert found.brier == pytest.approx(((p - np.eye(4)[gold]) ** 2).sum(axis=1).mean(), abs=1e-12)
    assert found.score_mae == pytest.approx(sk.mean_absolute_error(gold, p @ np.arange(4)), abs=1e-12)


def test_failed_decisions_count_as_wrong_and_stay_out_of_the_other_metrics():
    found = measure([[3.0, 0.0]] * 801, [0] * 800 + [None], failed=range(60))
    assert (found.n, found.correct, found.failed, found.accuracy) == (800, 740, 60, 0.925)
    assert found.nll == pytest.approx(measure([[3.0, 0.0]], [0]).nll)


def test_metrics_are_none_where_undefined():
    for found in (metrics_of(outcomes_of(run_of([]))), measure([[1.0, 0.0]], [None])):
        assert (found.n, found.accuracy, found.nll, found.ece, found.score_mae) == (0, None, None, None, None)


def test_a_tie_goes_to_the_first_option():
    assert measure([[0.0, 1.0, 1.0]] * 3, [1, 1, 2]).correct == 2


def test_a_probability_of_one_is_in_the_last_bin():
    probability, correct = np.array([0.96, 1.0]), np.array([True, False])
    assert ece(probability, correct) == pytest.approx(0.48)
    assert [(each.low, each.count, each.accuracy) for each in reliability(probability, correct)] == [(0.9, 2, 0.5)]


def noise_floor(probability, groups=None, gold=0):
    run = run_from_logits(
        np.log([probability, 1 - probability + 1e-15]).T, np.resize(gold, len(probability)), groups=groups
    )
    return ece_noise_floor(run, outcomes_of(run))


def test_rows_that_are_present_three_times_have_the_noise_floor_of_once():
    probability, rows = np.linspace(0.5, 0.99, 300), np.arange(900) // 3
    assert noise_floor(probability[rows], rows).p95 == pytest.approx(noise_floor(probability).p95)


def test_a_few_large_groups_of_unlike_rows_hide_no_miscalibration():
    probability = np.linspace(0.5, 0.99, 300)
    assert noise_floor(probability, np.arange(300) // 100, gold=[0, 0, 1]) == noise_floor(probability)


def test_the_noise_floor_is_the_ece_of_a_calibrated_model():
    random = np.random.default_rng(1)
    probability = 0.5 + 0.5 * random.beta(3, 0.6, 400)
    seen = [ece(probability, random.random(400) < probability) for _ in range(500)]
    floor = noise_floor(probability)
    assert (floor.mean, floor.p95) == pytest.approx((np.mean(seen), np.quantile(seen, 0.95)), rel=0.08)


def test_risk_coverage_keeps_ties_together_and_never_covers_failures():
    run = run_from_logits([[3, 0], [2, 0], [2, 0], [1, 0], [0, 0]], [0, 0, 1, 1, 0], failed=[4])
    curve = risk_coverage(outcomes_of(run))
    assert [(point.coverage, point.error) for point in curve] == [(0.2, 0), (0.6, 1 / 3), (0.8, 0.5)]


@pytest.mark.parametrize("right", [0, 37, 50])
def test_independent_rows_get_wilsons_interval(right):
    from scipy.stats import binomtest

    expected = binomtest(right, 50).proportion_ci(method="wilson")
    assert share_interval(np.arange(50) < right, np.arange(50)) == pytest.approx(tuple(expected))


def test_copies_of_a_row_do_not_narrow_an_interval():
    values, groups = np.random.default_rng(0).random(100), np.arange(100)
    assert mean_interval(values.repeat(5), groups.repeat(5)) == pytest.approx(mean_interval(values, groups))
    for hits in (values < 0.8, values < 2):
        expected = share_interval(hits, groups)
        assert share_interval(hits.repeat(5), groups.repeat(5)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("overconfidence", [0.0, 0.15])
def test_the_ece_interval_covers_the_true_ece(overconfidence):
    random, covered = np.random.default_rng(0), 0
    for _ in range(200):
        probability = 0.4 + 0.6 * random.beta(3, 0.6, 300)
        correct = random.random(300) < probability - overconfidence
        low, high = ece_interval(probability.repeat(2), correct.repeat(2), np.arange(300).repeat(2))
        covered += low <= overconfidence <= high < overconfidence + 0.15
    assert covered >= 185
