"""A person's label has the last word, and an earlier output is refreshed without losing what a person typed."""

import json
from pathlib import Path

import openpyxl
import pytest

from decision.datasets.rows import cell_text
from decision.support.errors import InputError
from tests.support.batches import batch, certify
from tests.support.scorers import KeywordScorer, use_scorer
from tests.support.tables import QUESTIONS, load_table, save, save_table

TEAM = {"team": QUESTIONS["team"]}
SHEET = [
    ["id", "text", "team"],
    ["agrees", "this is for sales", "Sales"],
    ["differs", "this is for sales", "billing"],
    ["unsure", "who can tell me", "billing"],
    ["unsure-differs", "who can tell me", "sales"],
    ["automated", "this is for sales", ""],
    ["review", "who can tell me", ""],
    ["typo", "this is for sales", "Biling"],
    ["fails", "this one will FAIL", "sales"],
]
SETTLED = {
    "agrees": ("true", "", "sales", "person"),
    "differs": ("false", "conflict", "billing", "person"),
    "unsure": ("false", "labelled", "billing", "person"),
    "unsure-differs": ("false", "conflict", "sales", "person"),
    "automated": ("true", "", "sales", "model"),
    "review": ("false", "uncertain", "", ""),
    "typo": ("false", "bad_label", "", ""),
    "fails": ("", "", "sales", "person"),
}
TABLES = ["csv", "tsv", "xlsx", "parquet", "json"]


class Contrary(KeywordScorer):
    """Another model, which reads "sales" as twice "technical"."""

    def _score(self, text, questions):
        return super()._score(text.replace("sales", "technical technical"), questions)


@pytest.fixture(autouse=True)
def _one_question(_folder):
    save("q.json", json.dumps(TEAM))


def settled(path, parts=("automate", "reason", "final", "source"), stem="team"):
    return {row["id"]: tuple(cell_text(row[f"{stem}_{part}"]) for part in parts) for row in load_table(path)}


def typed(path, **cells_by_id):
    """A person's edits, saved under the name edited.csv."""
    rows = [row | cells_by_id.get(row["id"], {}) for row in load_table(path)]
    return save_table("edited.csv", [list(rows[0]), *(list(row.values()) for row in rows)])


@pytest.mark.parametrize("out", TABLES)
def test_a_label_is_final_and_is_never_automated_against(out, caplog):
    summary = batch(save_table("in.csv", SHEET), f"out.{out}", automate=True)
    assert settled(f"out.{out}") == SETTLED
    assert [cell_text(row["team"]) for row in load_table(f"out.{out}")] == [row[2] for row in SHEET[1:]]
    assert (summary.labelled, summary.conflicts, summary.confident_conflicts, summary.bad_labels) == (5, 2, 1, 1)
    assert (summary.failed, summary.automated) == (1, 2)
    assert "in.csv:8: label 'Biling' is not an option of 'team'. Did you mean 'billing'?" in caplog.text


def test_jsonl_says_the_same():
    batch(save_table("in.csv", SHEET), "out.jsonl", automate=True)
    for line in load_table("out.jsonl"):
        answer = line.get("answers", {}).get("team", {})
        found = answer.get("automate"), answer.get("reason"), line["final"].get("team"), line["source"].get("team")
        assert tuple(map(cell_text, found)) == SETTLED[line["id"]]


def test_the_command_reports_the_conflicts(cli, monkeypatch):
    certify(use_scorer(monkeypatch, KeywordScorer()))
    flags = "--questions", "q.json", "--calibration", "c.json", "--max-error", 0.05
    result = cli("batch", save_table("in.csv", SHEET[:-1]), "--out", "out.csv", *flags, "--json")
    assert (result.exit_code, json.loads(result.stdout)["conflicts"]) == (0, 2)
    said = " ".join(result.stderr.split())
    assert "For a person: 1 uncertain, 1 bad_label." in said
    assert "4 have a person's label, which is final. The model conflicts with 2, of which it was sure of 1." in said


