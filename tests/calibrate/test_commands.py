"""``calibrate``, ``compare`` and ``gate``, as a user runs them."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from decision import Choice
from decision.core.calibration import Calibration
from decision.core.decider import Decider
from decision.core.provenance import Provenance
from decision.core.requests import make_request
from decision.core.scores import Scores
from decision.core.seams import Scored
from decision.runs.folder import read_run, write_run
from decision.support.storage import read_stored
from tests.support.data import EXAMPLES
from tests.support.runs import calibrated_logits, run_from_logits
from tests.support.scorers import KeywordScorer, use_scorer

LOGITS, GOLD = calibrated_logits(400, 4, spread=7)
TEAM = Choice(criteria=list("abcd"))
HOSTILE = "<script>[red]\x1b[2J|\uffff"


def save(folder, logits=3 * LOGITS, cases=lambda at: {}, **settings):
    run = run_from_logits(logits, GOLD, question=TEAM, **settings)
    write_run(replace(run, cases=tuple(replace(c, **cases(at)) for at, c in enumerate(run.cases))), Path(folder))


@pytest.fixture(autouse=True)
def _base_run(cli, monkeypatch):
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    save("base")


def calibrate(cli, *arguments):
    return cli("calibrate", "base", "--report", "report.md", *arguments)


def test_calibrate_writes_the_file_and_a_report_in_plain_sentences(cli):
    for arguments in ([], ["--out", "."]):  # It replaces its own files.
        result = cli("calibrate", "base", *arguments)
        assert result.exit_code == 0
    assert "At most 5% wrong: automate" in result.stdout
    assert "At most 1% wrong: nothing is certified for 'team'" in result.stdout
    assert "--calibration calibration.json --max-error 0.05" in result.stderr
    stored = json.loads(Path("calibration.json").read_text())
    assert [(t["max_error"], t["min_probability"] is None) for t in stored["thresholds"]] == [
        (0.01, True),
        (0.05, False),
    ]
    assert "<svg" in Path("calibration.html").read_text(encoding="utf-8")


def test_the_decider_and_the_gate_automate_the_share_that_calibrate_reported(cli):
    (reported,) = json.loads(calibrate(cli, "--max-error", 0.05, "--json").stdout)["certificates"]
    decider = Decider(KeywordScorer(), read_stored(Path("calibration.json"), Calibration), 0.05)
    responses = [decider.respond(make_request("x", {"q": TEAM}), Scored({"q": Scores(3 * row)}, 1)) for row in LOGITS]
    gated = json.loads(cli("gate", "base", "--calibration", "calibration.json", "--min-automated", 0, "--json").stdout)
    share = np.mean([response.answers["q"].automate for response in responses])
    assert 0.3 < share == reported["automated"] == gated["rules"][0]["value"] < 1


def test_calibrating_a_run_imports_no_torch(cli):
    script = (
        "import sys; from decision.cli.main import app; app(standalone_mode=False); sys.exit('torch' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "calibrate", "base", "--report", "report.md"]
    assert subprocess.run(command, capture_output=True, env=os.environ).returncode == 0
    assert Path("calibration.json").exists()


def test_calibrate_evaluates_data_without_the_calibration_that_it_replaces(cli, monkeypatch):
    asked = []
    use_scorer(monkeypatch, lambda options: asked.append(options) or KeywordScorer())
    assert cli("calibrate", EXAMPLES / "tickets.jsonl", "--report", "report.md").exit_code == 0
    assert asked[0].calibration == "none"
    (folder,) = Path("runs").iterdir()
    fitted_on = read_stored(Path("calibration.json"), Calibration).fitted_on
    assert set(fitted_on) == {case.state_hash for case in read_run(folder).cases}


@pytest.mark.parametrize(("name", "arguments"), [("data.json", ["--out", "data.json"]), ("calibration.html", [])])
def test_calibrate_overwrites_nothing_else(cli, name, arguments):
    Path(name).write_text("[1]")
    result = cli("calibrate", "base", *arguments)
    assert (result.exit_code, Path(name).read_text()) == (2, "[1]")
    assert "left alone" in result.stderr


def test_temperatures_go_into_a_startlux_config_and_the_original_survives(cli):
    original = '{"letter_token_ids": [1], "temperature_by_type": {"choice": 0.9, "noul": 1.4}}'
    Path("model").mkdir()
    Path("model/decision_config.json").write_text(original)
    for _ in range(2):
        assert calibrate(cli, "--write-config", "model").exit_code == 0
    fitted = read_stored(Path("calibration.json"), Calibration).temperatures["choice"]
    written = json.loads(Path("model/decision_config.json").read_text())
    assert written == {"letter_token_ids": [1], "temperature_by_type": {"choice": fitted, "noul": 1.4}}
    assert Path("model/decision_config.json.bak").read_text() == original
    assert calibrate(cli, "--write-config", "base/run.json").exit_code == 2


def test_calibration_rows_that_come_back_under_new_ids_are_reported(cli):
    calibrate(cli)
    save("again", cases=lambda at: {"id": f"new-{at}", **({"state_hash": str(at)} if at >= 30 else {})})
    result = cli("gate", "again", "--calibration", "calibration.json", "--min-accuracy", 0.5)
    assert "fitted on 30 of these 400 cases" in result.stdout


def test_gate_names_a_calibration_for_other_weights(cli):
    calibrate(cli)
    save("new", provenance=Provenance(model="made-up", weights="1" * 32))
    result = cli("gate", "new", "--calibration", "calibration.json", "--min-accuracy", 0.5)
    assert "weights was 0000" in result.stderr


def test_gate_exits_with_the_designed_codes(cli):
    save("worse", np.where(np.arange(400)[:, None] < 24, -LOGITS, LOGITS))
    shutil.copytree("base", "cut")
    lines = Path("cut/decisions.jsonl").read_text().splitlines(keepends=True)
    Path("cut/decisions.jsonl").write_text("".join(lines[:370]))
    drop = ["--baseline", "base", "--max-accuracy-drop", 0.005]
    attempts = [
        ["base", *drop],
        ["worse", *drop],
        ["cut", *drop],
        ["base"],
        ["base", *drop, "--confidence-level", 0.95],
    ]
    assert [cli("gate", *arguments).exit_code for arguments in attempts] == [0, 1, 1, 2, 3]


def test_gate_writes_junit_and_adds_to_the_step_summary_with_text_kept_as_text(cli, monkeypatch):
    save("odd", name=HOSTILE)
    Path("summary.md").write_text("earlier")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    result = cli(
        "gate", "odd", "--min-accuracy", 0.999, "--max-nll", 9, "--slice", "question", "--junit", "out/gate.xml"
    )
    suite = ElementTree.parse("out/gate.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert "must be at least 99.90%" in suite.find("testcase/failure").get("message")
    summary = Path("summary.md").read_text(encoding="utf-8")
    assert summary.startswith("earlier\n# Gate failed")
    assert "<script>" not in summary
    assert "\x1b" not in result.stdout


def test_gate_reads_latency_reports(cli):
    for name, p95 in (("new.json", 130), ("old.json", 100)):
        Path(name).write_text(json.dumps({"format": 1, "mean_ms": 1, "p50_ms": 1, "p95_ms": p95}), encoding="utf-16")
    reports = ["--latency", "new.json", "--baseline-latency", "old.json"]
    assert [cli("gate", "base", *reports, "--max-slowdown", limit).exit_code for limit in (1.3, 1.2)] == [0, 1]
    assert "p95_ms" in cli("gate", "base", "--latency", "base/run.json", "--max-p95-ms", 1).stderr


def test_compare_shows_the_changed_cases_with_text_kept_as_text(cli):
    save("worse", np.where(np.arange(400)[:, None] < 24, -LOGITS, LOGITS), cases=lambda at: {"state": HOSTILE})
    result = cli("compare", "base", "worse", "--out", "changes.html")
    assert "The run is less accurate" in result.stdout
    assert "24 of 400 answers changed" in result.stdout
    assert "[red]\\x1b" in result.stdout
    assert "&lt;script&gt;" in Path("changes.html").read_text(encoding="utf-8")
    found = json.loads(cli("compare", "base", "worse", "--json").stdout)
    assert {case["id"] for case in found["changed"]} == {f"row-{at}" for at in range(24)}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["calibrate", "base", "--report"], "notes.md"),
        (["compare", "base", "base", "--out"], "notes.md"),
        (["gate", "base", "--min-accuracy", 0.5, "--junit"], "pom.xml"),
    ],
)
def test_a_report_replaces_only_an_earlier_report(cli, command, name):
    assert [cli(*command, name).exit_code for _ in range(2)] == [0, 0]
    Path(name).write_text("mine")
    assert (cli(*command, name).exit_code, Path(name).read_text()) == (2, "mine")
    assert "a report is written as" in cli(*command, "report.txt").stderr


def test_a_threshold_close_to_1_is_never_printed_as_1(cli):
    save("base", 5 * np.eye(4)[GOLD])
    printed = calibrate(cli, "--max-error", 0.05).stdout.partition("probability ≥ ")[2].split()[0].rstrip(".")
    assert read_stored(Path("calibration.json"), Calibration).thresholds[0].min_probability <= float(printed) < 1


def test_a_stored_run_cannot_be_stripped_of_its_calibration(cli):
    assert "pass it to decision eval" in cli("compare", "base", "base", "--calibration", "none").stderr


def test_the_next_command_has_the_settings_that_the_calibration_is_bound_to(cli):
    settings = {"commit": "abc", "quantization": "int8 v1, emulated", "prompt": "question-first", "rotations": 3}
    save("base", provenance=Provenance(model="a/b", **settings))
    printed = calibrate(cli, "--model", "other").stderr
    assert "--model a/b --revision abc --precision int8 --prompt question-first --rotations 3 --calibration" in printed
    assert "the model other is not used" in printed
    save("base", provenance=Provenance(model="answers.jsonl", verified=False))
    assert "decision eval NEW_DATA --predictions FILE --calibration calibration.json" in calibrate(cli).stderr
