import gzip
import json

import pytest
import schemathesis
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.core.errors import UnsupportedSchema
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from decision.core.calibration import Calibration, Threshold
from decision.core.decider import Decider
from decision.core.wire_questions import parse_question
from decision.serve.bodies import zstd
from tests.support.scorers import KeywordScorer

QUESTIONS = {
    "team": {"type": "choice", "instructions": "Which team?", "criteria": {"billing": "Money", "sales": None}},
    "urgent": {"type": "noul", "instructions": "Is it urgent?"},
    "severity": {"type": "score", "criteria": ["low", {"level": "high"}]},
}
TEXT = json.dumps({"state": "sales, yes, café 1", "questions": QUESTIONS}, ensure_ascii=False)
BODY = TEXT.encode()
EXPECTED = Decider(KeywordScorer()).decide("sales, yes, café 1", QUESTIONS).to_wire()


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (BODY, {"content-type": "application/json"}),
        (BODY, {"content-type": "application/x-www-form-urlencoded"}),  # curl -d
        (TEXT.encode("utf-8-sig"), {}),
        (TEXT.encode("utf-16"), {}),
        (gzip.compress(BODY), {"content-encoding": "GZIP"}),
        (zstd.compress(BODY), {"content-encoding": "zstd"}),
        (zstd.compress(BODY[:20]) + zstd.compress(BODY[20:]), {"content-encoding": "zstd"}),
        (BODY + b" " * 100_000, {}),
    ],
    ids=["json", "form", "bom", "utf-16", "gzip", "zstd", "two-frames", "large"],
)
def test_every_form_of_a_body_gets_the_deciders_answer(client, body, headers):
    result = client.post("/v1/systemone", content=body, headers=headers).json()
    assert result.pop("latency_ms") > 0
    assert result == EXPECTED


@pytest.mark.parametrize(
    ("body", "encoding", "cause"),
    [
        (b"", "", "not valid JSON"),
        (BODY[:-1], "", "not valid JSON"),
        (b'{"state": NaN}', "", "NaN"),
        (b'{"state": "a", "state": "b"}', "", "appears twice"),
        (TEXT.encode("cp1252"), "", "not valid UTF-8"),
        (BODY, "zstd", "not valid zstd"),
        (zstd.compress(BODY)[:-3], "zstd", "not valid zstd"),
        (gzip.compress(BODY)[:-3], "gzip", "not valid gzip"),
        (gzip.compress(BODY)[:10] + b"\xff" * 20, "gzip", "not valid gzip"),
        (BODY, "br", "'br' is not supported"),
    ],
    ids=range(10),
)
def test_an_unreadable_body_is_400(client, body, encoding, cause):
    response = client.post("/v1/systemone", content=body, headers={"content-encoding": encoding})
    assert response.status_code == 400
    assert cause in response.json()["error"]


@pytest.mark.parametrize(
    ("change", "status", "place"),
    [
        ({"questions": {}}, 422, ["questions"]),
        ({"questions": {"where": {"type": "box"}}}, 422, ["questions", "where", "type"]),
        ({"questions": {"q": {"type": "score", "criteria": ["a"] * 11}}}, 422, ["questions", "q", "criteria"]),
        ({"state": {"parts": ["fine", "\ud800"]}}, 422, ["state", "parts", "1"]),
        ({"state": {"\ud800": 1}}, 422, ["state"]),
        ({"questions": {"q": {"\ud800": 1}}}, 422, ["questions", "q"]),
        ({"images": ["aGVsbG8="]}, 422, ["images", 0]),
        ({"model": ["default"]}, 422, ["model"]),
        ({"model": "gpt-\ud800"}, 404, ["model"]),
    ],
)
def test_an_error_names_its_place(client, change, status, place):
    response = client.post("/v1/systemone", content=json.dumps({"state": "", "questions": QUESTIONS, **change}))
    (detail,) = response.json()["detail"]
    assert (response.status_code, detail["loc"]) == (status, ["body", *place])
    assert response.json()["error"] == f"{'.'.join(map(str, place))}: {detail['msg']}"


def test_every_listed_model_answers(client):
    names = [model["name"] for model in client.get("/v1/models").json()["models"]]
    assert names == ["keywords", "jev-latest", "default"]
    assert {client.ask(model=name).json()["model"] for name in names} == {"keywords"}


def test_every_response_has_its_own_request_id(client):
    responses = [client.ask(), client.ask(), client.ask(questions={}), client.get("/v2"), client.get("/v1/systemone")]
    assert [response.status_code for response in responses] == [200, 200, 422, 404, 405]
    assert len({response.headers["x-typesafe-request-id"] for response in responses}) == 5
    assert "POST /v1/systemone" in responses[3].json()["error"]
    assert responses[4].headers["allow"] == "POST"


def test_answers_carry_automate_and_the_metrics_count_them(serve):
    scorer = KeywordScorer()
    threshold = Threshold(
        max_error=0.05, questions=[parse_question(QUESTIONS["team"]).fingerprint], min_probability=0.9
    )
    calibration = Calibration(provenance=scorer.provenance, temperatures={}, thresholds=[threshold])
    client = serve(Decider(scorer, calibration, 0.05))
    answers = client.ask("billing billing", QUESTIONS).json()["answers"]
    assert answers["team"]["automate"] is True
    assert (answers["urgent"]["automate"], answers["urgent"]["reason"]) == (False, "uncertified")
    client.ask(questions={})
    expected = {
        'decision_requests_total{status="200"}': 1,
        'decision_requests_total{status="422"}': 1,
        'decision_automate_total{automate="true"}': 1,
        'decision_automate_total{automate="false"}': 2,
        'decision_answer_probability_bucket{le="0.5",type="noul"}': 1,
        'decision_answer_probability_bucket{le="0.95",type="choice"}': 0,
        "decision_input_tokens_total": 2,
        "decision_request_seconds_count": 1,
        "decision_queue_requests": 0,
    }
    assert {name: client.metric(name) for name in expected} == expected


@st.composite
def where_expressible(draw, cases):
    """schemathesis negates a random part of the schema, and for some parts cannot draw from what it wrote."""
    try:
        return draw(cases)
    except UnsupportedSchema:
        reject()


@pytest.mark.parametrize(("method", "path"), [("POST", "/v1/systemone"), ("GET", "/v1/models"), ("GET", "/health")])
def test_schemathesis_finds_no_server_error_and_no_undocumented_response(client, method, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    operation = schemathesis.openapi.from_url(f"{client.url}/openapi.json")[path][method]
    checks = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
    statuses = set()
    cases = operation.as_strategy()
    if method == "POST":
        # Few of the bodies that the schema allows can be answered, so some questions are ones that can.
        cases |= cases.map(lambda case: operation.Case(body={"state": case.body["state"], "questions": QUESTIONS}))
        cases |= where_expressible(operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE))

    @settings(max_examples=60, suppress_health_check=list(HealthCheck))
    @given(cases)
    def fuzz(case):
        response = case.call(base_url=client.url)
        case.validate_response(response, checks=checks)
        statuses.add(response.status_code)

    fuzz()
    assert statuses >= ({200, 422} if method == "POST" else {200})