def test_without_labels_or_an_error_level_there_are_no_finals():
    batch(save_table("in.csv", SHEET), "labels.csv")
    batch(save_table("bare.csv", [row[:2] for row in SHEET]), "level.csv", automate=True)
    assert not any("team_final" in load_table(name)[0] for name in ("labels.csv", "level.csv"))


@pytest.mark.parametrize(
    "row",
    [
        {"text": "for sales", "labels": {"team": "billing", "other": "x"}},
        {"state": "for sales", "questions": TEAM, "labels": {"team": "billing"}},
        {"state": "for sales", "questions": QUESTIONS, "gold": json.dumps({"team": "billing", "refund": "perhaps"})},
        {"state": "for sales", "questions": {"team": {**TEAM["team"], "gold": "billing"}}},
        {"text": "for sales", "team": ["billing"]},
        {"text": "for sales", "team_final": "billing", "team_source": "person"},
    ],
)
def test_every_shape_of_label_counts(row):
    summary = batch(save("in.jsonl", [row]), "out.jsonl", automate=True)
    (line,) = load_table("out.jsonl")
    assert (line["answers"]["team"]["automate"], line["final"]["team"], summary.conflicts) == (False, "billing", 1)


def test_a_nested_label_counts():
    save("in.jsonl", [{"text": "for sales", "review": {"team": "billing"}}])
    assert batch("in.jsonl", "out.csv", automate=True, data={"labels": {"team": "review.team"}}).conflicts == 1


def test_a_label_that_the_row_says_is_a_models_is_not_a_persons():
    rows = [
        ["text", "team_final", "team_source"],
        *[["this is for sales", "billing", by] for by in ("model", "person")],
    ]
    summary = batch(save_table("in.csv", rows), "out.csv", automate=True, data={"labels": {"team": "team_final"}})
    assert (summary.labelled, summary.automated) == (1, 1)


def test_scores_and_nouls_are_written_as_answers_are():
    save("q.json", json.dumps(QUESTIONS))
    batch(
        save_table("in.csv", [["id", "text", "urgency", "refund"], ["a", "0 yes", "2", "FALSE"]]),
        "o.csv",
        automate=True,
    )
    assert settled("o.csv", stem="urgency")["a"] == ("false", "conflict", "today", "person")
    assert settled("o.csv", stem="refund")["a"] == ("false", "conflict", "no", "person")


def test_levels_that_may_count_from_one_are_not_guessed_at(caplog):
    save("q.json", json.dumps({"stars": {"type": "score", "criteria": ["awful", "poor", "fair", "good", "great"]}}))
    save_table(
        "in.csv", [["id", "text", "stars"], *[[each, "4 4 it is", each] for each in ("1", "2", "3", "4", "fair")]]
    )
    assert batch("in.csv", "out.csv", automate=True).bad_labels == 4
    assert [final for (final,) in settled("out.csv", ["final"], "stars").values()] == ["", "", "", "", "fair"]
    assert "ambiguous" in caplog.text
    batch("in.csv", "out.csv", automate=True, data={"first_level": 1})
    assert settled("out.csv", ["final"], "stars")["1"] == ("awful",)


@pytest.mark.parametrize(
    ("first", "out"), [*zip(TABLES, TABLES, strict=True), ("jsonl", "jsonl"), ("jsonl", "csv"), ("csv", "parquet")]
)
def test_a_refreshed_output_equals_a_fresh_one(first, out):
    batch(save_table("in.csv", SHEET), f"first.{first}", automate=True)
    batch(f"first.{first}", f"again.{out}", scorer := Contrary(), automate=True)
    batch("in.csv", f"fresh.{out}", Contrary(), automate=True)
    again, fresh = load_table(f"again.{out}"), load_table(f"fresh.{out}")
    for row in (*again, *fresh):  # An error names its own file, and a format has its own blank.
        row.update(decision_error=None, error=None, row={k: v or "" for k, v in row.get("row", {}).items()})
    assert [[(k, v or "") for k, v in row.items()] for row in again] == [
        [(k, v or "") for k, v in row.items()] for row in fresh
    ]
    assert {request.state for request in scorer.seen} == {row[1] for row in SHEET[1:]}


