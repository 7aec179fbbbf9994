from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from decision import Choice, InputError, Noul
from decision.analysis.metrics import metrics_of
from decision.analysis.outcomes import outcomes_of
from decision.calibrate.fitting import calibrate_run
from decision.core.formats import FORMATS
from decision.core.scores import Scores, probabilities
from decision.datasets.cases import Gold
from decision.runs.blocks import Decision
from decision.runs.run import StoredTemperatures
from decision.scorers.readout import Readout
from decision.support.values import digest
from tests.support.runs import calibrated_logits, run_from_logits, run_of

LOGITS, GOLD = calibrated_logits(800, 4, spread=5)


def calibrate(run, **settings):
    return calibrate_run(run, [0.05], **settings)


def with_cases(run, change):
    return replace(run, cases=tuple(replace(case, **change(at)) for at, case in enumerate(run.cases)))


def test_calibrated_logits_times_three_give_a_temperature_of_three():
    logits, gold = calibrated_logits(20_000, 4)
    result = calibrate(run_from_logits(3 * logits, gold))
    assert result.calibration.temperatures["choice"] == pytest.approx(3, rel=0.05)
    assert result.after.metrics.ece < result.after.noise_floor.p95 < result.before.metrics.ece
    assert result.after.metrics.accuracy == result.before.metrics.accuracy


def test_the_figures_after_are_out_of_fold():
    result = calibrate(run_from_logits(3 * LOGITS[:100], GOLD[:100]))
    fitted = softmax(3 * LOGITS[:100] / result.calibration.temperatures["choice"], axis=1)
    in_sample = -np.log(fitted[np.arange(100), GOLD[:100]]).mean()
    assert in_sample + 1e-4 < result.after.metrics.nll < result.before.metrics.nll


