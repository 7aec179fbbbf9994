import datetime
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from decision.batch.job import run_batch
from decision.core.answers import Notice
from decision.core.calibration import Calibration, Threshold, write_calibration
from decision.core.decider import Decider
from decision.core.wire_questions import parse_question
from decision.datasets.options import DataOptions
from decision.support.errors import InputError
from tests.support.batches import batch
from tests.support.data import ROOT
from tests.support.models import tiny_model
from tests.support.scorers import KeywordScorer, planned, use_scorer
from tests.support.tables import QUESTIONS, TABLE, csv_text, load_table, save, save_table

TEAMS = QUESTIONS["team"]["criteria"]
MANY = [["id", "text"], *[[f"t{index}", f"ticket {index} is for {TEAMS[index % 3]}"] for index in range(60)]]
FORMATS = ["csv", "tsv", "xlsx", "parquet", "json"]


@pytest.fixture
def keywords(monkeypatch):
    return use_scorer(monkeypatch, KeywordScorer())


def refused(source, out, message, questions="q.json", **keywords):
    """Checks that the job is refused before a model loads, and that no file is changed or left behind."""
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    with pytest.raises(InputError, match=message):
        run_batch(
            str(source), out, DataOptions(questions=questions), planned(lambda _: pytest.fail("loaded")), **keywords
        )
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


def interrupted(source, out):
    def stop(done, total):
        if done > 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        batch(source, out, report=stop)


@pytest.mark.parametrize("out", FORMATS)
@pytest.mark.parametrize("source", ["csv", "xlsx", "parquet", "jsonl"])
def test_the_table_comes_back_with_answer_columns(source, out):
    batch(save_table(f"in.{source}"), f"out.{out}")
    rows = load_table(f"out.{out}")
    added = [f"{name}_{part}" for name in QUESTIONS for part in ("answer", "probability", "confidence")]
    assert list(rows[0]) == [*TABLE[0], *added, "decision_error"]
    assert [[row[column] or "" for column in TABLE[0]] for row in rows] == TABLE[1:]
    assert [row["team_answer"] for row in rows] == TEAMS
    assert [row["urgency_answer"] for row in rows] == ["can wait", "can wait", "can wait"]
    assert float(rows[0]["team_probability"]) == pytest.approx(0.786986)
    assert not any(row["decision_error"] for row in rows)


def test_a_jsonl_line_is_the_wire_response_or_the_rows_error():
    own = {"spam": {"type": "noul"}}
    rows = [{"id": 7, "state": "sales"}, {"id": "b", "state": "no", "questions": own}, {"id": "c", "state": "FAIL"}]
    save("in.jsonl", "\n".join([*map(json.dumps, rows), "{oops", '{"id": "e", "state": "s", "questions": {}}']))
    summary = batch("in.jsonl", "out.jsonl")
    first, second, *failed = load_table("out.jsonl")
    assert first == {"id": 7, **Decider(KeywordScorer()).decide("sales", QUESTIONS).to_wire()}
    assert list(second["answers"]) == ["spam"]
    assert [(list(line), line["id"], line["error"][:14]) for line in failed] == [
        (["id", "error", "row"], "c", "in.jsonl:3: th"),
        (["id", "error"], "row-4", "in.jsonl:4: no"),
        (["id", "error", "row"], "e", "in.jsonl:5: qu"),
    ]
    assert (summary.rows, summary.failed) == (5, 3)


def test_a_bad_row_keeps_its_text_and_a_bad_label_is_no_fault():
    batch(save("in.csv", "team,text\nBiling,for sales\n,one, two\nsales,for billing\n"), "out.csv")
    rows = load_table("out.csv")
    assert [(row["text"], row["team_answer"]) for row in rows] == [
        ("for sales", "sales"),
        ("one |  two", ""),
        ("for billing", "billing"),
    ]
    assert rows[1]["decision_error"].startswith("in.csv:3: ")