def test_our_columns_are_neither_state_nor_labels():
    save("q.json", json.dumps({**TEAM, "team_reason": {"type": "choice", "criteria": ["uncertain", "other"]}}))
    save_table("in.csv", [["word"], ["sales"], ["FAIL"], ["hello"]])
    batch("in.csv", "out.csv", automate=True)
    assert batch("out.csv", "again.csv", scorer := KeywordScorer(), automate=True).labelled == 0
    assert [request.state for request in scorer.seen] == ["sales", "FAIL", "hello"]
    assert batch("out.csv", "named.csv", automate=True, data={"labels": {"team": "team_answer"}}).labelled == 0
    with pytest.raises(InputError, match="'team_answer' holds earlier answers"):
        batch("out.csv", "state.csv", data={"state_columns": ("team_answer",)})


@pytest.mark.parametrize("scorer", [KeywordScorer, Contrary])
@pytest.mark.parametrize("middle", ["csv", "xlsx", "jsonl"])
def test_a_typed_final_is_the_persons_from_then_on(scorer, middle):
    batch(save_table("in.csv", SHEET), "out.csv", automate=True)
    finals = {"review": "Technical", "automated": "billing", "typo": "none of these"}
    edited = typed("out.csv", **{key: {"team_final": text} for key, text in finals.items()})
    batch(edited, f"second.{middle}", scorer(), automate=True)
    batch(f"second.{middle}", "third.csv", scorer(), automate=True)
    found = settled("third.csv")
    assert [found[key] for key in finals] == [
        ("false", "conflict", "technical", "person"),
        ("false", "conflict", "billing", "person"),
        ("false", "bad_label", "none of these", "person"),
    ]
    assert list(load_table("third.csv")[0]) == list(load_table("out.csv")[0])


def test_without_an_error_level_no_old_automation_is_left_standing():
    batch(save_table("in.csv", SHEET), "out.csv", automate=True)
    batch(typed("out.csv", review={"team_final": "sales"}), "again.csv", Contrary())
    found = settled("again.csv")
    assert (found["automated"], found["review"]) == (("", "", "", ""), ("", "", "sales", "person"))


@pytest.mark.parametrize("out", ["csv", "xlsx", "parquet", "jsonl"])
def test_whatever_else_was_typed_in_our_columns_is_kept(out, caplog):
    batch(save_table("in.csv", [*SHEET, ["vetoed", "this is for sales", ""]]), "out.csv", automate=True)
    edits = {
        "automated": {"team_answer": "billing"},
        "review": {"team_reason": "ask Ana", "decision_error": "see mail"},
        "differs": {"team_final": "technical"},
        "fails": {"team_answer": "sales"},
        "vetoed": {"team_automate": "FALSE"},
    }
    assert batch(typed("out.csv", **edits), f"second.{out}", automate=True).kept == 6
    assert "edited.csv:3: 'technical' in 'team_final' has moved to 'decision_kept'" in caplog.text
    assert batch(f"second.{out}", "third.csv", automate=True).kept == 0
    assert {row["id"]: row["decision_kept"] for row in load_table("third.csv") if row["decision_kept"]} == {
        "automated": "team_answer: billing",
        "review": "team_reason: ask Ana\ndecision_error: see mail",
        "differs": "team_final: technical",
        "fails": "team_answer: sales",
        "vetoed": "team_automate: false",
    }
    found = settled("third.csv")
    assert found["automated"] == found["vetoed"] == ("false", "edited", "", "")


def test_answers_that_another_model_changes_are_counted(caplog):
    batch(save_table("in.csv", SHEET), "out.csv")
    batch("out.csv", "again.csv", Contrary())
    assert "out.csv:2: the answer is no longer 'sales'" in caplog.text
    assert "(4 in all)" in caplog.text