def test_the_order_of_the_rows_changes_nothing():
    run = run_from_logits(3 * LOGITS, GOLD, groups=np.arange(800) // 2)
    backwards = replace(run, blocks=(run.blocks[0].take(np.arange(800)[::-1]),))
    assert calibrate(backwards).calibration == calibrate(run).calibration


def test_the_checkpoints_temperatures_are_replaced_and_kept_for_types_without_labels():
    own = StoredTemperatures(by_type={"choice": 1.5, "noul": 1.4})
    plain, tempered = (calibrate(run_from_logits(3 * LOGITS, GOLD, **info)) for info in ({}, {"temperatures": own}))
    assert tempered.calibration.temperatures == {**plain.calibration.temperatures, "noul": 1.4}
    assert tempered.before.metrics.nll < plain.before.metrics.nll


def test_temperatures_by_question_or_size_are_the_baseline_and_stay_unless_they_are_beaten():
    """A run stores those by size under each question's fingerprint."""
    few, many, spare = (Choice(instructions=name, criteria=list("abcd")) for name in ("Few?", "Many?", "Spare?"))
    scales = [("few", few, 3.0), ("many", many, 0.5)]
    decisions = [
        Decision(at, name, question, Scores(scale * LOGITS[at]), Gold(int(GOLD[at])))
        for name, question, scale in scales
        for at in range(800)
    ]
    decisions.append(Decision(0, "spare", spare, Scores(LOGITS[0])))
    by_question = {few.fingerprint: 3.0, many.fingerprint: 0.5, spare.fingerprint: 7.0}
    run = run_of(decisions, temperatures=StoredTemperatures(by_question=by_question))
    result = calibrate(run)
    assert result.before.metrics == metrics_of(outcomes_of(run))
    assert result.after.metrics.nll == pytest.approx(result.before.metrics.nll)
    assert result.calibration.in_force.by_question == by_question


def test_temperatures_fitted_on_the_same_rows_are_no_baseline():
    first = calibrate(run_from_logits(3 * LOGITS, GOLD))
    in_force = StoredTemperatures(by_type=first.calibration.temperatures)
    again = calibrate(run_from_logits(3 * LOGITS, GOLD, temperatures=in_force, calibration_overlap=800))
    assert again.after == first.after


def test_each_recurring_question_has_its_own_temperature_and_certificate():
    team, topic = (Choice(instructions=name, criteria=list("abcd")) for name in ("Team?", "Topic?"))
    decisions = [
        Decision(at, name, question, Scores(row), Gold(int(GOLD[at])))
        for name, question, logits in (("team", team, 4 * LOGITS), ("topic", topic, np.roll(LOGITS, 1, axis=0)))
        for at, row in enumerate(logits)
    ]
    result = calibrate(run_of(decisions))
    assert result.calibration.in_force.of(team) == pytest.approx(4, rel=0.15)
    certified = {each.questions: each.min_probability is not None for each in result.calibration.thresholds}
    assert certified == {(team.fingerprint,): True, (topic.fingerprint,): False}
    assert result.certificates[1].more_labels is None


def test_one_off_questions_are_pooled_for_the_report_and_never_automated():
    decisions = [
        Decision(at, "question", Noul(instructions=f"Is it {at}?"), Scores(np.array([2 + at / 100, 0])), Gold(0))
        for at in range(100)
    ]
    result = calibrate(run_of(decisions))
    (pool,), (stored,) = result.certificates, result.calibration.thresholds
    assert (pool.pooled, pool.automated, len(stored.questions), stored.min_probability) == (True, 1, 100, None)


def test_a_wide_choice_is_calibrated_inside_every_round():
    question, random = Choice(criteria=[f"option {at}" for at in range(40)]), np.random.default_rng(0)

    def read(logits):
        steps = Readout(FORMATS["plain"], max_labels=26).steps("", question)
        next(steps)
        steps.send(np.split(logits, 2))
        with pytest.raises(StopIteration) as end:
            steps.send([random.normal(0, 6, 6)])
        return end.value.value

    scores = [read(random.normal(0, 6, 40)) for _ in range(600)]
    gold = [random.choice(40, p=probabilities(each, 2.5)) for each in scores]
    run = run_of([Decision(at, "intent", question, each, Gold(int(gold[at]))) for at, each in enumerate(scores)])
    assert calibrate(run).calibration.temperatures["choice"] == pytest.approx(2.5, rel=0.15)


def test_soft_labels_are_fitted_on_request():
    soft = [Gold(int(p.argmax()), tuple(p)) for p in softmax(LOGITS / 4, axis=1)]
    result = calibrate(run_from_logits(LOGITS, soft), soft=True)
    assert result.calibration.temperatures["choice"] == pytest.approx(4, rel=0.01)
    assert result.after.target_loss < result.before.target_loss
    with pytest.raises(InputError, match="has none"):
        calibrate(run_from_logits(LOGITS, GOLD), soft=True)


def test_a_temperature_at_its_bound_is_flagged(caplog):
    calibrate(run_from_logits(LOGITS, LOGITS.argmax(axis=1)))
    assert "every labelled row is right" in caplog.text


@pytest.mark.parametrize("change", [lambda at: {"group": str(at // 20)}, lambda at: {"state_hash": str(at // 20)}])
def test_rows_of_one_group_or_state_count_once(change):
    (found,) = calibrate(with_cases(run_from_logits(LOGITS, LOGITS.argmax(axis=1)), change)).certificates
    assert (found.independent, found.min_probability, found.more_labels) == (40, None, 19)


def test_rows_that_could_never_be_automated_certify_nothing():
    blank = {"state": " ", "state_hash": digest(" ")}
    run = with_cases(run_from_logits(LOGITS, GOLD, failed=range(100)), lambda at: blank if at >= 700 else {})
    run = replace(run, blocks=(replace(run.blocks[0], unfamiliar=np.arange(800) // 100 == 3),))
    (found,) = calibrate(run).certificates
    assert (found.labels, found.independent) == (800, 500)
    assert 0 < found.automated <= 500 / 800


def test_an_adapter_is_never_certified_on_its_training_rows():
    run = run_from_logits(LOGITS, GOLD)
    result = calibrate(with_cases(run, lambda at: {"trained_on": at >= 40}))
    assert (result.certificates[0].independent, result.certificates[0].min_probability) == (40, None)
    with pytest.raises(InputError, match="not trained on"):
        calibrate(with_cases(run, lambda at: {"trained_on": True}))


@pytest.mark.parametrize("rows", [1, 2, 3, 12])
def test_a_handful_of_labels_says_how_many_more_it_takes(rows):
    (found,) = calibrate(run_from_logits(LOGITS[:rows], LOGITS[:rows].argmax(axis=1))).certificates
    assert (found.pooled, found.min_probability, found.more_labels) == (False, None, 59 - rows)


@pytest.mark.parametrize("run", [run_of([]), run_from_logits(LOGITS[:3], [None] * 3)])
def test_a_run_without_labels_is_refused(run):
    with pytest.raises(InputError, match="Evaluate labelled data"):
        calibrate(run)


def test_a_heads_temperature_stays_with_its_question():
    run = run_from_logits(3 * LOGITS, GOLD)
    provenance = run.info.provenance.model_copy(update={"adapter": "head:0123"})
    in_force = calibrate(replace(run, info=run.info.model_copy(update={"provenance": provenance}))).calibration.in_force
    assert in_force.of(run.blocks[0].question) == calibrate(run).calibration.temperatures["choice"] > 2
    assert in_force.of(Choice(criteria=["answered", "by letters"])) == 1
