from dataclasses import replace

import pytest

from decision import Choice, Decider, InputError
from decision.core.calibration import Calibration, QuestionTemperature, Threshold
from decision.core.requests import make_request
from decision.core.scores import Temperatures
from tests.support.scorers import KeywordScorer, described

TEAM = Choice(instructions="Which team?", criteria=["billing", "sales"])


def calibration(**fields):
    thresholds = (
        Threshold(max_error=0.05, questions=(TEAM.fingerprint,), min_probability=0.9),
        Threshold(max_error=0.01, questions=(TEAM.fingerprint,), min_probability=None),
    )
    usual = {"provenance": KeywordScorer().provenance, "temperatures": {"choice": 1.0}, "thresholds": thresholds}
    return Calibration(**{**usual, **fields})


def answer(state, question=TEAM, max_error=0.05):
    return Decider(KeywordScorer(), calibration(), max_error).decide(state, {"q": question}).answers["q"]


@pytest.mark.parametrize(
    ("state", "max_error", "automate", "reason"),
    [
        ("billing billing", 0.05, True, None),
        ("billing", 0.05, False, "uncertain"),
        ("billing billing", 0.01, False, "uncertified"),
        (" \n", 0.05, False, "blank"),
        ({}, 0.05, False, "blank"),
        ("billing billing", None, None, None),
    ],
)
def test_an_answer_says_whether_to_automate_and_why_not(state, max_error, automate, reason):
    wire = answer(state, max_error=max_error).to_wire()
    assert (wire.get("automate"), wire.get("reason")) == (automate, reason)


@pytest.mark.parametrize(
    "reworded",
    [
        Choice(instructions="Which team, please?", criteria=["billing", "sales"]),
        Choice(instructions="Which team?", criteria=["sales", "billing"]),
        Choice(instructions="Which team?", criteria={"billing": "Invoices", "sales": None}),
    ],
)
def test_a_reworded_question_is_never_automated_under_the_old_certificate(reworded):
    sure = answer("billing " * 20, reworded)
    assert sure.probability > 0.999
    assert (sure.automate, sure.reason) == (False, "uncertified")


def test_an_error_level_must_be_one_that_was_calibrated():
    with pytest.raises(InputError, match=r"only for 0\.01 and 0\.05"):
        Decider(KeywordScorer(), calibration(), 0.02)
    with pytest.raises(InputError, match="needs a calibration"):
        Decider(KeywordScorer(), max_error=0.05)


def test_a_calibration_replaces_the_checkpoints_temperatures_and_a_questions_own_wins():
    scorer = KeywordScorer()
    described(scorer, temperatures=Temperatures({"choice": 5.0}))
    own = {TEAM.fingerprint: QuestionTemperature(name="team", temperature=1.0)}
    decider = Decider(scorer, calibration(temperatures={"choice": 2.0}, questions=own))
    answers = decider.decide("billing", {"team": TEAM, "other": Choice(criteria=["billing", "sales"])}).answers
    assert answers["team"].probability == pytest.approx(0.880797)  # The logistic function of 2 / 1, and of 2 / 2.
    assert answers["other"].probability == pytest.approx(0.731059)


def test_a_sure_answer_on_an_unfamiliar_state_is_not_automated():
    decider, request = (
        Decider(KeywordScorer(), calibration(), 0.05),
        make_request("billing " * 9, {"a": TEAM, "b": TEAM}),
    )
    (scored,) = decider.score([request])
    answers = decider.respond(request, replace(scored, unfamiliar=frozenset({"a"}))).answers
    assert [(each.automate, each.reason) for each in answers.values()] == [(False, "unfamiliar"), (True, None)]
