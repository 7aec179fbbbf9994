from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy, ttest_rel
from sklearn.metrics import log_loss

from decision import Choice, InputError
from decision.analysis.compare.comparison import Crossing, compare_runs
from decision.core.calibration import Threshold
from decision.core.provenance import Provenance
from decision.runs.run import StoredTemperatures
from decision.support.values import digest
from tests.support.runs import calibrated_logits, run_from_logits, run_of

LOGITS, GOLD = calibrated_logits(300, 3)
NOISY = LOGITS + np.random.default_rng(1).normal(0, 0.7, LOGITS.shape)
TEAM = Choice(instructions="Which team?", criteria=["a", "b", "c"])


def run(logits=LOGITS, gold=GOLD, **settings):
    return run_from_logits(logits, gold, **{"question": TEAM, **settings})


def with_cases(original, change):
    return replace(original, cases=tuple(replace(case, **change(at)) for at, case in enumerate(original.cases)))


def test_the_figures_agree_with_scipy_and_scikit_learn():
    found = compare_runs(run(), run(NOISY))
    p, q = softmax(LOGITS, axis=1), softmax(NOISY, axis=1)
    same, was, now = p.argmax(1) == q.argmax(1), p.argmax(1) == GOLD, q.argmax(1) == GOLD
    clear = np.diff(np.sort(p)[:, -2:])[:, 0] >= 0.2
    assert (found.agreement.share, found.flips) == (same.mean(), (~same).sum())
    assert (found.clear_agreement.n, found.clear_agreement.share) == (clear.sum(), same[clear].mean())
    assert found.mean_kl == pytest.approx(entropy(p, q, axis=1).mean())
    assert found.max_probability_change == pytest.approx(np.abs(p - q).max())
    assert (found.labelled.right_to_wrong, found.labelled.wrong_to_right) == ((was & ~now).sum(), (now & ~was).sum())
    assert found.labelled.nll.difference == pytest.approx(log_loss(GOLD, q) - log_loss(GOLD, p))
    losses = [-np.log(each[np.arange(300), GOLD]) for each in (q, p)]
    assert found.labelled.nll.interval == pytest.approx(ttest_rel(*losses).confidence_interval())
    first = found.changed[0]
    assert len(found.changed) == found.flips
    assert first.label == first.base_answer != first.answer


def test_a_run_against_itself_has_an_interval_of_some_width():
    found = compare_runs(run(), run())
    assert (found.flips, found.mean_kl, found.labelled.mcnemar_p) == (0, 0, 1)
    assert found.labelled.accuracy.interval.low < 0 < found.labelled.accuracy.interval.high


def test_rows_pair_by_content_whatever_their_order_and_ids():
    backwards = with_cases(run(LOGITS[::-1], GOLD[::-1]), lambda at: {"state_hash": digest(f"state {299 - at}")})
    found = compare_runs(run(), backwards)
    assert (found.paired, found.flips, found.relabelled) == (300, 0, 0)


def test_an_edited_state_pairs_by_its_id_but_never_by_its_position():
    def edited(at):
        return {"state_hash": "edited"} if at == 7 else {}

    def named(original):
        return with_cases(original, lambda at: {"id": f"T{at}"})

    by_position = compare_runs(run(), with_cases(run(), edited))
    assert (by_position.paired, by_position.only_in_base, by_position.only_in_run) == (299, 1, 1)
    by_id = compare_runs(named(run()), named(with_cases(run(), edited)))
    assert (by_id.paired, by_id.changed_states) == (300, 1)


def test_rows_that_share_a_state_each_find_one_partner():
    repeated = with_cases(run(), lambda at: {"state_hash": str(at // 3)})
    found = compare_runs(repeated, with_cases(repeated, lambda at: {"id": f"new-{at}"}))
    assert (found.paired, found.flips) == (300, 0)


def test_reordered_and_reworded_options_are_aligned_and_reported():
    moved = run(LOGITS[:, [2, 0, 1]], (GOLD + 1) % 3, question=Choice(instructions="Who?", criteria=["c", "a", "b"]))
    found = compare_runs(run(), moved)
    assert (found.flips, found.relabelled, found.reworded, found.labelled.accuracy.difference) == (0, 0, ("team",), 0)
    assert found.mean_kl == pytest.approx(0, abs=1e-12)


def test_both_sides_are_judged_on_the_same_labels():
    corrected = compare_runs(run(), run(gold=np.where(np.arange(300) < 20, (GOLD + 1) % 3, GOLD)))
    assert (corrected.relabelled, corrected.labelled.accuracy.difference) == (20, 0)
    assert compare_runs(run(), run(NOISY, [None] * 300)).labelled == compare_runs(run(), run(NOISY)).labelled


def test_runs_without_labels_are_compared_too():
    found = compare_runs(run(gold=[None] * 300), run(NOISY, [None] * 300))
    assert found.labelled is None
    assert found.flips == compare_runs(run(), run(NOISY)).flips


def test_a_failed_decision_is_a_changed_and_wrong_answer():
    right = np.flatnonzero(LOGITS.argmax(1) == GOLD)[:10]
    found = compare_runs(run(), run(failed=right))
    assert (found.flips, found.labelled.right_to_wrong, found.labelled.nll.difference) == (10, 10, 0)
    assert (found.changed[0].answer, found.changed[0].probability) == (None, None)


def test_crossings_use_the_certified_threshold_and_each_runs_temperature():
    thresholds = (Threshold(max_error=0.05, questions=(TEAM.fingerprint,), min_probability=0.8),)
    found = compare_runs(run(thresholds=thresholds), run(temperatures=StoredTemperatures(by_type={"choice": 2})))
    left = (softmax(LOGITS, axis=1).max(1) >= 0.8).sum() - (softmax(LOGITS / 2, axis=1).max(1) >= 0.8).sum()
    assert found.crossings == (Crossing(0.05, 0, left),)


def test_another_model_is_shown_and_not_refused():
    found = compare_runs(run(), run(provenance=Provenance(model="made-up", weights="0" * 32, quantization="int8")))
    assert [each.field for each in found.differences] == ["quantization"]


@pytest.mark.parametrize("other", [run(name="topic"), run(question=Choice(criteria=["a", "b", "d"])), run_of([])])
def test_runs_that_share_nothing_are_refused(other):
    with pytest.raises(InputError, match="share no decision"):
        compare_runs(run(), other)
