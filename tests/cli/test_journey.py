"""From a team's own spreadsheet to answers, by the commands that each step prints."""

import datetime
import json
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from decision import Choice
from decision.datasets.formats.workbook_writer import write_workbook
from decision.runs.folder import write_run
from tests.support.models import tiny_model
from tests.support.runs import run_from_logits
from tests.support.scorers import KeywordScorer, use_scorer
from tests.support.tables import save_table
from tests.support.training import TEAM, tickets

SHEET = ["my tickets.csv", "--questions", "q.json"]
LABELS = ["--label", "team=Sent to"]


@pytest.fixture(autouse=True)
def _sheet(cli):
    Path("q.json").write_text(json.dumps({"team": TEAM}))
    save_table(SHEET[0], [["Message", "Sent to"], *map(list, tickets(330))])


@pytest.fixture
def keywords(monkeypatch):
    use_scorer(monkeypatch, lambda options: KeywordScorer())


def next_command(result):
    assert result.exit_code == 0, result.stderr
    return shlex.split(result.stderr.splitlines()[-1].partition(": decision ")[2])


def test_a_column_of_options_is_pointed_out_and_never_taken_for_labels(cli, keywords):
    result = cli("eval", *SHEET)
    assert result.exit_code == 2
    assert f"pass {shlex.join(LABELS)}" in result.stderr
    assert "holds the labels" not in cli("eval", *SHEET, *LABELS, "--limit", 3).stderr


def test_a_holdouts_calibration_goes_where_its_adapter_finds_it(cli):
    trained = cli("train", *SHEET, *LABELS, "--model", tiny_model("t5"), "--out", "head")
    assert "Name its held-out run" in cli("calibrate", "head").stderr
    command = next_command(cli(*next_command(trained)))
    assert command[-4:] == ["--model", "head", "--max-error", "0.05"]
    assert "may be automated. For a person: " in cli(*command).stderr
    assert "team_automate" in Path("my tickets-answers.csv").read_text(encoding="utf-8")
    untrained = ["--model", tiny_model("t5"), "--questions", "q.json", "--calibration", "head/calibration.json"]
    assert "Add --adapter head" in cli(*command[:-4], "--overwrite", *untrained).stderr
    assert [path.parent.name for path in Path().rglob("calibration.json")] == ["head"]


def test_the_command_after_calibrate_reads_the_rows_as_the_run_did(cli, keywords):
    read = [*SHEET, "--state-column", "Message"]
    evaluated = cli("eval", *read, "--label", "Sent to", "--out", "run", "--json")
    assert "origin" not in json.loads(evaluated.stdout)["data"]
    printed = cli("calibrate", "run", "--report", "r.md")
    assert next_command(printed)[:8] == ["batch", *read, "--out", "my tickets-answers.csv"]
    Path(SHEET[0]).unlink()
    assert next_command(cli("calibrate", "run", "--report", "r.md"))[:4] == ["batch", "INPUT", *SHEET[1:]]


def test_the_command_after_calibrate_carries_the_header_row_and_the_encoding(cli, keywords):
    Path(SHEET[0]).write_bytes("Sold,Łódź\n".encode("cp852") + Path(SHEET[0]).read_bytes())
    read = [*SHEET, "--header-row", "2", "--encoding", "cp852"]
    assert cli("eval", *read, *LABELS, "--out", "run").exit_code == 0
    command = next_command(cli("calibrate", "run", "--report", "r.md"))
    assert command[:8] == ["batch", *read]
    assert cli(*command).exit_code == 0


def test_a_run_stores_no_absolute_path(cli, keywords, tmp_path, monkeypatch):
    Path("inner").mkdir()
    Path("q.json").rename("inner/q.json")
    monkeypatch.chdir("inner")
    cli("eval", tmp_path / SHEET[0], "--questions", Path.cwd() / "q.json", *LABELS, "--limit", 3, "--out", "run")
    origin = json.loads(Path("run/run.json").read_text())["data"]["origin"]
    assert (origin["path"], origin["questions"]) == (None, "q.json")
    cli("eval", tmp_path / SHEET[0], "--questions", "-", *LABELS, "--out", "run", stdin=Path("q.json").read_text())
    assert next_command(cli("calibrate", "run"))[:4] == ["batch", "INPUT", "--questions", "QUESTIONS"]


def test_a_label_column_alone_is_refused_with_several_questions(cli):
    Path("q.json").write_text(json.dumps({"team": TEAM, "owner": TEAM}))
    assert "as in --label 'team=Sent to'" in cli("eval", *SHEET, "--label", "Sent to").stderr


