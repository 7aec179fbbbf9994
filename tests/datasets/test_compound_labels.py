"""Tags, candidates and outcomes, as files hold them."""

import csv
import json
from itertools import chain, combinations
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from decision import Multi
from decision.datasets.compound_labels import labels_of
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.support.errors import InputError

TAGS = {"tags": {"type": "multi", "instructions": "What is wrong?", "criteria": ["late", "broken", "billing"]}}
RANK = {"best": {"type": "rank", "instructions": "Does {candidate} help?", "candidates": "passages"}}
TEXTS = [f"This is message number {number}." for number in range(4)]
SETS = [{"late", "broken"}, {"billing"}, set(), None]


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(rows, questions=TAGS, name="in.csv", **options):
    Path("q.json").write_text(json.dumps(questions))
    if name.endswith(".csv"):
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    elif name.endswith(".jsonl"):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return read_dataset(name, DataOptions(questions="q.json", **options)).cases


def sets_of(cases):
    assert [case.request.state for case in cases] == TEXTS
    return [{name[5:] for name, gold in case.gold.items() if gold.option == 0} if case.gold else None for case in cases]


@pytest.mark.parametrize(
    "cells",
    [
        ["late; broken", "billing", "none", ""],
        ["broken,late", " Billing ", "-", " "],
        ["late|broken|", "billing;", "None", ""],
        ["late\nbroken", "billing, billing", "no tags", ""],
        ['["late", "broken"]', '["billing"]', "[]", ""],
        ["['late', 'broken']", "['billing']", "[]", ""],
        ["['late' 'broken']", "{billing}", "{}", ""],
        ['{late,"broken"}', '{"billing"}', "{}", ""],
        ["[1, 1, 0]", "0,0,1", "[0 0 0]", ""],
    ],
)
def test_a_cell_lists_its_tags_in_any_usual_way(cells):
    assert sets_of(read([("text", "tags"), *zip(TEXTS, cells, strict=True)])) == SETS


@pytest.mark.parametrize("key", ["tags", "label", "labels"])
def test_an_empty_list_is_no_tags_and_null_is_no_label(key):
    labels = [["late", "broken"], ["billing"], [], None]
    rows = [{"id": at, "text": TEXTS[at], key: labels[at], "Comments": []} for at in range(4)]
    assert sets_of(read(rows, name="in.jsonl")) == SETS


def test_a_request_has_its_tags_under_labels():
    labels = [["late", "broken"], "billing", [], None]
    rows = [{"state": TEXTS[at], "questions": TAGS, "labels": {"tags": labels[at]}} for at in range(4)]
    assert sets_of(read(rows, name="in.jsonl")) == SETS


def test_a_hub_data_set_numbers_its_tags():
    classes = {"feature": {"names": ["billing", "broken", "late"], "_type": "ClassLabel"}, "_type": "List"}
    table = pa.table({"text": TEXTS, "labels": [[1, 2], [0], [], None]})
    described = {"huggingface": json.dumps({"info": {"features": {"labels": classes}}})}
    pq.write_table(table.replace_schema_metadata(described), "in.parquet")
    assert sets_of(read(None, name="in.parquet")) == SETS


@pytest.mark.parametrize("text", ["text", "What they wrote"])
@pytest.mark.parametrize("prefix", ["", "tags.", "Tags_"])
@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("TRUE", "FALSE"), ("x", "no")])
def test_each_tag_may_have_a_column(text, prefix, yes, no):
    cells = [(yes, yes, no), (no, no, yes), (no, no, no), ("", "", "")]
    header = [text, *(prefix + tag for tag in ("late", "broken", "billing"))]
    cases = read([header, *((text, *row) for text, row in zip(TEXTS, cells, strict=True))])
    assert sets_of(cases) == SETS
    assert not cases[0].slices


def test_a_table_of_tags_needs_no_header():
    assert sets_of(read(list(zip(TEXTS, ["late,broken", "billing", "[]", ""], strict=True)), header_row="none")) == SETS


