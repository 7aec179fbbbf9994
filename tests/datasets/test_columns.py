import json

import pytest

from decision.support.errors import InputError
from tests.support.tables import QUESTIONS, meaning, read_table, save, save_table

TEAM = {"team": QUESTIONS["team"]}
TEXTS = ["I was charged twice today", "The app will not start", "Please send me a quote", "My parcel is very late"]
STATUSES = ["Waiting on customer"] * 2 + ["Sent to billing"] * 2


def read(tmp_path, columns, **options):
    table = [list(columns), *zip(*columns.values(), strict=True)]
    return read_table(save_table(tmp_path / "t.csv", table), TEAM, **options)


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ({"Summary": TEXTS, "Description": ["", "see the file", "", ""]}, ["summary", "description"]),
        ({"Short description": TEXTS, "Description": TEXTS}, ["short description", "description"]),
        ({"subject": ["Contact form"] * 2, "message": ["ฉันถูกเรียกเก็บเงินสองครั้ง", "แอปขัดข้อง"]}, ["subject", "message"]),
        ({"subject": ["Form"], "body": ["ខ្ញុំត្រូវបានគិតប្រាក់ពីរដង"]}, ["subject", "body"]),
    ],
)
def test_a_heading_and_its_body_are_both_read(tmp_path, columns, keys):
    assert read(tmp_path, columns).cases[0].request.state == {
        key: cells[0] for key, cells in zip(keys, columns.values(), strict=True)
    }


@pytest.mark.parametrize(
    "columns",
    [
        {"text": TEXTS, "summary": ["this is about billing"] * 4},
        {"description": TEXTS, "summary": [f"about {text}" for text in TEXTS]},
        {"state": STATUSES, "message": TEXTS},
    ],
)
def test_what_was_made_of_the_text_is_not_read(tmp_path, columns):
    assert [case.request.state for case in read(tmp_path, columns).cases] == TEXTS


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"message": STATUSES, "Anliegen": TEXTS}, "'message', 'Anliegen'. 'message' holds only a few short values"),
        ({"description": STATUSES, "text": TEXTS}, "'description' holds only a few short values"),
        ({"Betreff": TEXTS, "body": ["", "see the file", "", ""]}, "Many rows have text only in 'Betreff'"),
    ],
)
def test_a_name_is_not_trusted_against_what_the_columns_hold(tmp_path, columns, message):
    with pytest.raises(InputError, match=f"{message}.*--state-column"):
        read(tmp_path, columns)


@pytest.mark.parametrize(
    ("name", "values", "flag", "groups"),
    [
        ("Group", ["Billing", "Tier 2", "Sales"] * 20, None, 0),
        ("Group", ["Billing"] * 30 + ["Sales"] * 30, None, 0),
        ("Group", ["Billing", "Tier 2", "Sales"] * 20, "Group", 3),
        ("group", [f"doc{at // 30}" for at in range(60)], None, 2),
        ("Group", [f"c{at % 30}" for at in range(60)], None, 30),
        ("group", [f"c{at % 30}" for at in range(60)], "none", 0),
    ],
)
def test_a_few_kinds_are_no_groups_and_the_flag_decides_either_way(tmp_path, name, values, flag, groups):
    cases = read(tmp_path, {"text": TEXTS * 15, name: values}, group_column=flag).cases
    assert len({case.group for case in cases} - {None}) == groups
    assert all((name in case.slices) == (not groups) for case in cases)


def test_rows_with_their_own_questions_can_be_ungrouped_too(tmp_path):
    path = save(tmp_path / "t.jsonl", [{"state": "s", "questions": TEAM, "group": "g"}])
    assert read_table(path, group_column="none").cases[0].group is None


NESTED = {
    "meta": {"id": "t1", "user.name": "ann"},
    "fields": {"text": TEXTS[0]},
    "responses": {"team": [{"value": "billing"}, {"value": "billing"}]},
}


@pytest.mark.parametrize("label", ["responses.team.value", "responses.team.1.value"])
def test_a_dotted_path_names_a_nested_value(tmp_path, label):
    path = save(tmp_path / "t.json", json.dumps([NESTED]))
    paths = {"state_columns": ("fields.text",), "id_column": "meta.id", "group_column": "meta.user.name"}
    dataset = read_table(path, TEAM, labels={"team": label}, **paths)
    assert (meaning(dataset), dataset.cases[0].group) == ([("t1", TEXTS[0], {"team": "billing"})], "ann")


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (NESTED, {}, "among 'fields.text'"),
        (NESTED, {"state_columns": ("fields.txt",)}, "Did you mean 'fields.text'?"),
        (NESTED, {"state_columns": ("responses",), "labels": {"team": "responses.team.value"}}, "holds labels"),
        ({"id": 1, "data": {"text": TEXTS[0], "team": "sales"}}, {}, "'data.text'. 'data.team' may hold labels"),
    ],
)
def test_nested_labels_never_reach_the_model(tmp_path, row, options, message):
    with pytest.raises(InputError, match=message):
        read_table(save(tmp_path / "t.jsonl", [row]), TEAM, **options)