def test_an_error_level_that_cannot_be_had_is_refused_before_the_weights_load(cli, monkeypatch):
    monkeypatch.setattr("decision.loading.engines.local.Plan.open", lambda *_: pytest.fail("loaded"))
    write_run(run_from_logits(np.eye(2)[[0, 1] * 20], [0, 1] * 20), Path("run"))
    cli("calibrate", "run", "--report", "r.md")
    command = ["batch", *SHEET, "--out", "-", "--model", tiny_model("t5"), "--max-error", 0.1]
    assert "needs a calibration" in cli(*command).stderr
    assert "does not exist" in cli(*command, "--adapter", "haed").stderr
    assert "only for 0.01 and 0.05" in cli(*command, "--calibration", "calibration.json").stderr


def test_a_studys_sample_is_drawn_from_the_baselines_rows(cli):
    rows = [[text, team if at < 12 else ""] for at, (text, team) in enumerate(tickets(100))]
    save_table(SHEET[0], [["Message", "team"], *rows])
    cli("eval", *SHEET, "--model", tiny_model("t5"), "--out", "run")
    study = cli("quantize", tiny_model("t5"), "--int8", "--data", *SHEET, "--baseline", "run", "--limit", 8, "--json")
    assert json.loads(study.stdout)["decisions"] == 8


def test_several_trained_questions_share_one_table(cli):
    Path("q.json").write_text(json.dumps({"team": TEAM, "owner": {**TEAM, "instructions": "Whose is it?"}}))
    save_table(SHEET[0], [["Message", "team", "owner"], *([*row, row[1]] for row in tickets(45))])
    printed = cli("train", *SHEET, "--model", tiny_model("t5"), "--out", "head").stdout
    assert (printed.count("95% interval"), printed.count("Every row went into training")) == (1, 1)
    assert Path("head/report.md").read_text(encoding="utf-8").count("cross-validation chose") == 2


def test_latency_times_the_users_questions(cli):
    arguments = ["latency", "--model", tiny_model("t5"), "--warmup", 0, "--timed", 1, "--json"]
    built_in, own = (json.loads(cli(*arguments, *more).stdout) for more in ([], SHEET[1:]))
    assert own["workloads"][0]["name"] == "your request"
    assert own["tokens_per_request"] < built_in["tokens_per_request"] / 2


def test_a_sampled_study_does_not_lead_to_calibrating_on_the_sample(cli):
    command = next_command(cli("quantize", tiny_model("t5"), "--int8", "--data", *SHEET, *LABELS, "--limit", 4))
    assert command == ["eval", *SHEET, *LABELS, "--model", str(tiny_model("t5")), "--precision", "int8"]


def test_a_bad_value_is_blamed_on_the_flag_as_it_was_typed(cli):
    assert "error: --max-error: expected a fraction" in cli("batch", *SHEET, "--out", "-", "--max-error", 5).stderr


def test_calibrate_says_why_fewer_labels_count(cli):
    write_run(run_from_logits(np.eye(2)[[0, 1] * 20], [0, 1] * 20, groups=np.arange(40) // 2), Path("run"))
    assert "20 of the 40 labels count towards a threshold" in cli("calibrate", "run", "--report", "r.md").stdout


def test_compare_keeps_options_whole_in_a_narrow_terminal_and_suggests_no_hopeless_gate(cli, monkeypatch):
    question = Choice(criteria=["transaction_charged_twice", "lost_or_stolen_card_abroad"])
    write_run(run_from_logits([[1, 0]] * 3, [0] * 3, question=question), Path("all"))
    write_run(run_from_logits([[0, 1]] * 2, [0] * 2, question=question), Path("some"))
    monkeypatch.setenv("COLUMNS", "80")
    result = cli("compare", "all", "some")
    assert result.stdout.count("transaction_charged_twice") == 4
    assert "Next" not in result.stderr
    assert next_command(cli("compare", "some", "all"))[0] == "gate"


def test_a_workbook_can_be_read_and_filtered_as_it_opens(cli):
    rows = [[datetime.datetime(2026, 3, 1), datetime.datetime(2026, 3, 1, 9, 30), "word " * n] for n in (2, 400)]
    write_workbook(Path("out.xlsx"), ["day", "time", "text"], iter(rows))
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [list(row) for row in sheet.values][1:] == rows
    assert (sheet.auto_filter.ref, sheet["A2"].number_format) == ("A1:C3", "yyyy-mm-dd")
    assert len("2026-03-01 09:30:00") < sheet.column_dimensions["B"].width < sheet.column_dimensions["C"].width == 80
