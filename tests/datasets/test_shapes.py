import json

import pytest

from decision.datasets.cases import Gold
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.support.errors import InputError
from tests.support.data import outside_data
from tests.support.tables import QUESTIONS, meaning, read_table, save

LABELS = {"team": "sales", "urgency": 2, "refund": False}
GOLD = {"team": Gold(2), "urgency": Gold(2), "refund": Gold(1)}


@pytest.fixture
def read(tmp_path):
    return lambda *rows, name="d.jsonl": read_dataset(str(save(tmp_path / name, list(rows))), DataOptions())


@pytest.mark.parametrize(
    "shape",
    [
        {"questions": QUESTIONS, "labels": LABELS},
        {"questions": QUESTIONS, "targets": {name: {"label": label} for name, label in LABELS.items()}},
        {"questions": {name: {**question, "gold": LABELS[name]} for name, question in QUESTIONS.items()}},
    ],
    ids=["ours", "startlux", "basal"],
)
def test_every_shape_gives_the_same_request_with_no_label_in_it(read, shape):
    (case,) = read({"state": {"a": 1}, "group": 7, "family": "f", **shape}).cases
    (bare,) = read({"state": {"a": 1}, "questions": QUESTIONS}).cases
    assert (case.id, case.gold, case.group, case.slices) == ("row-1", GOLD, "7", {"family": "f"})
    assert case.request == bare.request
    assert bare.gold == {}


def test_an_integer_is_a_levels_index_and_a_warning_says_so_when_levels_are_numerals(read, caplog):
    questions = {"stars": {"type": "score", "criteria": [1, 2, 3]}}
    cases = read(*[{"state": "s", "questions": questions, "labels": {"stars": label}} for label in ("2", 2, 2)]).cases
    assert [case.gold["stars"].option for case in cases] == [1, 2, 2]
    assert caplog.text.count("label 2 of 'stars' is read as an index, so as '3'") == 1


def test_column_flags_apply_to_requests_or_are_refused(tmp_path):
    path = str(save(tmp_path / "d.jsonl", [{"key": "k", "user": "u", "state": "s", "questions": QUESTIONS}]))
    (case,) = read_dataset(path, DataOptions(id_column="key", group_column="user")).cases
    assert (case.id, case.group) == ("k", "u")
    with pytest.raises(InputError, match="--group-column: the first rows have no key 'usr'"):
        read_dataset(path, DataOptions(group_column="usr"))


def test_targets_may_be_weights(read):
    (case,) = read({"state": "s", "questions": QUESTIONS, "targets": {"team": {"sales": 3, "billing": 1}}}).cases
    assert case.gold == {"team": Gold(2, (0.25, 0, 0.75))}


def test_in_basals_short_shape_gold_is_an_index_and_zero_is_yes(read):
    dataset = read(
        {"state": "s", "question": "Which?", "type": "choice", "options": ["1", "0"], "gold": 1},
        {"state": "s", "question": "So?", "type": "noul", "options": ["It is", "It is not"], "gold": 0},
        {"state": "s", "question": "So?", "type": "noul", "gold": 1},
    )
    assert [labels["question"] for *_, labels in meaning(dataset)] == ["0", "yes", "no"]


def test_jevbench_rows_give_tier_family_and_exclusions(read):
    row = {"state": "s", "family": "f", "question": {"type": "score", "criteria": ["1", "2"]}, "labels": ["0", "1"]}
    dataset = read(
        {**row, "id": "a", "expected": 1},
        {**row, "id": "b", "expected": None},
        {**row, "id": "c", "expected": 9, "provenance": {"exclude_reason": "unclear"}},
        name="hard.jsonl",
    )
    assert (dataset.name, dataset.suite, dataset.partial, dataset.skipped) == ("hard.jsonl", "jevbench", True, 1)
    assert [case.gold for case in dataset.cases] == [{"question": Gold(1)}, {}]
    assert dataset.cases[0].slices == {"family": "f", "tier": "hard"}


