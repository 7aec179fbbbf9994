"""No row is lost, merged, doubled or invented, and every cell comes back."""

import csv
import datetime
import json
import os
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from decision.datasets.records import read_records
from decision.datasets.rows import cell_text
from decision.support.errors import InputError
from tests.support.batches import batch
from tests.support.scorers import KeywordScorer
from tests.support.tables import csv_text, load_table, save, save_table

FORMATS = ["csv", "tsv", "xlsx", "parquet", "json", "jsonl"]
# Far larger than the readers' buffers.
LONG = [
    ["id", "text"],
    *[[f"t{index:04}", f"ticket {index:04} is for sales" + " and so on" * 30] for index in range(600)],
]
PIECES = [
    '"',
    "'",
    ",",
    ";",
    "\t",
    "\n",
    "\r",
    "\r\n",
    " ",
    "\\",
    "=",
    "-",
    "@",
    "<",
    "&",
    "]]>",
    "\0",
    "\x1b",
    "\ufeff",
]
PIECES += [
    "_x0041_",
    "_x000D",
    "_x005F_",
    "x005F_",
    "_",
    "007",
    "1e5",
    "TRUE",
    "#N/A",
    "é",
    "表",
    "😀",
    "\u2028",
    "\uffff",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(st.characters(codec="utf-8"), max_size=3), max_size=5).map("".join)
WHOLES, REALS = st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False, allow_infinity=False)
TIMES = st.datetimes(datetime.datetime(1600, 1, 1), datetime.datetime(2200, 1, 1))
SEEDED = settings(max_examples=4, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def rows_of(path):
    """The output's cells as text, read without the product's code, and with each format's own escapes undone."""
    rows = [line["row"] for line in load_table(path)] if path.endswith("jsonl") else load_table(path)
    unescape = {"xlsx": lambda text: re.sub("_x([0-9A-Fa-f]{4})_", lambda found: chr(int(found[1], 16)), text)}
    undo = unescape.get(path.rpartition(".")[2], str)
    return [{column: undo(cell_text(cell)) for column, cell in row.items()} for row in rows]


@pytest.mark.parametrize("out", FORMATS)
@SEEDED
@given(rows=st.lists(st.tuples(TEXTS, TEXTS, st.booleans()), min_size=40, max_size=60))
def test_any_text_comes_back_cell_for_cell_also_in_a_failed_row(out, rows):
    table = [
        {"id": f"t{at}", "text": f"row {at} {text}{' FAIL' * fails}", "note": note}
        for at, (text, note, fails) in enumerate(rows)
    ]
    summary = batch(save("in.jsonl", table), f"out.{out}", overwrite=True)
    assert summary.failed == sum(fails for *_, fails in rows)
    found = [{column: row[column] for column in table[0]} for row in rows_of(f"out.{out}")]
    for row, given_row in zip(found, table, strict=True):
        if out in ("csv", "tsv") and re.match(r"[\t\r]|\s*[=+\-@]", given_row["note"]):
            row["note"] = row["note"].removeprefix("'")  # Which keeps a spreadsheet from running it.
    assert found == table
    if out in ("xlsx", "parquet", "json"):
        assert [record.fields["text"] for record in read_records(f"out.{out}")] == [row["text"] for row in table]


@pytest.mark.parametrize("out", FORMATS)
@SEEDED
@given(rows=st.lists(st.tuples(WHOLES, REALS, TIMES, st.booleans()), min_size=40, max_size=60))
def test_any_number_or_date_comes_back(out, rows):
    table = [{"text": "a b c", "n": whole, "x": real, "at": when, "b": flag} for whole, real, when, flag in rows]
    pq.write_table(pa.Table.from_pylist(table), "in.parquet")
    batch("in.parquet", f"out.{out}", overwrite=True)
    when = datetime.datetime.fromisoformat
    found = [(int(row["n"]), float(row["x"]), when(row["at"]), row["b"] == "true") for row in rows_of(f"out.{out}")]
    assert found == rows


@pytest.mark.parametrize("out", FORMATS)
def test_a_row_that_cannot_be_asked_keeps_its_id_and_cells(out):
    rows = [{"id": "a", "state": "sales", "n": "1"}, {"id": "b", "state": "x", "questions": "{oops", "n": "2"}]
    assert batch(save("in.jsonl", rows), f"out.{out}").failed == 1
    failed = load_table(f"out.{out}")[1]
    assert (failed["id"], {key: failed.get("row", failed)[key] for key in rows[1]}) == ("b", rows[1])


@pytest.mark.parametrize("out", ["csv", "xlsx"])
def test_a_repeated_column_name_comes_back_repeated(out):
    batch(save_table("in.csv", [["text", "tag", "tag"], ["for sales", "a", "b"]]), f"out.{out}")
    batch(f"out.{out}", "again.csv")
    header, row = csv.reader(Path("again.csv").read_text().splitlines())
    assert (header[:4], row[:4]) == (["text", "tag", "tag", "team_answer"], ["for sales", "a", "b", "sales"])


def rewritten(path):
    save(path, csv_text([LONG[0], *reversed(LONG[1:])]))


def rewritten_unseen(path):
    before = path.stat()
    rewritten(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replaced(path):
    rewritten(Path("new"))
    Path("new").replace(path)


def appended(path):
    with path.open("a") as file:
        file.write("t9999,one more for sales\n")


def truncated(path):
    os.truncate(path, path.stat().st_size // 2)


def at_row(row, change, path):
    """A progress report that makes the change once."""
    waiting = [path]
    return lambda done, total: change(waiting.pop()) if done >= row and waiting else None


@pytest.mark.parametrize(("row", "out"), [(0, "jsonl"), (20, "csv"), (600, "jsonl"), (600, "parquet")])
@pytest.mark.parametrize("change", [rewritten, rewritten_unseen, replaced, appended, truncated, Path.unlink])
def test_an_input_that_changes_stops_the_job_and_leaves_no_output(change, row, out):
    save("q.json", json.dumps({"urgent": {"type": "noul"}}))
    with pytest.raises(InputError, match=r"in\.csv was changed during the job"):
        batch(save_table("in.csv", LONG), f"out.{out}", report=at_row(row, change, Path("in.csv")))
    assert {path.name for path in Path().iterdir()} <= {"in.csv", "q.json", f"out.{out}.progress"}


@pytest.mark.parametrize("source", ["json", "xlsx", "parquet"])
def test_a_file_that_is_cut_short_meanwhile_is_not_called_damaged_and_the_scores_are_kept(source):
    path = save_table(f"in.{source}", LONG)
    with pytest.raises(InputError, match="was changed during the job"):
        batch(path, "out.xlsx", report=at_row(20, truncated, path))
    assert batch(save_table(path, LONG), "out.xlsx", KeywordScorer()).reused >= 20
    assert [row["id"] for row in load_table("out.xlsx")] == [row[0] for row in LONG[1:]]
