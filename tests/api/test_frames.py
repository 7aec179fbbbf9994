"""Rows in memory are read as the file that holds the same is, or are refused."""

import csv
import datetime
import enum
import io
import json
from decimal import Decimal
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from decision import Choice, InputError, ModelError, Noul, Score, api
from decision.datasets.dataset import read_dataset
from decision.datasets.in_memory import data_source
from decision.datasets.options import DataOptions
from tests.support.data import EXAMPLES
from tests.support.monitoring import calibration_for

QUESTIONS = {
    "team": Choice(instructions="Which team?", criteria=["billing", "sales"]),
    "late": Noul(instructions="Late?"),
    "stars": Score(instructions="How good?", criteria=["1", "2", "3"]),
}
CLEAN = """\
id,text,day,price,team,late,stars
7,billing billing yes,2026-01-31,0.1,billing,1,3
8,sales sales no,,2,,0,
9,,2026-02-01 09:30:00,,sales,,1
10,sales or billing,2026-03-01,4.5,sales,1,2
"""
STATE = {"state_column": ["text", "day", "price"]}
CERTIFIED = {"questions": "q.json", "calibration": "c.json", "max_error": 0.05}


def plain():
    return pd.read_csv(io.StringIO(CLEAN), parse_dates=["day"], date_format="mixed")


def as_dataset():
    """With classes as numbers, and rows that a selection has left out and reordered."""
    table = pa.Table.from_pandas(plain().iloc[[3, 0, 0, 2, 1]], preserve_index=False)
    labels = datasets.ClassLabel(names=["sales", "billing"])
    rows = datasets.Dataset(table.set_column(4, "team", pa.array([0, 1, 1, 0, None])), fingerprint="a")
    return rows.cast_column("team", labels).select([1, 4, 3, 0]).with_format("numpy")


KINDS = {
    "pandas": plain,
    "nullable": lambda: plain().convert_dtypes(),
    "arrow-backed": lambda: plain().convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda: plain().astype(object),
    "categories": lambda: plain().astype("category"),
    "float32": lambda: plain().astype({"price": "float32", "late": "float32"}),
    "nullable float32": lambda: plain().astype({"price": "Float32"}),
    "booleans": lambda: plain().astype({"late": "boolean"}),
    "repeated index": lambda: plain().set_axis([1, 1, 0, 0]),
    "ids in the index": lambda: plain().set_index("id"),
    "index beside its column": lambda: plain().set_index("id", drop=False),
    "index of levels": lambda: plain().set_index(["id", pd.Index(list("aabb")), "text"]),
    "names of levels": lambda: plain().set_axis(pd.MultiIndex.from_product([plain().columns, [""]]), axis="columns"),
    "polars": lambda: pl.from_pandas(plain()),
    "polars with NaN": lambda: pl.from_pandas(plain(), nan_to_null=False).cast(
        {"team": pl.Categorical, "price": pl.Float32}
    ),
    "arrow": lambda: pa.Table.from_pandas(plain()),
    "dataset": as_dataset,
}


def cases(data, questions=QUESTIONS, **keywords):
    dataset = read_dataset(data_source(data), DataOptions.take({"questions": questions, **keywords}))
    return [(case.id, case.request.state, case.gold) for case in dataset.cases], dataset.content_hash


def states(cells):
    return [
        state for _, state, _ in cases(pd.DataFrame({"text": pd.Series(cells, dtype=object)}), state_column="text")[0]
    ]


def cells_of(table, column):
    return [record.fields[column] for record in data_source(table).rows().records]


@pytest.fixture
def clean(scorer):
    Path("clean.csv").write_text(CLEAN)
    return "clean.csv"


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_gives_the_cases_of_the_clean_file(clean, kind):
    assert cases(KINDS[kind](), **STATE) == cases(clean, **STATE)


