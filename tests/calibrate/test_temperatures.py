import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.metrics import log_loss

from decision.calibrate.temperatures import FOLDS, HIGHEST, LOWEST, SHARED, best_temperature, fit_type, loss_curves
from decision.core.scores import Scores


def calibrated(rows, seed=0):
    """Logits, and one-hot labels drawn from their softmax."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, 2, (rows, 4))
    return logits, np.eye(4)[(logits + random.gumbel(size=logits.shape)).argmax(axis=1)]


def fitted(logits, targets):
    return best_temperature(loss_curves(Scores(logits), targets).sum(axis=0))


def fit(logits, targets, questions=None, start=1.0):
    rows = np.arange(len(logits))
    questions = np.full(len(rows), SHARED) if questions is None else questions
    return fit_type(loss_curves(Scores(logits), targets), questions, rows % FOLDS, np.full(len(rows), start))


@pytest.mark.parametrize("scale", [0.1, 1, 7])
def test_the_temperature_minimises_scikit_learns_log_loss(scale):
    logits, targets = calibrated(500)
    best = minimize_scalar(lambda t: log_loss(targets, softmax(scale * logits / t, axis=1)), bounds=(0.05, 20))
    assert fitted(scale * logits, targets) == pytest.approx(best.x, rel=2e-3)


def test_soft_targets_give_the_temperature_that_made_them():
    logits, _ = calibrated(50)
    assert fitted(logits, softmax(logits / 2.5, axis=1)) == pytest.approx(2.5, rel=2e-3)


def test_a_model_that_is_always_right_or_always_wrong_meets_a_bound():
    logits, _ = calibrated(50)
    assert fitted(5 * logits, np.eye(4)[logits.argmax(axis=1)]) == LOWEST
    assert fitted(logits, np.eye(4)[logits.argmin(axis=1)]) == HIGHEST


@pytest.mark.parametrize("start", [1.0, 1.4])
def test_a_calibrated_model_mostly_keeps_its_temperature(start):
    samples = [calibrated(200, seed) for seed in range(30)]
    assert sum(fit(start * logits, targets, start=start)[0].shared is None for logits, targets in samples) >= 20


def test_a_question_gets_its_own_temperature_only_where_that_helps():
    logits, targets = calibrated(1200)
    questions = np.arange(1200) // 600
    assert fit(3 * logits, targets, questions)[0].own == {}
    own = fit(np.where(questions, 4, 0.5)[:, None] * logits, targets, questions)[0].own
    assert own == pytest.approx({0: 0.5, 1: 4}, rel=0.15)


def test_a_rows_held_out_temperature_ignores_its_folds_labels():
    logits, targets = calibrated(300)
    first_fold = np.arange(300) % FOLDS == 0
    _, before = fit(3 * logits, targets)
    _, after = fit(3 * logits, np.where(first_fold[:, None], np.roll(targets, 1, axis=1), targets))
    assert (before[first_fold] == after[first_fold]).all()
    assert (before[~first_fold] != after[~first_fold]).all()
