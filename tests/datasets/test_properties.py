"""Any table means the same in every format, and any damage to a file is an InputError that names it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decision.datasets.documents import read_questions
from decision.support.errors import InputError
from tests.support.data import ROOT
from tests.support.tables import QUESTIONS, csv_text, meaning, read_table, save, save_table

FORMATS = ["csv", "tsv", "xlsx", "parquet", "json", "jsonl"]
TEAMS = QUESTIONS["team"]["criteria"]
STATES = st.text("aż😀 ,;\t\n\"'\\{}[]#|<&", max_size=12).map("a{}z".format)
TABLES = st.lists(st.tuples(STATES, st.sampled_from([*TEAMS, ""])), min_size=1, max_size=5).map(
    lambda rows: [["id", "text", "team"], *([f"t{index}", *row] for index, row in enumerate(rows))]
)
# Where in the file, as a share; how many bytes go; and what takes their place.
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 7, 10**6]), st.binary(max_size=3)), min_size=1, max_size=3
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("readers")


def expected(table):
    return [(key, text, {"team": team} if team else {}) for key, text, team in table[1:]]


@pytest.fixture(scope="module")
def whole_tables(folder):
    return {kind: save_table(folder / f"t.{kind}").read_bytes() for kind in FORMATS}


def damage(path, content, edits):
    for share, gone, added in edits:
        at = int(share * len(content))
        content = content[:at] + added + content[at + gone :]
    return save(path, content)


@pytest.mark.parametrize("kind", FORMATS)
@settings(max_examples=40)
@given(table=TABLES)
def test_a_table_means_the_same_in_every_format(folder, kind, table):
    assert meaning(read_table(save_table(folder / f"t.{kind}", table))) == expected(table)


@given(
    table=TABLES,
    delimiter=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    trailing=st.integers(0, 2),
)
def test_a_csv_means_the_same_however_it_was_saved(folder, table, delimiter, ending, encoding, trailing):
    text = csv_text(table, delimiter=delimiter, lineterminator=ending).removesuffix(ending) + ending * trailing
    assert meaning(read_table(save(folder / "t.csv", text.encode(encoding)))) == expected(table)


@pytest.mark.parametrize("kind", FORMATS)
@given(edits=EDITS)
def test_a_damaged_table_is_read_or_refused_by_name(folder, whole_tables, kind, edits):
    try:
        outcome = bool(read_table(damage(folder / f"t.{kind}", whole_tables[kind], edits)).cases)
    except InputError as error:
        outcome = f"t.{kind}" in str(error)
    assert outcome


@pytest.mark.parametrize("kind", ["json", "yaml"])
@given(edits=EDITS)
def test_a_damaged_questions_file_is_read_or_refused_by_name(folder, kind, edits):
    whole = json.dumps(QUESTIONS).encode() if kind == "json" else (ROOT / "examples/questions.yaml").read_bytes()
    try:
        outcome = bool(read_questions(str(damage(folder / f"q.{kind}", whole, edits))))
    except InputError as error:
        outcome = f"q.{kind}" in str(error)
    assert outcome