@pytest.mark.parametrize("kind", KINDS)
def test_batch_gives_the_same_kind_with_the_files_answers(clean, kind):
    given = KINDS[kind]()
    answered = api.batch(given, questions=QUESTIONS, **STATE)
    api.batch(clean, questions=QUESTIONS, out="out.json", **STATE)
    expected = json.loads(Path("out.json").read_text())
    assert type(answered) is type(given)
    added = list(expected[0])[7:]
    assert data_source(answered).rows().columns == (*data_source(given).rows().columns, *added)
    for column in added:
        assert cells_of(answered, column) == [row[column] for row in expected]
    assert cases(answered, **STATE) == cases(clean, **STATE)
    if isinstance(given, pd.DataFrame):
        pd.testing.assert_frame_equal(given, KINDS[kind]())
        pd.testing.assert_frame_equal(answered.iloc[:, : given.shape[1]], given)


def test_rows_give_the_cases_of_their_jsonl_file(scorer):
    lines = [json.loads(line) for line in (EXAMPLES / "tickets.jsonl").read_text(encoding="utf-8").splitlines()]
    expected = cases(EXAMPLES / "tickets.jsonl", None)
    assert cases(iter(lines), None) == cases(pd.DataFrame(lines), None) == expected
    asked = {"state": "sales", "questions": QUESTIONS}
    assert api.batch([asked])[0].items() >= {**asked, "team_answer": "sales"}.items()


def test_records_and_bare_texts(clean):
    assert [gold for *_, gold in cases(plain().to_dict("records"), **STATE)[0]] == [
        gold for *_, gold in cases(clean, **STATE)[0]
    ]
    texts = ["about sales", "about billing"]
    assert [row["team_answer"] for row in api.batch(texts, questions=QUESTIONS)] == ["sales", "billing"]
    answered = api.batch(pd.Series(texts, index=[5, 3]), questions=QUESTIONS)
    assert answered["team_answer"].to_dict() == {5: "sales", 3: "billing"}


def test_a_position_that_pandas_made_a_float_is_still_a_position():
    rows = [{"state": "a", "question": "Which?", "options": ["1", "0"], "gold": gold} for gold in (1, None)]
    frame = pd.DataFrame(rows)
    assert frame["gold"].dtype == float
    assert cases(frame, None) == cases(frame.to_dict("records"), None) == cases(rows, None)
    assert [each.option for each in cases(frame, None)[0][0][2].values()] == [1]


def test_columns_that_are_numbers_can_be_named_by_them(clean):
    numbered = plain()[["text", "id", "team"]].set_axis([0, 1, 2], axis="columns")
    team = {"team": QUESTIONS["team"]}
    assert cases(numbered, team, state_column=0, id_column=1, label={"team": 2}) == cases(
        clean, team, state_column="text"
    )
    assert list(api.batch(numbered, questions=team, state_column=0).columns[:4]) == [0, 1, 2, "team_answer"]


def test_nested_and_unusual_cells():
    day, colour = np.datetime64("2026-01-31T00:00:00.000000000"), enum.Enum("Colour", {"RED": "red"})
    expected = [
        (np.array([[1, 2]]), [[1, 2]]),
        (np.array([day, "NaT"], dtype=day.dtype), ["2026-01-31", None]),
        ({"a": (pd.NA, pd.NaT, np.nan), 1: np.float32(0.1)}, {"a": [None] * 3, "1": 0.1}),
        ({"c", "a", "b"}, ["a", "b", "c"]),
        (np.timedelta64(90, "s"), "0:01:30"),
        (datetime.date(2026, 1, 31), "2026-01-31"),
        (pd.Period("2026-01"), "2026-01"),
        (Decimal("1.50"), "1.50"),
        (np.str_("a"), "a"),
        (np.True_, "true"),
        (colour.RED, "red"),
        (Path("a"), "a"),
    ]
    assert states([cell for cell, _ in expected]) == [state for _, state in expected]


def test_tags_in_arrays_and_fields_in_structs():
    questions = {"tags": {"type": "multi", "criteria": ["a", "b"]}}
    rows = [{"body": {"text": "one"}, "tags": ["b"]}, {"body": {"text": "two"}, "tags": []}]
    expected = cases(rows, questions, state_column="body.text")
    for frame in (pa.Table.from_pylist(rows).to_pandas(), pl.DataFrame(rows)):
        assert cases(frame, questions, state_column="body.text") == expected


