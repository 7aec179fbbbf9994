import json
import re

import pytest

from decision.datasets.records import read_records
from decision.datasets.text import Text
from decision.support.errors import InputError
from tests.support.tables import QUESTIONS, meaning, read_table, save

TEAM = {"team": QUESTIONS["team"]}
ROWS = [{"id": "t1", "text": "I was charged twice", "team": "billing"}, {"id": "t2", "text": "Hi", "team": "sales"}]
CLEAN = [(row["id"], row["text"], {"team": row["team"]}) for row in ROWS]
WRAPPED = {
    "a key": {"tickets": ROWS, "count": 2},
    "two keys": {"message": "ok", "data": {"items": ROWS, "next": None}},
    "beside another list": {"title": "March", "users": [{"id": 1, "name": "Ann"}], "tickets": ROWS},
    "columns": {key: {str(at): row[key] for at, row in enumerate(ROWS)} for key in ROWS[0]},
    "lists": {key: [row[key] for row in ROWS] for key in ROWS[0]},
    "split": {"columns": list(ROWS[0]), "index": [0, 1], "data": [list(row.values()) for row in ROWS]},
    "by id": {row["id"]: {"text": row["text"], "team": row["team"]} for row in ROWS},
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("form", WRAPPED)
def test_an_object_that_wraps_a_table_gives_its_rows(tmp_path, form, indent):
    assert meaning(read_table(save(tmp_path / "t.json", json.dumps(WRAPPED[form], indent=indent)), TEAM)) == CLEAN


def test_a_wrapper_may_open_on_its_first_line(tmp_path):
    text = '{"tickets": [\n' + ",\n".join(map(json.dumps, ROWS)) + "\n]}"
    assert meaning(read_table(save(tmp_path / "t.json", text), TEAM)) == CLEAN


def test_two_lists_that_could_be_the_rows_need_a_choice(tmp_path):
    path = save(tmp_path / "t.json", json.dumps({"train": ROWS[:1], "test": ROWS[1:]}))
    with pytest.raises(InputError, match=r"under 'train' or 'test'. Choose with --sheet"):
        read_table(path, TEAM)
    assert meaning(read_table(path, TEAM, sheet="test")) == CLEAN[1:]
    with pytest.raises(InputError, match="Did you mean 'test'"):
        read_table(path, TEAM, sheet="tset")


@pytest.mark.parametrize(
    "row",
    [
        {"text": "Hi", "comments": [{"id": 1, "body": "Thanks", "title": "Re"}]},
        {"subject": "Hi", "description": "It broke", "attachments": [{"id": 1}]},
        {"messages": [{"role": "user", "content": "It broke"}, {"role": "agent", "content": "Sorry"}]},
    ],
)
def test_a_single_row_with_a_list_in_it_stays_one_row(tmp_path, row):
    assert len(read_table(save(tmp_path / "t.json", json.dumps(row)), TEAM).cases) == 1


def test_pages_of_wrapped_rows_are_not_taken_for_states(tmp_path):
    with pytest.raises(InputError, match=r"'tickets\.team' may hold labels"):
        read_table(save(tmp_path / "t.jsonl", [{"tickets": ROWS}] * 2), TEAM)


@pytest.mark.parametrize("as_array", [False, True])
def test_nan_is_a_gap(tmp_path, as_array):
    nan = float("nan")
    rows = [{"subject": nan, "body": "It broke", "team": nan, "amount": float("inf")}]
    dataset = read_table(save(tmp_path / "t.json", json.dumps(rows) if as_array else rows), TEAM)
    assert meaning(dataset) == [("row-1", {"subject": None, "body": "It broke"}, {})]


@pytest.mark.parametrize("rest", ['"a": 1, "a": 2}', '"a": tru}', '"a": "cut sho', '"a": "a\ttab"}', '"a": 1,}'])
def test_a_bad_row_keeps_its_id_and_what_came_before_the_fault(tmp_path, rest):
    bad, good = read_records(save(tmp_path / "t.jsonl", f'{{"id": "t1", "text": "Hi", {rest}\n{{"id": "t2"}}\n'))
    assert (bool(bad.error), bad.fields["id"], bad.fields["text"], good.fields) == (True, "t1", "Hi", {"id": "t2"})


@pytest.mark.parametrize("last", ['"k0": 1', '"k0" : "a:b"'])
def test_a_repeated_key_is_found_in_a_wide_object(tmp_path, last):
    keys = ", ".join(f'"k{at}": 0' for at in range(50))
    good, bad = read_records(save(tmp_path / "t.jsonl", f'{{"p": {{{keys}}}}}\n{{"p": {{{keys}, {last}}}}}\n'))
    assert (len(good.fields["p"]), good.error) == (50, None)
    assert "the key 'k0' appears twice" in str(bad.error)


@pytest.mark.parametrize(("name", "title"), [("t.json", "a.png"), ("t.jsonl", "A photo of the box")])
def test_a_single_rows_attachments_are_not_its_rows(tmp_path, name, title):
    row = {"message": "I was charged twice", "attachments": [{"id": 1, "title": title}]}
    assert meaning(read_table(save(tmp_path / name, json.dumps(row)), TEAM)) == [("row-1", row["message"], {})]


def test_a_path_through_several_lists_gives_the_label_on_which_all_agree(tmp_path):
    def task(*teams):
        return {"text": "Hi", "annotations": [{"result": [{"choices": [team]}]} for team in teams]}

    labels = {"team": "annotations.result.choices"}
    path = save(tmp_path / "t.jsonl", [task("sales", "sales"), task()])
    assert [gold for *_, gold in meaning(read_table(path, TEAM, labels=labels))] == [{"team": "sales"}, {}]
    with pytest.raises(InputError, match="is a list of several"):
        read_table(save(path, [task("sales", "billing"), task()]), TEAM, labels=labels)


def test_a_malformed_element_of_an_array_fails_alone(tmp_path):
    bad, good = read_records(save(tmp_path / "t.json", '[{"id": "t1",}, {"id": "t2"}]'))
    assert (bool(bad.error), bad.fields, good.fields) == (True, {"id": "t1"}, {"id": "t2"})


@pytest.mark.parametrize("piece", range(1, 8))
def test_an_array_is_split_alike_wherever_a_long_line_is_cut(tmp_path, monkeypatch, piece):
    rows = [{"text": 'a\\", ]}\\', "more": [{"": "\\\\"}, '"']}, {"text": "[{"}]
    monkeypatch.setattr(Text, "pieces", lambda _: iter(re.findall(f".{{1,{piece}}}", json.dumps(rows))))
    assert [record.fields for record in read_records(save(tmp_path / "t.json", json.dumps(rows)))] == rows


def test_a_comment_above_an_array_is_named_and_makes_no_rows_of_its_brackets(tmp_path):
    with pytest.raises(InputError, match=r"t\.json: it starts with a comment"):
        list(read_records(save(tmp_path / "t.json", '// Tickets\n[\n{"text": "Late"}\n]\n')))