def test_a_users_column_that_shares_a_name_is_left_alone():
    sheet = [[*row, "team_source" if row is SHEET[0] else "email"] for row in SHEET]
    batch(save_table("in.csv", sheet), "out.csv", automate=True)
    batch("out.csv", "again.csv", automate=True)
    for name in ("out.csv", "again.csv"):
        assert set(settled(name, ["source"]).values()) == {("email",)}
        assert settled(name, ["final", "source"], "decision_team") == {k: v[2:] for k, v in SETTLED.items()}
    assert Path("again.csv").read_text().splitlines()[0] == Path("out.csv").read_text().splitlines()[0]


def test_so_is_one_that_was_added_after_ours():
    batch(save_table("in.csv", SHEET), "out.csv")
    added = {row[0]: {"team_final": "Q3", "team_source": "email", "team_model": "T-1"} for row in SHEET}
    batch(typed("out.csv", **added), "again.csv", automate=True)
    assert set(settled("again.csv", ["final", "source", "model"]).values()) == {("Q3", "email", "T-1")}


def test_other_questions_answers_stay_and_may_be_the_state():
    batch(save_table("in.csv", SHEET[:3]), "out.csv")
    save("r.json", json.dumps({"refund": QUESTIONS["refund"]}))
    batch("out.csv", "both.csv", scorer := KeywordScorer(), "r.json", data={"state_columns": ("team_answer",)})
    assert [request.state for request in scorer.seen] == ["sales"]
    assert list(load_table("both.csv")[0])[-3:] == ["refund_probability", "refund_confidence", "decision_error"]
    assert settled("both.csv", ["answer", "probability"]) == settled("out.csv", ["answer", "probability"])


def test_a_workbook_that_gains_its_finals_later_is_refreshed_in_place():
    batch(save_table("in.xlsx", SHEET), "first.xlsx")
    batch("first.xlsx", "second.xlsx", automate=True)
    batch("second.xlsx", "third.xlsx", automate=True)
    assert settled("third.xlsx") == SETTLED
    assert openpyxl.load_workbook("third.xlsx").active.max_column == 11


def test_answers_without_their_rows_are_refused():
    batch(save("in.jsonl", [{"state": "for sales"}]), "out.jsonl")
    with pytest.raises(InputError, match="an answer without its row"):
        batch("out.jsonl", "again.jsonl")


@pytest.mark.parametrize(
    ("top", "data"),
    [("Отчёт\nНомер;text\n", {"header_row": 2}), ("", {"header_row": "none", "state_columns": ("2",)})],
    ids=["a title", "no header"],
)
@pytest.mark.parametrize("out", ["csv", "xlsx"])
def test_a_refresh_may_repeat_the_flags_that_the_first_input_needed(top, data, out):
    data = {**data, "encoding": "cp1251"}
    save("in.csv", f"{top}1;Это для sales\n2;Верните деньги billing\n".encode("cp1251"))
    batch("in.csv", f"first.{out}", data=data)
    batch(f"first.{out}", "second.json", data=data)
    assert [list(row.values())[:3] for row in load_table("second.json")] == [
        ["1", "Это для sales", "sales"],
        ["2", "Верните деньги billing", "billing"],
    ]


def test_truth_values_that_excel_saved_in_another_language_are_ours_or_the_persons():
    batch(save_table("in.csv", SHEET), "out.csv", automate=True)
    edits = {"agrees": "WAHR", "review": "FALSCH", "automated": "FALSCH"}
    batch(typed("out.csv", **{key: {"team_automate": word} for key, word in edits.items()}), "new.csv", automate=True)
    assert settled("new.csv") == SETTLED | {"automated": ("false", "edited", "", "")}
    assert [row["id"] for row in load_table("new.csv") if row["decision_kept"]] == ["automated"]


def test_a_row_that_lists_its_questions_by_name_keeps_its_label(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("q.json", json.dumps(TEAM))
    save("in.jsonl", [{"state": "this is for sales", "questions": ["team"], "labels": {"team": "billing"}}])
    summary = batch("in.jsonl", "out.jsonl", automate=True)
    assert (summary.rows, summary.failed, summary.conflicts) == (1, 0, 1)
