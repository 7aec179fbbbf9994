import pytest

from decision import Choice, Noul, Score
from decision.core.answers import make_answer


@pytest.mark.parametrize(
    ("probabilities", "choice", "confidence"),
    [([0.7, 0.2, 0.1], "a", 0.55), ([0.4, 0.4, 0.2], "a", 0.1), ([0.2, 0.4, 0.4], "b", 0.1), ([1.0], "a", 1.0)],
)
def test_choice_confidence_and_ties(probabilities, choice, confidence):
    answer = make_answer(Choice(criteria=list("abc")[: len(probabilities)]), probabilities)
    assert (answer.choice, answer.confidence) == (choice, pytest.approx(confidence))


@pytest.mark.parametrize(
    ("probabilities", "score", "confidence"),
    [([0, 0.33, 0.67], 1.67, 0.505), ([0.4, 0.4, 0.2], 0.8, 0), ([0.2, 0.4, 0.4], 1.2, 0.1), ([1.0], 0, 1)],
)
def test_score_is_the_expected_level(probabilities, score, confidence):
    answer = make_answer(Score(criteria=list("abc")[: len(probabilities)]), probabilities)
    assert (answer.score, answer.confidence) == pytest.approx((score, confidence))


def test_a_noul_gives_only_the_probability_of_yes():
    assert make_answer(Noul(), [0.25, 0.75]).to_wire() == {"type": "noul", "noul": 0.25}


def test_a_legend_has_no_null_and_no_number():
    wire = make_answer(Score(criteria=[None, 7, "high", {"a": 1}]), [0.25] * 4).to_wire()
    assert wire["legend"] == {"0": "0", "1": "7", "2": "high", "3": {"a": 1}}
    assert list(wire["probabilities"]) == ["0", "1", "2", "3"]
