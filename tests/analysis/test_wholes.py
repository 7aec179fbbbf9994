"""The figures of tags, rankings and actions, against scikit-learn's and against brute force."""

from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as sk

from decision import Multi
from decision.analysis.automation import automated, with_temperatures
from decision.analysis.compare.comparison import compare_runs
from decision.analysis.outcomes import outcomes_of
from decision.analysis.wholes.summary import summarise_wholes
from decision.analysis.wholes.tag_sets import with_whole_sets
from decision.calibrate.fitting import calibrate_run
from decision.evaluate.summary import summarise
from decision.runs.rankings import Ranking
from tests.support.runs import numbered_cases, run_of, run_of_tags

TAGS = ["late", "broken", "billing", "rude"]
MULTI = Multi(criteria=TAGS)


def drawn(rows, seed, sharpness=2.0):
    """Probabilities, and labels that are drawn from them."""
    random = np.random.default_rng(seed)
    p = expit(random.normal(-0.5 * sharpness, sharpness, (rows, len(TAGS))))
    return p, random.random(p.shape) < p


def figures_of(run):
    (whole,) = summarise_wholes(with_whole_sets(run))
    return whole.figures


@pytest.mark.parametrize("threshold", [0.5, 0.3])
def test_tag_metrics_equal_scikit_learns(threshold):
    p, true = drawn(200, 0)
    selected = p >= threshold
    selected[:3] = False  # These fail.
    summary = summarise(run_of_tags(p, true, replace(MULTI, threshold=threshold), failed=range(3)))
    (whole,) = summary.wholes
    precision, recall, f1, support = sk.precision_recall_fscore_support(true, selected)
    assert [each.option for each in whole.tags] == TAGS
    found = [(each.precision, each.recall, each.f1, each.labelled) for each in whole.tags]
    np.testing.assert_allclose(found, np.column_stack([precision, recall, f1, support]))
    for average in ("micro", "macro"):
        assert whole.figures[f"{average}_f1"].value == pytest.approx(sk.f1_score(true, selected, average=average))
    assert summary.macro_f1 == pytest.approx(f1.mean())
    right = sk.accuracy_score(true[3:], selected[3:], normalize=False)
    assert (summary.decisions, summary.failed, summary.metrics.correct) == (200, 3, right)
    assert whole.figures["row_accuracy"].value == summary.metrics.accuracy


def test_log_loss_and_brier_are_those_of_a_choice_among_all_sets():
    p, true = drawn(100, 1)
    sets = np.array(list(product([False, True], repeat=len(TAGS))))
    by_set = np.where(sets, p[:, None], 1 - p[:, None]).prod(axis=2)
    gold, every = (true[:, None] == sets).all(axis=2).argmax(axis=1), range(len(sets))
    found = summarise(run_of_tags(p, true, MULTI))
    assert found.metrics.nll == pytest.approx(sk.log_loss(gold, by_set, labels=every))
    assert found.metrics.brier == pytest.approx(((by_set - np.eye(len(sets))[gold]) ** 2).sum(axis=1).mean())
    assert found.mean_probability == pytest.approx(by_set.max(axis=1).mean())


def test_a_comparison_sees_another_threshold_in_any_order_of_the_tags():
    p, true = drawn(200, 2)
    strict = Multi(criteria=TAGS[::-1], threshold=0.8)
    found = compare_runs(run_of_tags(p, true, MULTI), run_of_tags(p[:, ::-1], true[:, ::-1], strict))
    assert (found.paired, found.relabelled, found.mean_kl) == (200, 0, pytest.approx(0))
    assert found.flips == ((p >= 0.5) != (p >= 0.8)).any(axis=1).sum()
    accuracy, micro = found.labelled.accuracy, found.wholes[0].figures["micro_f1"]
    assert [accuracy.base, accuracy.run] == pytest.approx([sk.accuracy_score(true, p >= t) for t in (0.5, 0.8)])
    assert [micro.base, micro.value] == pytest.approx([sk.f1_score(true, p >= t, average="micro") for t in (0.5, 0.8)])
    assert micro.interval.high < 0


