import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import fisher_exact

from decision.analysis.drift import FALSE_ALARMS, find_drift, shifts
from decision.analysis.profiles import Reply, Traffic, drift_reference, profile_of, replies_of
from decision.calibrate.fitting import calibrate_run
from decision.core.decider import Decider
from decision.core.requests import make_request
from decision.core.scores import Temperatures
from decision.support.values import digest
from tests.support.runs import calibrated_logits, run_from_logits
from tests.support.scorers import StatedScorer


def replies(random, rows, *, unfamiliar=0.05, sure=4.0, options=(0.5, 0.3, 0.2), digits=6):
    answers, p = random.choice(len(options), rows, p=options), random.beta(sure, 1, rows).round(digits)
    return [Reply("team", str(a), b, c) for a, b, c in zip(answers, p, random.random(rows) < unfamiliar, strict=True)]


def found(before, now, level=FALSE_ALARMS):
    return shifts(profile_of(before), profile_of(now), level)


@pytest.mark.parametrize(("before", "now", "digits"), [(300, 500, 6), (300, 20, 6), (20, 300, 6), (100, 100, 1)])
def test_the_same_traffic_alarms_at_the_stated_level_at_most(before, now, digits):
    random = np.random.default_rng(0)
    pool = replies(random, 20_000, digits=digits)
    draws = ([pool[at] for at in random.integers(len(pool), size=before + now)] for _ in range(500))
    assert np.mean([bool(found(rows[:before], rows[before:], 0.05)) for rows in draws]) <= 0.065


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({"unfamiliar": 0.25}, "unfamiliar", "are unlike the training rows"),
        ({"sure": 2.0}, "doubt", "or answered with a probability of"),
        ({"options": (0.3, 0.3, 0.4)}, "answer", "are answered '2'"),
    ],
)
def test_each_kind_of_shift_is_named(change, kind, words):
    random = np.random.default_rng(1)
    first = found(replies(random, 300), replies(random, 500, **change))[0]
    assert first.kind == kind
    assert words in str(first)
    assert first.now > first.before + 0.05


@pytest.mark.parametrize("change", [{"unfamiliar": 0.08}, {"options": (0.47, 0.3, 0.23)}, {"sure": 12.0}])
def test_a_small_shift_or_easier_rows_raise_no_alarm_however_many_rows_show_it(change):
    random = np.random.default_rng(2)
    assert not found(replies(random, 20_000), replies(random, 20_000, **change))


def test_answers_are_held_to_fishers_test():
    yes, no = Reply("spam", "yes", 0.9, False), Reply("spam", "no", 0.9, False)
    (shift,) = found([yes] * 30 + [no] * 270, [yes] * 120 + [no] * 380)
    assert shift.option == "yes"
    assert shift.p_value == pytest.approx(2 * fisher_exact([[120, 380], [30, 270]], "greater").pvalue)


def test_copies_and_groups_count_once():
    random, traffic = np.random.default_rng(3), Traffic({"q"})
    reference = {"q": profile_of(replies(random, 300))}
    for at, reply in enumerate(replies(random, 300)):
        traffic.add(digest(at), None, {"q": reply, "other": reply})
    odd = {"q": Reply("team", "2", 0.1, True)}
    for at in range(200):
        traffic.add("a copy", None, odd)
        traffic.add("another copy", f"group {at}", odd)
        traffic.add(f"message {at}", "one thread", odd)
    (drift,) = find_drift(reference, traffic.profiles())
    assert (drift.now.rows, drift.shifts) == (303, ())


def test_a_long_stream_gives_the_same_sample_in_any_order():
    rows, profiles = list(enumerate(replies(np.random.default_rng(4), 1000))), []
    for order in (rows, rows[::-1]):
        traffic = Traffic({"q"}, most=50)
        for at, reply in order:
            traffic.add(digest(at), None, {"q": reply})
        profiles.append(traffic.profiles()["q"])
    assert profiles[0] == profiles[1]
    assert profiles[0].rows == 50


def test_the_reference_has_no_text_and_no_row_that_failed_or_was_trained_on():
    logits, gold = calibrated_logits(60, 3)
    run = run_from_logits(logits, gold, failed=[0])
    run = replace(run, cases=tuple(replace(case, trained_on=at in (1, 2)) for at, case in enumerate(run.cases)))
    calibration = calibrate_run(run).calibration
    (profile,) = calibration.drift_reference.values()
    weights = np.exp(logits[3:] / calibration.temperatures["choice"])
    assert profile.probabilities == pytest.approx(np.sort(weights.max(axis=1) / weights.sum(axis=1)), abs=1e-6)
    assert list(profile.answers.values()) == np.bincount(logits[3:].argmax(axis=1)).tolist()
    assert "state" not in json.dumps(profile.model_dump())
    assert drift_reference(run_from_logits(logits[:19], [None] * 19), Temperatures()) == {}


def test_a_multi_and_an_act_reply_by_the_parts_that_a_reference_has():
    tags = {"type": "multi", "criteria": ["late", "broken", "lost"]}
    claim = {"type": "act", "instructions": 'Is it "valid"?', "costs": {"wrong": 1}}
    request = make_request({"late": 0.8, "broken": 0.9, "lost": 0.3, "valid": 0.25}, {"tags": tags, "claim": claim})
    found = replies_of(request.questions, Decider(StatedScorer()).answer([request])[0])
    by_part = {name: found[question.unordered_fingerprint][1:3] for name, question in request.questions.items()}
    expected = {"tags.late": ("yes", 0.8), "tags.broken": ("yes", 0.9), "tags.lost": ("no", 0.7), "claim": ("no", 0.75)}
    assert by_part == {name: (option, pytest.approx(p)) for name, (option, p) in expected.items()}
    assert found[request.questions["tags.late"].whole.fingerprint].option == '["broken", "late"]'
