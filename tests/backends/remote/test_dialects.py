"""Hosts that want particular fields, or cut a prompt short. The refusals' wording is the hosts' own."""

import json

import pytest

from decision import InputError, ModelError, Noul, load
from decision.loading.engines import llama, openai
from decision.loading.engines.endpoints import Host
from tests.support.engines import free_port, llama_server, needs_llama
from tests.support.mock_hosts import Reply, completion, mock_host

NOUL = {"q": Noul()}


def refusal(message):
    return Reply(400, {"error": {"message": message}})


def reasoning_model(seen):
    if "max_tokens" in seen.body:
        return refusal("Unsupported parameter: 'max_tokens' is not supported with this model.")
    if seen.body.get("reasoning_effort") != "none":
        return refusal("Unsupported parameter: 'logprobs' is not supported with this model.")
    if seen.body["max_completion_tokens"] < 4:
        return refusal("Could not finish the message because max_tokens or model output limit was reached.")
    return refusal("Invalid value for 'top_logprobs'.") if seen.body["top_logprobs"] > 5 else completion()


def older_model(seen):
    return (
        refusal("Unrecognized request argument: reasoning_effort") if "reasoning_effort" in seen.body else completion()
    )


@pytest.mark.parametrize("own_address", [True, False])
@pytest.mark.parametrize("model", [reasoning_model, older_model])
def test_openais_models_get_the_fields_that_each_needs(monkeypatch, model, own_address):
    with mock_host(model) as host:
        if own_address:
            monkeypatch.setattr(openai.Plan, "host", Host(f"{host.url}/v1", "OPENAI_API_KEY", versioned=True))
        with load("openai:m", url=host.url) as decider:
            host.seen.clear()
            assert decider.decide("x", NOUL).answers["q"].noul == pytest.approx(0.75)
    assert len(host.seen) == 1


def test_a_server_that_takes_the_plainest_request_gets_no_other():
    with mock_host(lambda seen: completion()) as host, load("openai:m", url=host.url):
        (seen,) = host.seen
    del seen.body["messages"]
    assert seen.body == {
        "model": "m",
        "max_tokens": 1,
        "logprobs": True,
        "top_logprobs": 20,
        "temperature": 1,
        "top_p": 1,
    }


def test_openrouter_gets_room_for_16_tokens_and_reasoning_off_where_the_model_thinks():
    def answer(seen):
        return completion() if seen.body.get("reasoning") == {"effort": "none"} else completion({"Okay": 1.0})

    with mock_host(answer) as host, load("openrouter:m", url=host.url) as decider:
        assert decider.decide("x", NOUL).answers["q"].noul == pytest.approx(0.75)
    assert {seen.body["max_tokens"] for seen in host.seen} == {16}


@pytest.mark.parametrize("raw", [json.dumps({"error": {"message": "Too long for me"}}), "Too long for me"])
def test_the_providers_own_words_are_shown(raw):
    error = {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw, "provider_name": "Azure"}}
    with (
        mock_host(lambda seen: Reply(400, {"error": error})) as host,
        pytest.raises(ModelError, match="Provider returned error: Azure said: Too long for me"),
    ):
        load("openrouter:m", url=host.url)


def cutting_host(context, kept, *, fingerprint=None, lists_context=False, characters_a_token=1):
    def answer(seen):
        if seen.path == "/api/ps":
            return {"models": [{"context_length": context}]} if lists_context else Reply(404, b"not found")
        tokens = sum(len(message["content"]) for message in seen.body["messages"]) // characters_a_token
        usage = {"prompt_tokens": tokens if tokens <= context else kept}
        return completion(usage=usage, system_fingerprint=fingerprint)

    return mock_host(answer)


@pytest.mark.parametrize("lists_context", [True, False])
@pytest.mark.parametrize("kept", [1000, 502])
def test_a_prompt_that_ollama_cut_fails_and_one_that_fits_does_not(kept, lists_context):
    with (
        cutting_host(1000, kept, fingerprint="fp_ollama", lists_context=lists_context) as host,
        load("openai:m", url=host.url) as decider,
    ):
        host.seen.clear()
        overhead = decider.decide("x", NOUL).usage.input_tokens - 1
        assert len(host.seen) == (1 if lists_context else 2)
        sizes = (502, 990, 1001, 50_000)
        *fitting, over, far = decider.decide_batch([("x" * (n - overhead), NOUL) for n in sizes], return_errors=True)
    assert [each.usage.input_tokens for each in fitting] == [502, 990]
    for error in (over, far):
        assert isinstance(error, InputError)
        assert f"read only {kept:,} of its tokens" in str(error)


def test_another_host_is_doubted_when_it_counts_too_few_tokens():
    with cutting_host(200, 200, characters_a_token=8) as host, load("openai:m", url=host.url) as decider:
        assert decider.decide("x" * 1000, NOUL).usage.input_tokens < 200
        with pytest.raises(InputError, match="read only 200"):
            decider.decide("x" * 2000, NOUL)


@needs_llama
def test_llama_server_is_looked_for_at_its_older_port_and_then_its_newer(monkeypatch):
    assert (llama.Plan.host.url, llama.Plan.newer_url) == ("http://127.0.0.1:8080", "http://127.0.0.1:9931")

    def load_with(older, newer, **options):
        monkeypatch.setattr(llama.Plan, "host", Host(older, "LLAMA_API_KEY"))
        monkeypatch.setattr(llama.Plan, "newer_url", newer)
        with load("llama:", **options) as decider:
            return decider.scorer.backend.service.endpoint.url

    nobody = f"http://127.0.0.1:{free_port()}"
    with llama_server() as url, mock_host(lambda seen: Reply(404, b"another program")) as other:
        assert load_with(url, other.url) == url
        assert not other.seen
        assert load_with(nobody, url) == load_with(other.url, url) == url
        with pytest.raises(ModelError, match=f"{nobody} cannot be reached.*{other.url} answered 404"):
            load_with(nobody, other.url)
        with pytest.raises(ModelError, match="cannot be reached"):
            load_with(nobody, url, url=nobody)
        other.answer = lambda seen: Reply(401, {"error": "Invalid API Key"})
        with pytest.raises(ModelError, match="LLAMA_API_KEY"):  # A llama-server, so the other is not taken instead.
            load_with(other.url, url)