def test_labels_never_reach_the_model():
    scorer = KeywordScorer()
    batch(save_table("in.csv"), "out.jsonl", scorer)
    assert [request.state for request in scorer.seen] == [row[1] for row in TABLE[1:]]
    assert load_table("out.jsonl")[0]["row"] == dict(zip(*TABLE[:2], strict=True))


def test_text_stays_text_in_a_spreadsheet():
    texts = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", "#N/A", "\x1b[31m<script>", "-5"]
    save_table("in.csv", [["text", "=note"], *[[text, ""] for text in texts]])
    batch("in.csv", "out.csv")
    assert [row["text"] for row in load_table("out.csv")] == [*(f"'{text}" for text in texts[:4]), *texts[4:]]
    assert "'=note" in load_table("out.csv")[0]
    batch("in.csv", "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert {cell.data_type for cell in (*sheet["A"], *sheet[1])} == {"s"}
    assert [cell.value for cell in sheet["A"][1:]] == [text.replace("\x1b", "_x001B_") for text in texts]


def test_text_too_long_for_a_workbook_is_not_cut_silently(caplog):
    batch(save_table("in.csv", [["text"], ["short"], ["x" * 40_000]]), "out.xlsx")
    assert "cut in 1 of the output's rows, first in row 3" in caplog.text


def test_a_csv_keeps_its_delimiter_and_byte_order_mark():
    batch(save("in.csv", csv_text(delimiter=";").encode("utf-8-sig")), "out.csv")
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbfid;text;plan;")


def test_typed_columns_survive():
    when = datetime.datetime(2024, 3, 1, 9, 30, tzinfo=datetime.UTC)
    original = pa.table({"text": ["hi"], "n": [2**60], "when": [when], "sum": [Decimal("1.50")], "tags": [["a"]]})
    pq.write_table(original, "in.parquet")
    for suffix in ("parquet", "xlsx", "jsonl"):
        batch("in.parquet", f"out.{suffix}")
    assert pq.read_table("out.parquet").select(original.column_names).equals(pq.read_table("in.parquet"))
    assert list(load_table("out.xlsx")[0].values())[:5] == ["hi", str(2**60), str(when), 1.5, '["a"]']
    assert list(load_table("out.jsonl")[0]["row"].values()) == ["hi", 2**60, str(when), "1.50", ["a"]]


def test_an_error_level_adds_its_columns_without_scoring_again():
    batch(save_table("in.csv", [["id", "text"], ["1", "for sales"], ["2", "unclear"], ["3", ""]]), "out.csv")
    scorer = KeywordScorer()
    certified = Threshold(
        max_error=0.05, questions=[parse_question(QUESTIONS["team"]).fingerprint], min_probability=0.7
    )
    calibration = Calibration(provenance=scorer.provenance, temperatures={}, thresholds=[certified])
    write_calibration(Path("c.json"), calibration)
    model = planned(scorer, calibration="c.json", max_error=0.05)
    summary = run_batch("in.csv", "out.csv", DataOptions(questions="q.json"), model)
    assert [(row["team_automate"], row["team_reason"]) for row in load_table("out.csv")] == [
        ("true", ""),
        ("false", "uncertain"),
        ("false", "blank"),
    ]
    assert (summary.automated, summary.answers, scorer.seen) == (1, 9, [])


def test_warnings_are_counted_by_code(caplog):
    class Wary(KeywordScorer):
        def score(self, requests):
            return [replace(each, warnings=(Notice("odd", "It is odd."),)) for each in super().score(requests)]

    assert batch(save_table("in.csv", MANY), "out.csv", Wary()).warnings == {"odd": 60}
    assert [r.message for r in caplog.records if r.levelname == "WARNING"] == ["in.csv:2: It is odd. (60 of 60 rows)"]


_DYING_JOB = """
import os, signal, sys
from decision.core.decider import Decider
from decision.datasets.options import DataOptions
from decision.batch.job import run_batch
from tests.support.scorers import KeywordScorer, planned

class Dying(KeywordScorer):
    def score(self, requests):
        if len(self.seen) >= 10:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().score(requests)

run_batch("in.csv", sys.argv[1], DataOptions(questions="q.json"), planned(Dying()))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("out", ["out.jsonl", "out.csv", "out.xlsx"])
def test_after_kill_9_and_a_re_sort_every_row_appears_once(out, tmp_path_factory):
    save_table("in.csv", MANY)
    paths = os.pathsep.join(map(str, (ROOT, ROOT / "src")))
    environment = {**os.environ, "PYTHONPATH": paths, "TMPDIR": str(tmp_path_factory.mktemp("scratch"))}
    assert subprocess.run([sys.executable, "-c", _DYING_JOB, out], env=environment).returncode == -signal.SIGKILL
    done = 10
    if out != "out.xlsx":
        assert (done := len(load_table(out))) >= 10
        save(out, Path(out).read_bytes()[:-9])  # As if it died in the middle of a line.

    table = [MANY[0], *reversed(MANY[2:]), ["t0", "now it is for sales"]]
    scorer = KeywordScorer()
    batch(save_table("in.csv", table), out, scorer)
    assert len(scorer.seen) <= 60 - done + 1
    assert {path.name for path in Path().iterdir()} == {"in.csv", "q.json", out, f"{out}.progress"}
    batch("in.csv", f"fresh-{out}")
    assert load_table(out) == load_table(f"fresh-{out}")
    assert [row["id"] for row in load_table(out)] == [row[0] for row in table[1:]]


def test_a_second_run_scores_only_failed_and_changed_rows_and_stores_no_text():
    rows = [["text"], ["secret words"], ["FAIL"], ["old"]]
    batch(save_table("in.csv", rows), "out.csv")
    scorer = KeywordScorer()
    assert batch(save_table("in.csv", [*rows[:3], ["new"]]), "out.csv", scorer).reused == 1
    assert [request.state for request in scorer.seen] == ["FAIL", "new"]
    assert b"secret" not in Path("out.csv.progress").read_bytes()


@pytest.mark.parametrize(("field", "value"), [("weights", "1" * 32), ("quantization", "int8"), ("rotations", 3)])
def test_another_models_progress_is_refused_by_field(field, value):
    interrupted(save_table("in.csv", MANY), "out.csv")
    before = Path("out.csv").read_bytes()
    with pytest.raises(InputError, match=f"{field} was .* and is now {value}"):
        batch("in.csv", "out.csv", KeywordScorer(**{field: value}))
    assert Path("out.csv").read_bytes() == before
    assert batch("in.csv", "out.csv", KeywordScorer(**{field: value}), overwrite=True).reused == 0


def test_a_change_of_precision_resumes_with_a_warning(caplog):
    interrupted(save_table("in.csv", MANY), "out.csv")
    assert batch("in.csv", "out.csv", KeywordScorer(precision="bf16")).reused > 0
    assert "precision was none and is now bf16" in caplog.text


def test_a_moved_output_keeps_its_scores_but_does_not_hold_up_another_model():
    batch(save_table("in.csv"), "out.csv")
    Path("out.csv").rename("kept.csv")
    assert batch("in.csv", "out.csv").reused == 3
    Path("out.csv").unlink()
    assert batch("in.csv", "out.csv", KeywordScorer(weights="1" * 32)).reused == 0


def test_the_input_is_never_overwritten():
    save_table("in.csv")
    os.link("in.csv", "alias.csv")
    for out in ("in.csv", "alias.csv", "q.json"):
        refused("in.csv", out, "is the input", overwrite=True)


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl", "out.xlsx"])
def test_an_output_that_holds_something_else_is_not_overwritten_unasked(out):
    save_table("in.csv")
    save(out, "my notes")
    refused("in.csv", out, "already exists")
    batch("in.csv", out, overwrite=True)
    refused(save_table("other.csv", MANY), out, "holds the answers for 'in.csv'")
    save(out, Path(out).read_bytes() + b"my notes")
    refused("in.csv", out, "was changed")


def test_an_unfinished_output_that_was_edited_is_not_overwritten():
    interrupted(save_table("in.csv", MANY), "out.csv")
    save("out.csv", Path("out.csv").read_bytes().replace(b"ticket 1 ", b"checked "))
    refused("in.csv", "out.csv", "was changed")


def test_a_file_saved_during_the_job_is_not_overwritten():
    with pytest.raises(InputError, match="changed during the job"):
        batch(save_table("in.csv"), "out.json", report=lambda done, total: save("out.json", "mine"))
    assert Path("out.json").read_text() == "mine"
    Path("out.json").unlink()
    assert batch("in.csv", "out.json").reused == 3


def test_two_jobs_cannot_share_an_output():
    def second_job(done, total):
        if done == total:
            with pytest.raises(InputError, match="another process"):
                batch("in.csv", "out.csv", overwrite=True)
            tried.append(done)

    tried = []
    batch(save_table("in.csv"), "out.csv", report=second_job)
    assert tried == [len(load_table("out.csv"))]


def test_a_bad_header_or_question_is_refused_before_the_model_loads():
    refused(save_table("in.csv"), "out.csv", "needs questions", questions=None)
    refused("in.csv", "out.csv", "questions.a.criteria", questions=str(save("bad.json", '{"a": {"criteria": []}}')))
    refused("in.csv", "out.txt", "names no format")
    refused("missing.csv", "out.csv", "cannot be read")
    refused(save("in.csv", "text,team_answer\nhi,x\n"), "out.csv", "the column 'team_answer'")
    refused(save("in.jsonl", [{"state": "a"}, {"state": "b"}]), "out.jsonl", "no row can be answered", questions=None)


@pytest.mark.parametrize("source", ["in.jsonl", "in.csv", "in.xlsx"])
def test_the_command_pipes(cli, keywords, source):
    content = save_table(source).read_bytes()
    result = cli("batch", "-", "--questions", "q.json", "--out", "-", stdin=content)
    assert result.exit_code == 0
    assert [json.loads(line)["answers"]["team"]["choice"] for line in result.stdout.splitlines()] == TEAMS
    result = cli("batch", "-", "--questions", "q.json", "--out", "out.csv", stdin=content)
    assert [row["team_answer"] for row in load_table("out.csv")] == TEAMS
    assert result.stderr.count("stdin: state from 'text'") == 1


@pytest.mark.parametrize(("texts", "code"), [(["a", "b"], 0), (["a", "FAIL"], 1), (["FAIL"], 4)])
def test_the_exit_code_tells_some_failures_from_all(cli, keywords, texts, code):
    save_table("in.csv", [["Dept", "words"], *[["", text] for text in texts]])
    flags = ["--questions", "q.json", "--state-column", "words", "--label", "team=Dept", "--rotations", "2"]
    result = cli("batch", "in.csv", *flags, "--out", "out.csv", "--json")
    assert (result.exit_code, json.loads(result.stdout)["failed"]) == (code, texts.count("FAIL"))
    assert (f"decision eval in.csv {' '.join(flags)}" in result.stderr) == (code == 0)


def test_a_row_too_long_for_a_real_model_fails_by_itself(cli):
    save_table("in.csv", [["text"], ["a short one"], ["log line\n" * 100_000], ["another"]])
    result = cli("batch", "in.csv", "--questions", "q.json", "--out", "out.jsonl", "--model", tiny_model())
    assert result.exit_code == 1
    assert ["answers" in line for line in load_table("out.jsonl")] == [True, False, True]
    assert "error: in.csv:3: " in result.stderr
