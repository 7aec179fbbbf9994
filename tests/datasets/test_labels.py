import pytest

from decision.core.questions import Choice, Noul, Score
from decision.datasets.labels import Labels
from decision.support.errors import InputError

TEAM = Choice(criteria=["billing", "None", "NA", "2", "true"])
LEVELS = Score(criteria=["low", "medium", "high"])
ONE_TO_THREE = Score(criteria=["1", "2", "3"])


@pytest.mark.parametrize(
    ("question", "label", "option"),
    [
        *[(TEAM, label, 0) for label in ("billing", " Billing ", "BILLING\u00a0")],
        *[(TEAM, "None", 1), (TEAM, "NA", 2), (TEAM, "2.0", 3), (TEAM, 2.0, 3), (TEAM, "TRUE", 4), (TEAM, True, 4)],
        *[(Noul(), label, 0) for label in ("Yes", "TRUE", True, 1, "1.0")],
        *[(Noul(), label, 1) for label in ("no", "False", False, 0)],
        *[(LEVELS, label, 2) for label in ("High", "2", "2.0", "2E+00", 2)],
        (Choice(criteria=["yes", "no"]), False, 1),
        (Choice(criteria=["us", "US"]), "US", 1),
        (Choice(criteria=["1.1", "1.10"]), "1.10", 1),
        (Choice(criteria=["top_up", "pin_blocked"]), "PIN blocked", 1),
        (Choice(criteria=["top_up", "top up"]), "Top up", 1),
        (ONE_TO_THREE, "1", 0),
        (ONE_TO_THREE, 3, 2),
    ],
)
def test_case_spaces_and_number_forms_are_forgiven(question, label, option):
    assert Labels("q", question).gold(label).option == option


@pytest.mark.parametrize("label", ["", "  ", None, float("nan"), {}])
def test_a_blank_is_unlabelled(label):
    assert Labels("q", TEAM).gold(label) is None


@pytest.mark.parametrize(
    ("question", "label", "message"),
    [
        (TEAM, "Biling", "label 'Biling' is not an option of 'q'. Did you mean 'billing'?"),
        (TEAM, 0, "not an option"),
        (Noul(), "NA", "not an option"),
        (Choice(criteria=["us", "US"]), "Us", "could be 'us' or 'US'"),
        (LEVELS, "3", "0 to 2"),
        (LEVELS, "1.5", "not a level"),
        (LEVELS, True, "not a level"),
        (ONE_TO_THREE, "0", "not a level"),
        (Score(criteria=["1 star", "2 stars", "3 stars"]), "2", "could be '2 stars' or '3 stars'"),
        (TEAM, {"billing": -1}, "0 or more"),
        (TEAM, {"billing": 0}, "no option any weight"),
        (Noul(), {"yes": 0.5, "true": 0.5}, "twice"),
        (TEAM, ["billing", "NA"], "is a list"),
    ],
)
def test_a_label_that_fits_no_option_or_two_is_refused(question, label, message):
    with pytest.raises(InputError, match=message):
        Labels("q", question).gold(label)


def test_a_distribution_is_normalised_and_its_tie_goes_to_the_first_key():
    gold = Labels("q", Noul()).gold({"false": 0.499, "true": 0.499})
    assert (gold.option, gold.distribution) == (1, (0.5, 0.5))
    assert Labels("q", LEVELS).gold({"high": 3, "0": 1}).distribution == (0.25, 0, 0.75)


def test_a_distribution_over_numbered_levels_is_keyed_by_index_or_by_text():
    labels = Labels("q", ONE_TO_THREE)
    assert labels.gold({"0": 1, "1": 0, "2": 3}) == labels.gold({"1": 1, "2": 0, "3": 3})


@pytest.mark.parametrize(("options", "label"), [(["A", "B"], "B-"), (["A", "B-"], "B"), (["0", "1"], "-1")])
def test_a_sign_is_no_word_joiner(options, label):
    assert not Labels("grade", Choice(criteria=options)).knows(label)
