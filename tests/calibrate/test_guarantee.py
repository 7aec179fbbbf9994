"""Simulations of the certificate, from a run to the threshold in the calibration. ``pytest -s`` prints the figures."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binom

from decision.calibrate.fitting import calibrate_run
from decision.core.scores import Scores
from tests.support.runs import run_from_logits

TRIALS, LABELS, MAX_ERROR = 500, 800, 0.05


def calibrated_three_way(random, rows):
    """The logits that the model gives, and the true probabilities."""
    top = 0.4 + 0.6 * random.beta(3, 0.6, rows)
    truth = np.stack([top, (1 - top) / 2, (1 - top) / 2], axis=1).clip(1e-15)
    return np.log(truth), truth


def overconfident_four_way(random, rows):
    logits = random.normal(0, 6, (rows, 4))
    return 2.5 * logits + random.normal(0, 1.5, logits.shape), softmax(logits, axis=1)  # No temperature undoes noise.


def simulate(model, copies):
    """How many trials broke the target on endless fresh traffic, and the mean share of that traffic automated."""
    random, rows = np.random.default_rng(0), np.arange(LABELS) // copies
    traffic, truth = model(random, 100_000)
    risk = 1 - truth[np.arange(len(truth)), traffic.argmax(axis=1)]
    gaps = np.ascontiguousarray((traffic - traffic.max(axis=1, keepdims=True)).T)
    run = run_from_logits(traffic[:LABELS], [0] * LABELS, groups=rows)
    broken, shares = 0, []
    for _ in range(TRIALS):
        logits, truth = model(random, LABELS // copies)
        gold = (np.log(truth) + random.gumbel(size=truth.shape)).argmax(axis=1)
        block = replace(run.blocks[0], scores=Scores(logits[rows]), gold=gold[rows])
        calibration = calibrate_run(replace(run, blocks=(block,)), [MAX_ERROR]).calibration
        top = 1 / np.exp(gaps / calibration.in_force.of(block.question)).sum(axis=0)
        automated = top >= (calibration.thresholds[0].min_probability or np.inf)
        broken += automated.any() and risk[automated].mean() > MAX_ERROR
        shares.append(automated.mean())
    return broken, np.mean(shares)


@pytest.mark.parametrize(
    ("model", "copies", "least_share"),
    [(calibrated_three_way, 1, 0.55), (overconfident_four_way, 1, 0.55), (calibrated_three_way, 4, 0.1)],
)
def test_the_error_target_holds_in_95_percent_of_trials(model, copies, least_share, monkeypatch):
    monkeypatch.setattr("decision.calibrate.fitting.ece_noise_floor", lambda *_: None)  # Slow, and only for the report.
    monkeypatch.setattr("decision.calibrate.fitting.drift_reference", lambda *_: None)  # Slow, and only for monitor.
    broken, share = simulate(model, copies)
    print(f"{model.__name__}, groups of {copies}: broken in {broken / TRIALS:.1%} of trials, {share:.1%} automated")
    assert broken <= binom.ppf(0.95, TRIALS, 0.05)
    assert share >= least_share