def test_f1_intervals_cover():
    truth = figures_of(run_of_tags(*drawn(10_000, 0), MULTI))
    trials = [figures_of(run_of_tags(*drawn(60, seed), MULTI)) for seed in range(1, 101)]
    for name, figure in truth.items():
        assert sum(each[name].interval.low <= figure.value <= each[name].interval.high for each in trials) >= 90


def test_a_certificate_for_whole_sets_holds_where_each_tags_would_not():
    def run(rows, seed):
        return run_of_tags(*drawn(rows, seed, sharpness=6.0), MULTI)

    traffic, errors, shares = run(3000, 0), [], []
    for seed in range(1, 21):
        calibrated = calibrate_run(run(300, seed), [0.15])
        answered = with_whole_sets(with_temperatures(traffic, calibrated.calibration))
        outcomes = outcomes_of(answered)
        sure = automated(answered, outcomes, calibrated.calibration.thresholds, 0.15)
        errors.append((~outcomes.correct[sure]).sum() > 0.15 * sure.sum())
        shares.append(sure.mean())
    assert sum(errors) <= 2
    assert np.mean(shares) > 0.25
    assert [(each.of, each.automated > 0.9) for each in calibrated.certificates] == [
        ("set", False),
        *[("tag", True)] * 4,
    ]
    assert outcomes.correct.mean() < 0.75


def ranked(scores, gains, groups=None):
    places = (scores[:, None, :] > scores[:, :, None]).sum(axis=2).tolist()
    rankings = [
        Ranking(case=at, name="best", candidates="", places=own, gains=gains[at].tolist())
        for at, own in enumerate(places)
    ]
    return figures_of(replace(run_of([], numbered_cases(len(scores), groups)), rankings=tuple(rankings)))


@pytest.mark.parametrize("digits", [6, 0])  # The second has ties.
def test_ndcg_equals_scikit_learns(digits):
    random = np.random.default_rng(0)
    gains = random.integers(0, 4, (50, 12)).astype(float)
    scores = (gains + random.normal(0, 2, gains.shape)).round(digits)
    found = ranked(scores, gains)
    for k in (1, 3, 5, 10):
        assert found[f"ndcg_at_{k}"].value == pytest.approx(sk.ndcg_score(gains, scores, k=k))


def test_mrr_and_recall_equal_scikit_learns_where_one_candidate_fits():
    random = np.random.default_rng(0)
    gains = np.eye(12)[fits := random.integers(12, size=50)]
    found = ranked(scores := gains + random.normal(size=gains.shape), gains)
    assert found["mrr"].value == pytest.approx(sk.label_ranking_average_precision_score(gains, scores))
    for k in (1, 3, 5, 10):
        assert found[f"recall_at_{k}"].value == pytest.approx(
            sk.top_k_accuracy_score(fits, scores, k=k, labels=range(12))
        )


def test_tied_candidates_count_as_the_mean_over_their_orders():
    scores, gains = np.array([3, 2, 2, 2, 2, 1]), np.array([0, 0, 1, 0, 1, 1.0])
    orders = np.array([gains[[0, *middle, 5]] for middle in permutations([1, 2, 3, 4])])
    found = ranked(scores[None], gains[None])
    assert found["mrr"].value == pytest.approx(np.mean(1 / (orders.argmax(axis=1) + 1)))
    assert found["recall_at_3"].value == pytest.approx(orders[:, :3].sum(axis=1).mean() / 3)


def test_a_query_that_is_repeated_narrows_no_interval():
    random = np.random.default_rng(0)
    gains, scores = np.eye(5)[random.integers(5, size=30)], random.normal(size=(30, 5))
    copies = ranked(np.tile(scores, (4, 1)), np.tile(gains, (4, 1)), groups=[*range(30)] * 4)
    assert copies["mrr"].interval == pytest.approx(ranked(scores, gains)["mrr"].interval)