def looped():
    rows = [{"text": []}]
    rows[0]["text"].append(rows)
    return rows


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        (lambda: plain().set_axis([1, "1", *"abcde"], axis="columns"), {}, "frame: two columns are called '1'"),
        (lambda: plain().rename(columns={"day": "text"}), {}, "two columns are called 'text'"),
        (lambda: plain().assign(shape=[1, object(), 3, 4]), {}, "frame:2: shape: .* cannot be read"),
        (lambda: plain().assign(stars=[1.5, 2, 3, 1]), {}, "frame:1: label '1.5' is not a level"),
        (lambda: plain().assign(id=1).set_index("id"), {}, "the id '1' is also at frame:1"),
        (lambda: plain().iloc[:0], {}, "no rows"),
        (plain, {"header_row": 2}, "Leave out --header-row"),
        (lambda: pl.LazyFrame({"text": ["a"]}), {}, "Collect it"),
        (lambda: datasets.DatasetDict(), {}, "Pass one"),
        (lambda: as_dataset().to_iterable_dataset(), {}, "without streaming"),
        (lambda: as_dataset().with_transform(dict), {}, "transform"),
        (lambda: {"text": ["a"]}, {}, "not a dict"),
        (lambda: [("a", "billing")], {}, "rows:1: a row is a dict or a text"),
        (looped, {}, "nested more than"),
    ],
    ids=range(14),
)
def test_what_cannot_be_read_is_refused(data, keywords, message):
    with pytest.raises(InputError, match=message):
        cases(data(), **keywords)


@pytest.mark.parametrize("is_kept", [False, True])
def test_an_option_that_pandas_read_as_a_gap_is_pointed_out(caplog, is_kept):
    frame = pd.read_csv(io.StringIO("text,pain\nfine,None\nouch,Mild\nhm,\n"), keep_default_na=not is_kept)
    cases(frame, {"pain": Score(criteria=["None", "Mild"])}, state_column="text")
    assert ("keep_default_na" in caplog.text) is not is_kept


def test_a_failed_row_keeps_its_place_and_is_not_automated(scorer, caplog):
    calibration_for(scorer)
    frame = pd.DataFrame({"text": ["sales sales sales", "FAIL", None, "sales or billing"]}, index=list("dcba"))
    answered = api.batch(frame, **CERTIFIED)
    assert list(answered.index[~answered["team_automate"]]) == list("cba")
    assert list(answered["decision_error"].dropna().items()) == [("c", "frame:2: the state asked for a failure.")]
    assert "1 of 4 rows failed" in caplog.text
    with pytest.raises(ModelError, match="every row failed"):
        api.batch(frame.iloc[1:2], **CERTIFIED)


def test_its_own_output_is_answered_again_and_a_persons_word_stays(scorer):
    calibration_for(scorer)
    frame = pd.DataFrame({"text": ["sales sales sales", "billing or sales", "b"], "team": [None, None, "billing"]})
    first = api.batch(frame, **CERTIFIED)
    pd.testing.assert_frame_equal(api.batch(first, **CERTIFIED), first)
    first.loc[1, "team_final"], first.loc[0, "team_reason"] = "sales", "Ask Kim."
    second = api.batch(first, **CERTIFIED)
    assert list(second["team_source"]) == ["model", "person", "person"]
    assert list(second["team_final"]) == ["sales", "sales", "billing"]
    assert "Ask Kim." in second["decision_kept"][0]


def test_a_frames_answers_may_go_to_a_file_and_then_resume(scorer):
    for reused in (0, 4):
        result = api.batch(plain(), questions=QUESTIONS, out="out.csv", **STATE)
        assert (result.json["reused"], result.written) == (reused, (Path("out.csv"),))
    with Path("out.csv").open() as file:
        assert [row["id"] for row in csv.DictReader(file)] == ["7", "8", "9", "10"]
    with pytest.raises(InputError, match="Pass out="):
        api.batch("out.csv", questions=QUESTIONS)