def test_a_row_without_a_tick_is_not_labelled_and_a_warning_says_so(caplog):
    cells = [("x", "x", ""), ("", "", "billing"), ("", "", ""), ("", "", "")]
    rows = [("text", "Delay", "broken", "billing"), *((text, *row) for text, row in zip(TEXTS, cells, strict=True))]
    assert sets_of(read(rows, labels={"tags.late": "Delay"})) == [*SETS[:2], None, None]
    assert "'tags' is blank in 2 of 4 rows, which count as not labelled" in caplog.text


@pytest.mark.parametrize(
    ("rows", "options", "fault"),
    [
        ([("text", "tags"), (TEXTS[0], "late; borken")], {}, "in.csv:2: label 'borken' .* Did you mean 'broken'"),
        ([("text", "tags"), (TEXTS[0], "late; none")], {}, "label 'none' is not an option"),
        ([("text", "late", "broken"), (TEXTS[0], 1, 0)], {}, "'billing' has none that says yes or no"),
        ([("text", "late", "broken", "billing"), (TEXTS[0], 1, 0, "")], {}, "'billing' of 'tags' is blank"),
        ([("text", "tags.late", "broken", "billing"), (TEXTS[0], "maybe", 0, 0)], {}, "is 'maybe'. Write yes or no"),
        ([("text", "late", "broken", "billing"), (TEXTS[0], 1, 0, 0)], {"state_columns": ("late",)}, "holds labels"),
    ],
)
def test_a_doubtful_label_is_refused(rows, options, fault):
    with pytest.raises(InputError, match=fault):
        read(rows, **options)


@pytest.mark.parametrize("tags", [["a", "b", "a,b"], ["x; y", "x", "y"], ["none", "-", "0"], ["a|b", "c, d", "[e]"]])
def test_every_set_reads_back_from_its_text(tags):
    labels = labels_of("tags", Multi(criteria=tags))
    for chosen in chain.from_iterable(combinations(range(3), size) for size in range(4)):
        gold = labels.gold(labels.text(option := sum(1 << at for at in chosen)))
        assert gold.option == option
        assert labels.of_parts(labels.by_part(gold)) == gold


def test_tags_that_a_model_gave_are_marked():
    rows = [("text", "tags_final", "tags_source"), (TEXTS[0], "late", "model"), (TEXTS[1], "late", "person")]
    first, second = read(rows, labels={"tags": "tags_final"})
    assert {"tags", "tags.late", "tags.billing"} <= set(first.model_labelled)
    assert not second.model_labelled


@pytest.mark.parametrize(
    "cell",
    [
        '["Log in.", "Pay it.", "It\'s late."]',
        str(["Log in.", "Pay it.", "It's late."]),
        "Log in.\nPay it.\nIt's late.",
    ],
)
@pytest.mark.parametrize(
    ("label", "gains"),
    [
        ("1", (0, 1, 0)),
        ("Pay it.", (0, 1, 0)),
        ("0; 2", (0.5, 0, 0.5)),
        ("0,1,0", (0, 1, 0)),
        ("[3, 0, 1]", (0.75, 0, 0.25)),
    ],
)
def test_a_row_has_its_own_candidates(cell, label, gains):
    rows = [("query", "passages", "best"), ("How do I pay?", cell, label), ("Who am I?", "[1] You.\nMe.", "")]
    first, second = read(rows, RANK)
    assert first.request.state == "How do I pay?"
    assert [*first.request.questions["best"].criteria.values()] == ["Log in.", "Pay it.", "It's late."]
    assert first.gold["best"].distribution == gains
    assert (second.request.questions["best"].option_ids, second.gold) == (("0", "1"), {})


@pytest.mark.parametrize(
    ("header", "row", "fault"),
    [
        ("passages", ("", "0"), "in.csv:2: the row has no candidates in 'passages'"),
        ("passages", ("a\nb\nc", "3"), "label '3' is not an option"),
        ("passages", ("a\nb\nc\nd", "0,1,0"), "repeats a candidate"),
        ("documents", ("a\nb", "0"), "no column 'passages' with the candidates of 'best'"),
    ],
)
def test_bad_candidates_are_refused(header, row, fault):
    with pytest.raises(InputError, match=fault):
        read([("query", header, "best"), ("How do I pay?", *row)], RANK)
