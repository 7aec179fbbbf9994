"""A small run of benchmarks/serve_load.py, and what else needs a model."""

import pytest

from benchmarks.serve_load import make_cases, send
from decision import load
from tests.support.models import tiny_model

pytestmark = pytest.mark.native_bf16(False)


@pytest.fixture(scope="module")
def decider():
    with load(str(tiny_model(max_position_embeddings=1024))) as decider:
        yield decider


def test_under_load_every_request_gets_its_own_answer_or_a_clean_refusal(serve, decider):
    cases = make_cases(decider, 320)
    client = serve(decider)
    assert send(client.url, cases, clients=64) == ({200: 288, 400: 12, 404: 4, 413: 8, 422: 8}, 0)
    assert client.metric("decision_pass_requests_count") < 288
    assert client.get("/health").json()["fast_kernels"] is True


def test_a_request_in_parts_gets_the_answers_of_the_whole(serve, decider, monkeypatch):
    monkeypatch.setattr("decision.serve.batcher.MAX_PASS_TOKENS", 1)
    questions = {f"q{i}": {"type": "noul", "instructions": f"Is it {i}?"} for i in range(10)}
    whole, client = decider.decide("A ticket.", questions), serve(decider)
    result = client.ask("A ticket.", questions).json()
    assert client.metric("decision_pass_requests_count") == 3
    assert result["usage"]["input_tokens"] == whole.usage.input_tokens
    expected = {name: answer.noul for name, answer in whole.answers.items()}
    assert {name: answer["noul"] for name, answer in result["answers"].items()} == pytest.approx(expected, abs=1e-4)


def test_a_small_body_that_would_be_spelled_out_to_a_gigabyte_is_413(serve):
    with load(str(tiny_model("t5"))) as decider:
        response = serve(decider).ask({"k" * 100_000: dict.fromkeys(range(10_000), 0)})
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (413, ["body", "state"])


def test_a_prompt_past_the_models_context_is_413(serve, decider):
    client = serve(decider)
    for response in client.ask("zq" * 1000), client.ask("zq" * 20_000):  # Refused by the pass, and before the queue.
        assert (response.status_code, response.json()["detail"][0]["loc"]) == (413, ["body", "questions", "team"])
        assert "1,024" in response.json()["error"]
