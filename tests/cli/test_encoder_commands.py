"""Every command, on each kind of small encoder."""

import json
from pathlib import Path

import httpx
import pytest

from decision import load
from tests.support.encoders import NLI_LABELS, tiny_classifier, tiny_embedder, tiny_plain_encoder
from tests.support.servers import server_thread
from tests.support.training import TEAM, WORDS, tickets, write_sheet

KINDS = {
    "embedding": lambda: tiny_embedder(dense=True, prompt="query: "),
    "nli": lambda: tiny_classifier(NLI_LABELS),
    "cross-encoder": lambda: tiny_classifier(("LABEL_0",)),
    "classifier": lambda: tiny_classifier(tuple(WORDS)),
}


@pytest.fixture(params=KINDS)
def model(request):
    return KINDS[request.param]()


@pytest.fixture
def sheet(cli):
    return write_sheet(tickets(30))


def printed(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_ask_batch_and_serve_agree(cli, model, sheet):
    text = tickets(30)[0][0]
    asked = printed(cli("ask", text, *sheet[1:], "--model", model, "--json"))["answers"]["team"]["probabilities"]
    assert cli("batch", *sheet, "--model", model, "--out", "out.jsonl").exit_code == 0
    first = json.loads(Path("out.jsonl").read_text().splitlines()[0])
    with server_thread(load(model)) as server:
        served = httpx.post(f"{server.url}/v1/systemone", json={"state": text, "questions": {"team": TEAM}}).json()
    for found in (first, served):
        assert found["answers"]["team"]["probabilities"] == pytest.approx(asked, abs=1e-5)


def test_eval_calibrate_and_gate_and_the_warning_ends_with_a_calibration(cli, model, sheet):
    assert cli("eval", *sheet, "--model", model, "--out", "run").exit_code == 0
    assert cli("calibrate", "run").exit_code == 0
    assert cli("gate", "run", "--min-accuracy", 0.99).exit_code == 1
    ask = ["ask", "refund", *sheet[1:], "--model", model, "--json"]
    assert "warnings" not in printed(cli(*ask, "--calibration", "calibration.json"))


def test_a_calibration_of_choices_does_not_vouch_for_a_score(cli, sheet):
    assert cli("calibrate", *sheet, "--model", tiny_embedder()).exit_code == 0
    ask = ["ask", "refund", "--score", "mood=How is it?|calm,angry", "--model", tiny_embedder(), "--json"]
    assert printed(cli(*ask, "--calibration", "calibration.json"))["warnings"][0]["code"] == "uncalibrated"


def test_check_holds_the_graph_to_transformers(cli, model):
    checks = {each["name"]: each["status"] for each in printed(cli("check", model, "--json"))["checks"]}
    assert checks["fast path"] == "pass"


def test_latency_asks_what_the_model_can_answer(cli, model):
    found = printed(cli("latency", "--model", model, "--timed", 2, "--warmup", 0, "--json"))
    assert (found["samples"], found["failed"]) == (2, 0)


def test_quantize_studies_int8_and_saves_a_model_that_repeats_it(cli, model, sheet):
    study = printed(cli("quantize", model, "--int8", "--data", *sheet, "--out", "int8", "--json"))
    assert (study["decisions"], study["failed"]) == (30, 0)
    assert study["mean_kl"] > 0
    assert study["weight_bytes"]["after"] < study["weight_bytes"]["before"] / 2
    saved, live = (load(*each[:1], **each[1]) for each in (("int8", {}), (model, {"precision": "int8"})))
    assert saved.decide("refund", {"q": TEAM}).answers == live.decide("refund", {"q": TEAM}).answers
    assert "Give the original" in cli("ask", "x", *sheet[1:], "--model", "int8", "--backend", "reference").stderr
    checked = printed(cli("check", "int8", "--json"))
    assert checked["ok"]
    assert "calibration" in [each["name"] for each in checked["checks"]]


def test_quantize_asks_only_the_bundled_questions_that_have_texts(cli):
    assert printed(cli("quantize", tiny_embedder(), "--int8", "--limit", 4, "--json"))["failed"] == 0
    assert "--precision int8" in cli("quantize", tiny_embedder(), "--fp8").stderr


def test_a_cascade_passes_a_bare_yes_or_no_to_an_nli_model(cli):
    nli, ask = KINDS["nli"](), ["ask", "refund", "--noul", "q=This is a refund.", "--json"]
    found = printed(cli(*ask, "--model", tiny_embedder(), "--cascade-to", nli))
    expected = printed(cli(*ask, "--model", nli))["answers"]["q"]["noul"]
    assert (found["answers"]["q"]["model"], found["answers"]["q"]["noul"]) == (str(nli), pytest.approx(expected))
    assert "uncalibrated" in [each["code"] for each in found["warnings"]]


def test_a_plain_encoder_answers_once_trained(cli):
    sheet = write_sheet(tickets(90))
    assert "decision train" in cli("ask", "refund", *sheet[1:], "--model", tiny_plain_encoder("modernbert")).stderr
    assert cli("train", *sheet, "--model", tiny_plain_encoder("modernbert"), "--out", "router").exit_code == 0
    found = printed(cli("ask", "999 2500 100 999 100", "--model", "router", "--json"))
    assert found["answers"]["team"]["choice"] == "sales"
    assert "uncalibrated" not in json.dumps(found)


def test_batch_keeps_its_order_and_its_progress_while_it_reads_ahead(cli):
    rows = tickets(200)
    sheet = [*write_sheet(rows + rows[:40]), "--model", tiny_embedder(), "--out", "out.jsonl", "--json"]
    assert "uncalibrated" in printed(cli("batch", *sheet))["warnings"]
    found = [json.loads(line)["answers"]["team"]["confidence"] for line in Path("out.jsonl").read_text().splitlines()]
    expected = load(tiny_embedder()).decide_batch((text, {"team": TEAM}) for text, _ in rows + rows[:40])
    assert found == pytest.approx([each.answers["team"].confidence for each in expected], abs=1e-5)
    assert printed(cli("batch", *sheet))["reused"] == 240
