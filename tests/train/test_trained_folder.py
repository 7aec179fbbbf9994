"""A trained folder is a model, and its heads answer their questions in any order of the options."""

import csv
import json
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import httpx
import pytest
from typer.testing import CliRunner

from decision import api, load
from decision.cli.main import app
from decision.runs.folder import read_run
from decision.support.errors import InputError, MissingModelError
from tests.support.models import copy_model, tiny_model
from tests.support.servers import server_process, server_thread
from tests.support.training import TEAM, tickets, write_sheet

URGENT = {"type": "noul", "instructions": "Is it urgent?"}
SORTED_TEAM = {**TEAM, "criteria": ["sales", "billing", "technical"]}
STATE = "refund invoice charge refund"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder with a local base, and a calibrated ``router`` that was trained on it."""
    with chdir(folder := tmp_path_factory.mktemp("project")):
        copy_model(Path("base"), "t5")
        sheet = write_sheet(tickets(330), questions={"team": TEAM, "urgent": URGENT})
        for command in (["train", *sheet, "--model", "base", "--out", "router"], ["calibrate", "router/holdout"]):
            result = CliRunner().invoke(app, command, catch_exceptions=False)
            assert result.exit_code == 0, result.stderr
        Path("printed.txt").write_text(result.stderr)
    return folder


@pytest.fixture
def router(project, cli):
    """A copy in the current folder, far from its base."""
    return shutil.copytree(project / "router", "router")


def test_the_moved_folder_gives_the_same_answers_with_no_other_option(project, router):
    spelled = load(project / "base", adapter=project / "router", max_error=0.05)
    expected = spelled.decide(STATE, {"team": TEAM, "urgent": URGENT})
    assert expected.answers["team"].automate
    moved = load(router, max_error=0.05)
    assert moved.decide(STATE).answers == expected.answers
    assert load(adapter=router, max_error=0.05).decide(STATE).answers == expected.answers
    assert (moved.model, list(moved.questions)) == ("router", ["team", "urgent"])


def test_a_local_base_is_found_when_it_moves_too_and_named_when_it_is_lost(cli):
    copy_model(Path("work/models/base"), "t5")
    api.train(write_sheet(tickets(30))[0], questions="questions.json", model="work/models/base", out="work/router")
    expected = load("work/router").decide(STATE).answers
    Path("work").rename("moved")
    copy_model(Path("work/models/base"), "t5", seed=1)  # Another model, where the base used to be.
    assert load("moved/router").decide(STATE).answers == expected
    shutil.rmtree("work")
    Path("moved/models/base").rename("away")
    with pytest.raises(MissingModelError, match=r"no longer there.*--model ITS_PLACE --adapter moved/router"):
        load("moved/router")
    assert load("away", adapter="moved/router").decide(STATE).answers == expected


def test_every_command_takes_the_folder_alone(router, cli):
    write_sheet(tickets(30, seed=1))
    Path("questions.json").unlink()
    for command in (
        "ask BUG",
        "check",
        "eval sheet.csv --out run",
        "batch sheet.csv --out out.csv --max-error 0.05",
        "latency --warmup 0 --timed 2",
        "quantize --int8 --data sheet.csv --limit 4",
        "train sheet.csv --out again",
        "calibrate sheet.csv",
    ):
        result = cli(*command.split(), "--model", router)
        assert result.exit_code == 0, (command, result.stderr)
    rows = list(csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert sum(row["team_answer"] == row["team"] for row in rows) >= 28
    assert json.loads(Path("again/report.json").read_text())["training_rows"] == 30
    assert len(load(router).calibration.fitted_on) <= 30
    assert read_run(Path("run")).info.provenance.model == "router"


def test_the_command_that_calibrate_prints_names_only_the_folder(project, cli):
    line = next(line for line in (project / "printed.txt").read_text().splitlines() if "decision batch" in line)
    words = shlex.split(line[line.index("batch") :].partition("  ")[0], comments=True)
    assert words[:8] == ["batch", "sheet.csv", "--out", "sheet-answers.csv", "--model", "router", "--max-error", "0.05"]


def test_the_options_that_it_was_trained_with_come_with_it(cli):
    sheet = write_sheet(tickets(60))
    flags = ["--model", tiny_model(), "--prompt", "question-first", "--rotations", 2, "--holdout", 0.5]
    assert cli("train", *sheet, *flags, "--out", "router").exit_code == 0
    assert cli("calibrate", "router/holdout").exit_code == 0
    provenance = load("router").scorer.provenance
    assert (provenance.prompt, provenance.rotations) == ("question-first", 2)


def test_a_lora_folder_is_a_model_and_keeps_no_question_of_a_single_row(cli):
    pytest.importorskip("peft")
    with Path("rows.jsonl").open("w") as file:
        for text, team in tickets(24):
            questions = {"team": TEAM, "own": {"type": "noul", "instructions": f"Secret {text}?"}}
            print(json.dumps({"state": text, "questions": questions, "labels": {"team": team}}), file=file)
    api.train("rows.jsonl", model=tiny_model(), method="lora", steps=2, out="lora")
    expected = load(tiny_model(), adapter="lora").decide(STATE, {"team": TEAM}).answers
    assert load("lora").decide(STATE).answers == expected
    assert not any(b"Secret" in path.read_bytes() for path in Path("lora").iterdir())


@pytest.mark.parametrize("no_text", [False, True])
def test_the_report_says_where_any_text_of_the_rows_is(cli, no_text):
    rows = [(f"{text} zebra", team, f"Zebra {number}") for number, (text, team) in enumerate(tickets(60))]
    sheet = write_sheet(rows, header=("text", "team", "customer"))
    flags = ["--state-column", "text", "--holdout", 0.5, *["--no-text"] * no_text]
    result = cli("train", *sheet, "--model", tiny_model("t5"), "--out", "router", *flags)
    holders = {p.parent for p in Path("router").rglob("*") if p.is_file() and b"zebra" in p.read_bytes().lower()}
    assert holders == (set() if no_text else {Path("router/holdout")})
    assert ("holds the text of the held-out rows" in result.stdout) != no_text


def test_requests_leave_questions_out_or_name_them(router, cli):
    decider = load(router)
    assert [list(each.answers) for each in decider.decide_batch([(STATE, None), (STATE, ["urgent"])])] == [
        ["team", "urgent"],
        ["urgent"],
    ]
    with pytest.raises(InputError, match=r"'taem' is not one of the model's questions. Did you mean 'team'"):
        decider.decide(STATE, ["taem"])
    with pytest.raises(InputError, match="It has none"):
        load(tiny_model("t5")).decide(STATE, ["team"])
    request = json.dumps({"state": STATE, "questions": ["team"]})
    for stdin, names in ((STATE, ["team", "urgent"]), (request, ["team"])):
        answers = json.loads(cli("ask", "--model", router, "--json", stdin=stdin).stdout)["answers"]
        assert (list(answers), answers["team"]["choice"]) == (names, "billing")
    assert list(api.ask(STATE, model=router, questions=["team"]).answers) == ["team"]
    Path("rows.jsonl").write_text(request + "\n")
    assert cli("batch", "rows.jsonl", "--model", router, "--out", "out.jsonl").exit_code == 0
    assert list(json.loads(Path("out.jsonl").read_text())["answers"]) == ["team"]


def test_the_server_takes_such_requests(router):
    with server_thread(load(router)) as server, httpx.Client(base_url=server.url, trust_env=False) as client:
        bodies = [{}, {"questions": ["team"], "model": "router"}, {"questions": ["nope"]}, {"question": TEAM}]
        every, one, *bad = (client.post("/v1/systemone", json={"state": STATE, **body}) for body in bodies)
        described = client.get("/openapi.json").json()["paths"]["/v1/systemone"]["post"]["requestBody"]
    assert described["content"]["application/json"]["schema"]["required"] == ["state"]
    assert (list(every.json()["answers"]), list(one.json()["answers"])) == (["team", "urgent"], ["team"])
    assert [each.status_code for each in bad] == [422, 422]


def test_serve_takes_a_file_of_questions(cli):
    write_sheet([], questions={"urgent": URGENT})
    with server_process("--model", tiny_model("t5"), "--questions", Path("questions.json").resolve()) as (_, url):
        response = httpx.post(f"{url}/v1/systemone", json={"state": STATE}, trust_env=False, timeout=60)
    assert list(response.json()["answers"]) == ["urgent"]


def test_a_trained_folder_takes_no_second_adapter(project, router):
    with pytest.raises(InputError, match="takes no other adapter"):
        load(router, adapter=project / "router")


def test_a_head_its_temperature_and_its_threshold_hold_in_any_order_of_the_options(router):
    decider = load(router, max_error=0.05)
    assert decider.temperatures.of(decider.questions["team"]) != 1
    for state in (STATE, "BUG 100 refund"):
        trained, other = (decider.decide(state, {"team": each}) for each in (TEAM, SORTED_TEAM))
        assert list(other.answers["team"].probabilities) == SORTED_TEAM["criteria"]
        assert other.answers["team"].probabilities == pytest.approx(trained.answers["team"].probabilities, abs=1e-12)
        assert (other.answers["team"].reason, other.warnings) == (trained.answers["team"].reason, trained.warnings)
    assert decider.decide(STATE, {"team": SORTED_TEAM}).answers["team"].automate
    fewer = decider.decide(STATE, {"team": {**TEAM, "criteria": ["sales", "billing"]}})
    assert (fewer.answers["team"].reason, fewer.warnings[0].code) == ("uncertified", "no_head")


def test_without_a_head_another_order_is_another_question(cli):
    sheet = write_sheet(tickets(60))
    assert cli("calibrate", *sheet, "--model", tiny_model("t5"), "--max-error", 0.95).exit_code == 0
    decider = load(tiny_model("t5"), calibration="calibration.json", max_error=0.95)
    answers = decider.decide(STATE, {"same": TEAM, "other": SORTED_TEAM}).answers
    assert answers["same"].reason != "uncertified" == answers["other"].reason


def test_a_run_in_another_order_is_the_same_run(router, cli):
    runs = []
    for name, question in (("trained", TEAM), ("sorted", SORTED_TEAM)):
        sheet = write_sheet(tickets(30, seed=1), questions={"team": question})
        assert cli("eval", *sheet, "--model", router, "--out", name).exit_code == 0
        runs.append(read_run(Path(name)).blocks[0])
    assert runs[0].question == runs[1].question
    assert runs[0].gold.tolist() == runs[1].gold.tolist()
    assert runs[0].scores.logits == pytest.approx(runs[1].scores.logits)


def test_rows_in_several_orders_train_one_head(cli):
    with Path("rows.jsonl").open("w") as file:
        for number, (text, team) in enumerate(tickets(60)):
            questions = {"team": (TEAM, SORTED_TEAM)[number % 2]}
            print(json.dumps({"state": text, "questions": questions, "labels": {"team": team}}), file=file)
    (question,) = api.train("rows.jsonl", model=tiny_model("t5"), out="router").findings.questions
    assert (question.training_rows, load("router").decide(STATE).answers["team"].choice) == (60, "billing")