def test_typed_decisions_hard_label_is_the_stated_one(read):
    gold = {
        "refund": {"label": "true", "probabilities": {"false": 0.5, "true": 0.5}},
        "urgency": {"label": "1", "probabilities": {"0": 0.25, "1": 0.75, "2": 0.0}, "score": 0.75},
    }
    packed = {
        key: json.dumps(value) for key, value in {"state": {"a": 1}, "questions": QUESTIONS, "gold": gold}.items()
    }
    dataset = read({"id": "x", "workflow": "w", "factors": '{"secret": 1}', **packed})
    (case,) = dataset.cases
    assert (dataset.suite, case.request.state, case.slices) == ("typed-decisions", {"a": 1}, {"workflow": "w"})
    assert case.gold == {"refund": Gold(0, (0.5, 0.5)), "urgency": Gold(1, (0.25, 0.75, 0.0), 0.75)}


def test_a_rows_own_questions_win_over_the_questions_file(tmp_path):
    rows = [
        {"state": "one", "labels": {"team": "sales"}},
        {"state": "two", "refund": True},
        {"state": "three", "questions": {"spam": {"type": "noul"}}, "labels": {"spam": False}},
    ]
    assert meaning(read_table(save(tmp_path / "d.jsonl", rows))) == [
        ("row-1", "one", {"team": "sales"}),
        ("row-2", "two", {"refund": "yes"}),
        ("row-3", "three", {"spam": "no"}),
    ]


def test_rows_share_equal_questions(read):
    first, second = read(*[{"state": state, "questions": QUESTIONS} for state in "ab"]).cases
    assert first.request.questions["team"] is second.request.questions["team"]


def test_the_hash_follows_content_but_not_order_or_ids(read):
    a, b = ({"state": state, "questions": QUESTIONS, "labels": LABELS} for state in "ab")
    assert read(a, b).content_hash == read({**b, "id": "x"}, a).content_hash
    changes = {"state": "c"}, {"labels": {"team": "billing"}}, {"group": "g"}, {}
    assert len({read(a, {**b, **change}).content_hash for change in changes}) == len(changes)


def test_the_hash_is_the_one_that_stored_runs_hold(read):
    rows = [{"state": state, "questions": QUESTIONS, "labels": LABELS, "group": "é"} for state in ("a", {"b": 1.0})]
    assert read(*rows, {"state": "c", "questions": QUESTIONS}).content_hash == "cca9ed235a8425d4f3ec2803eb59a302"


def test_one_error_lists_the_first_faults_by_line(tmp_path):
    good = {"id": "a", "state": "s", "questions": QUESTIONS}
    rows = [good, good, {**good, "labels": {"team": "Biling"}}, {**good, "labels": {"tema": "sales"}}, {"state": "s"}]
    path = save(tmp_path / "d.jsonl", "\n".join([*map(json.dumps, rows), "", '{"a": 1, "a": 2}', *["{"] * 20]))
    with pytest.raises(InputError) as caught:
        read_dataset(str(path), DataOptions())
    first, *lines = str(caught.value).splitlines()
    assert first == "d.jsonl has 25 bad rows. The first 10:"
    expected = ["2: the id 'a' is also at d.jsonl:1", "3: label 'Biling'", "4: labels: 'tema'", "5: the row has no"]
    for line, start in zip(lines, [*expected, "7: the key 'a'", "8: not valid JSON"], strict=False):
        assert line.startswith(f"  d.jsonl:{start}")
    assert len(lines) == 10


@pytest.mark.parametrize(
    ("name", "suite", "cases", "decisions"),
    [
        ("jevbench/original.jsonl", "jevbench", 72, 72),
        ("typed-decisions/test-sample.jsonl", "typed-decisions", 2, 10),
        ("ruling/support_tickets.jsonl", None, 12, 36),
    ],
)
def test_published_files_are_read_whole(name, suite, cases, decisions):
    dataset = read_dataset(str(outside_data(name)), DataOptions())
    assert (dataset.suite, len(dataset.cases), sum(len(c.gold) for c in dataset.cases)) == (suite, cases, decisions)
