import pytest

from decision import Act, InputError
from decision.core.calibration import Calibration, Threshold
from decision.core.decider import Decider
from decision.core.requests import parse_request
from tests.support.scorers import KeywordScorer, StatedScorer

COSTS = {"pay": {"true": 0, "false": 80}, "deny": {"true": 30, "false": 0}, "human": {"true": 5, "false": 5}}
CLAIM = Act(instructions='Is the claim "valid"?', costs=COSTS)


def act(p, question=CLAIM, max_error=None):
    scorer, asked = StatedScorer(), (CLAIM.parts[0].fingerprint,)
    thresholds = (Threshold(max_error=0.01, questions=asked, min_probability=0.99),)
    calibration = Calibration(provenance=scorer.provenance, temperatures={}, thresholds=thresholds)
    return Decider(scorer, calibration, max_error).decide({"valid": p}, {"q": question}).answers["q"]


def test_the_worked_example():
    assert act(0.9).to_wire() == {
        "type": "act",
        "action": "human",
        "expected_costs": {"pay": 8.0, "deny": 27.0, "human": 5.0},
        "answer": "true",
        "probabilities": pytest.approx({"true": 0.9, "false": 0.1}),
        "confidence": pytest.approx(0.9),
        "calibration": "validated",
    }
    assert [act(p).action for p in (0.97, 0.9375, 0.1)] == ["pay", "pay", "deny"]  # The second is a tie.


def test_the_short_form_makes_an_action_an_outcome_and_the_model_sees_no_cost():
    scorer, question = KeywordScorer(), Act(criteria=["billing", "sales"], costs={"wrong": 10, "defer": 2})
    unsure, sure = (
        each.answers["q"] for each in Decider(scorer).decide_batch([(s, {"q": question}) for s in ("", "sales")])
    )
    assert (unsure.action, unsure.expected_costs) == ("defer", {"billing": 5, "sales": 5, "defer": 2})
    assert (sure.action, sure.answer, sure.calibration) == ("sales", "sales", "unvalidated")
    assert scorer.seen[0].questions["q"].to_wire() == {"type": "choice", "criteria": {"billing": None, "sales": None}}


@pytest.mark.parametrize("own", [False, True])
def test_an_answer_that_is_not_certified_is_deferred(own):
    question = Act(instructions=CLAIM.instructions, costs=COSTS, max_error=0.01 if own else None)
    below, above = (act(p, question, None if own else 0.01) for p in (0.97, 0.995))
    assert (below.action, below.refused, below.deferred, below.reason) == ("human", "pay", True, "uncertain")
    assert (above.action, above.refused, above.deferred, above.automate) == ("pay", None, False, True)


def test_at_a_level_that_was_not_calibrated_everything_is_deferred():
    found = act(0.9999, Act(instructions=CLAIM.instructions, costs=COSTS, max_error=0.2, defer_action="deny"), 0.01)
    assert (found.action, found.deferred) == ("deny", True)
    assert "no threshold" in found.max_error


def test_an_error_level_needs_an_action_to_defer_to_even_where_none_would_be():
    with pytest.raises(InputError, match=r"q\.costs: under an error level"):
        act(0.9999, Act(instructions=CLAIM.instructions, costs={"wrong": 1}), 0.01)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"costs": None}, "q.costs: expected each action's cost"),
        ({"costs": {"pay": {"true": 1}}}, r"q.costs.pay: expected a cost for each of \['true', 'false'\]"),
        ({"costs": {"pay": {"true": 1, "false": "nan"}}}, "q.costs.pay.false: expected a finite number"),
        ({"costs": {"wrong": 1}, "criteria": ["only"]}, "2 to 255 outcomes"),
        ({"costs": {"wrong": 1, "defer": 1}, "criteria": ["defer", "go"]}, "'defer' is an outcome too"),
        ({"defer_action": "humans"}, "Did you mean 'human'"),
        ({"costs": {"wrong": 1}, "max_error": 0.1}, "Add the action 'defer'"),
    ],
)
def test_a_bad_field_is_named(fields, message):
    with pytest.raises(InputError, match=message):
        parse_request({"state": "", "questions": {"q": {"type": "act", "costs": COSTS, **fields}}})
