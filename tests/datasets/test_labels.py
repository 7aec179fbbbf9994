import openpyxl
import pytest

from decision.core.questions import Choice, Noul, Score
from decision.datasets.labels import Labels
from decision.support.errors import InputError
from tests.support.tables import read_table, save, save_table

TEAM = Choice(criteria=["billing", "None", "NA", "2", "true"])
LEVELS = Score(criteria=["low", "medium", "high"])
SHARES = Score(criteria=["0%", "50%", "100%"])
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
        *[(TEAM, label, 1) for label in (["None"], ["None", "none"])],
        *[(SHARES, label, 1) for label in ("50%", "50.0 %", 0.5)],
    ],
)
def test_case_spaces_and_number_forms_are_forgiven(question, label, option):
    assert Labels("q", question).gold(label).option == option


@pytest.mark.parametrize("label", ["", "  ", None, float("nan"), {}, []])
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
        (SHARES, "1", "could be '50%' or '100%'"),
        (LEVELS, "3", "--first-level 1"),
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


FIVE = {"stars": {"type": "score", "criteria": ["awful", "bad", "fair", "good", "great"]}}


def levels_in(path, questions=FIVE, **options):
    return [[gold.option for gold in case.gold.values()] for case in read_table(path, questions, **options).cases]


def rated(tmp_path, *labels):
    return save_table(tmp_path / "t.csv", [["text", "stars"], *(["some text", label] for label in labels)])


def test_one_to_four_for_five_levels_is_ambiguous_until_a_flag_says(tmp_path):
    path = rated(tmp_path, 1, 2, 3, "4.0")
    with pytest.raises(InputError, match=r"1 to 4 for 5 levels, which is ambiguous.*--first-level"):
        levels_in(path)
    assert levels_in(path, first_level=0) == [[1], [2], [3], [4]]
    assert levels_in(path, first_level=1) == [[0], [1], [2], [3]]


def test_fewer_numerals_without_a_zero_get_a_warning_and_with_one_nothing(tmp_path, caplog):
    assert levels_in(rated(tmp_path, 0, 1, 2, 3, 4)) == [[0], [1], [2], [3], [4]]
    assert levels_in(rated(tmp_path, 5, 1), first_level=1) == [[4], [0]]
    assert "ambiguous" not in caplog.text
    assert levels_in(rated(tmp_path, 2, 3)) == [[2], [3]]
    assert "ambiguous" in caplog.text


@pytest.mark.parametrize(
    ("levels", "values", "style"),
    [
        (["0%", "50%", "100%"], [0, 0.5, 1], "0%"),
        (["0%", "50%", "100%"], [0, 0.5, 1], "0.00%"),
        (["0%", "33%", "67%"], [0, 1 / 3, 2 / 3], "0%"),
        (["$1", "$2", "$3"], [1, 2, 3], '"$"#,##0.00_);[Red]("$"#,##0.00)'),
        (["1 €", "2 €", "3 €"], [1, 2, 3], "0\\ [$€-407]"),
        (["0", "0.5", "1"], [0, 0.5, 1], "0%"),
        (["low", "medium", "high"], [0, 1, 2], "0.00"),
    ],
)
def test_a_workbooks_label_is_what_the_cell_shows(tmp_path, levels, values, style):
    book = openpyxl.Workbook()
    book.active.append(["text", "q"])
    for line, value in enumerate(values, 2):
        book.active.append(["some text", value])
        book.active[f"B{line}"].number_format = style
    book.save(tmp_path / "t.xlsx")
    assert levels_in(tmp_path / "t.xlsx", {"q": {"type": "score", "criteria": levels}}) == [[0], [1], [2]]


def test_a_list_of_one_label_is_read_in_json_and_as_text(tmp_path):
    team = {"team": {"criteria": ["billing", "sales"]}}
    rows = [{"text": "some text", "label": label} for label in (["sales"], [], ["billing"])]
    assert levels_in(save(tmp_path / "t.jsonl", rows), team) == [[1], [], [0]]
    table = [["text", "label"], ["one", "['sales']"], ["two", "[]"], ["three", '["billing"]']]
    assert levels_in(save_table(tmp_path / "t.csv", table), team) == [[1], [], [0]]


def test_only_the_first_bad_labels_cost_a_search_among_the_options(tmp_path, monkeypatch):
    searches = []
    monkeypatch.setattr("decision.datasets.labels.suggest", lambda word, known: searches.append(word) or "")
    table = [["text", "q", "other"], *(["some text", f"bad {at}", f"x {at}"] for at in range(1000))]
    with pytest.raises(InputError, match="1,000 or more bad rows"):
        read_table(save_table(tmp_path / "t.csv", table), {"q": {"criteria": ["a", "b"]}})
    assert len(searches) == 10
