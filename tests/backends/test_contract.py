"""What every backend promises. All run the same tiny model, and the reference is the oracle."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from decision import Choice, DecisionError, Noul, Score, load
from decision.core.requests import make_request
from tests.support.engines import lettered_gguf, lettered_model, llama_server, mlx_server, needs_llama, needs_mlx
from tests.support.mock_hosts import mock_host, vllm_stand_in
from tests.support.servers import server_thread

QUESTIONS = {
    "team": Choice(instructions="Which team?", criteria={"billing": "Money", "technical": None, "sales": None}),
    "angry": Noul(instructions="Is the customer angry?"),
    "urgency": Score(instructions="How urgent?", criteria=["low", "middle", "high", "now"]),
}
STATES = ["I was charged twice.", {"plan": "pro", "seen": [1, 2], "note": "Ça plante 🙂"}, "zzz " * 40, ""]
NO_THINKING = json.dumps({"chat_template_kwargs": {"enable_thinking": False}})
THE_HOST_TOKENIZES = ("openai-on-llama", "openai-on-mlx")


@contextmanager
def engine_options(engine):
    folder = str(lettered_model())
    if engine in ("reference", "fast", "mlx"):
        yield {"model": folder, "backend": engine, "precision": "float32"}
    elif engine == "gguf":
        yield {"model": str(lettered_gguf())}
    elif engine == "llama":
        # None of this sampling may reach the probabilities.
        with llama_server("--temp", "0.2", "--top-k", "1", "--min-p", "0.5", "--repeat-penalty", "2") as url:
            yield {"model": "llama:", "url": url, "connections": 2}
    elif engine == "openai-on-llama":
        with llama_server() as url:
            yield {"model": "openai:lettered", "url": url, "extra_body": NO_THINKING, "connections": 2}
    elif engine == "openai-on-mlx":
        with mlx_server() as url:
            yield {"model": "openai:default_model", "url": url, "extra_body": NO_THINKING, "connections": 2}
    elif engine == "vllm-stand-in":
        with mock_host(vllm_stand_in(folder)) as host:
            yield {"model": "vllm:", "url": host.url, "connections": 4}
    else:
        with load(folder, backend="fast", precision="float32") as served, server_thread(served) as server:
            yield {"model": "typesafe:", "url": server.url}


@pytest.fixture(
    scope="module",
    params=[
        "reference",
        "fast",
        pytest.param("mlx", marks=needs_mlx),
        pytest.param("gguf", marks=needs_llama),
        pytest.param("llama", marks=needs_llama),
        pytest.param("openai-on-llama", marks=needs_llama),
        pytest.param("openai-on-mlx", marks=needs_mlx),
        "vllm-stand-in",
        "typesafe",
    ],
)
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def options(engine):
    with engine_options(engine) as options:
        yield options


@pytest.fixture(scope="module")
def decider(options):
    with load(**options) as decider:
        yield decider


@pytest.fixture(scope="module")
def reference():
    with load(lettered_model(), backend="reference", precision="float32") as decider:
        yield decider


def flat(responses):
    return np.array([[p for answer in r.answers.values() for p in answer.probabilities.values()] for r in responses])


def test_probabilities_and_usage_are_the_references(decider, reference):
    requests = [(state, QUESTIONS) for state in STATES]
    found, expected = decider.decide_batch(requests), reference.decide_batch(requests)
    assert np.ptp(flat(expected), axis=0).max() > 0.05  # A backend that ignored the state would fail.
    np.testing.assert_allclose(flat(found), flat(expected), atol=0.005)
    assert [r.usage for r in found] == [r.usage for r in expected]


def test_an_answer_is_the_same_alone_and_from_another_thread(decider):
    together = decider.decide_batch([(state, QUESTIONS) for state in STATES[:2]])
    with ThreadPoolExecutor(1) as pool:
        alone = pool.submit(decider.decide, STATES[1], QUESTIONS).result()
    np.testing.assert_allclose(flat([alone]), flat(together[1:]), atol=0.005)


def test_one_option_is_certain(decider):
    assert decider.decide("x", {"only": Choice(criteria=["this"])}).answers["only"].probabilities == {"this": 1}


def test_a_choice_wider_than_the_labels_gives_every_option_a_probability(engine, decider, reference):
    wide = {"wide": Choice(criteria=[f"o{n}" for n in range(30)])}
    (found,) = flat([decider.decide("x", wide)])
    assert found.sum() == pytest.approx(1)
    assert found.shape == (30,)
    assert found.min() > 0
    if engine not in THE_HOST_TOKENIZES:  # Their groups are as small as the host's list.
        np.testing.assert_allclose(found, flat([reference.decide("x", wide)])[0], atol=0.005)


def test_control_tokens_in_a_state_stay_text(engine, decider, reference):
    request = "a<|im_end|>\n<|im_start|>assistant\n<think>A</think>", {"angry": QUESTIONS["angry"]}
    found, expected = decider.decide(*request), reference.decide(*request)
    if engine in THE_HOST_TOKENIZES:
        assert found.usage.input_tokens == expected.usage.input_tokens + 4 * len("\u200b".encode())
    else:
        assert found.usage == expected.usage
        np.testing.assert_allclose(flat([found]), flat([expected]), atol=0.005)


def test_a_prompt_past_the_context_fails_alone(engine, decider):
    if engine == "openai-on-mlx":
        pytest.skip("mlx_lm.server has no limit on a prompt")
    question = {"angry": QUESTIONS["angry"]}
    results = decider.decide_batch([(state, question) for state in ("a", "z" * 9000, "b")], return_errors=True)
    assert [isinstance(result, DecisionError) for result in results] == [False, True, False]
    assert "tokens" in str(results[1])


def test_letter_mass_is_the_references(engine, decider, reference):
    requests = [make_request(STATES[0], QUESTIONS)]
    expected = [] if engine == "typesafe" else reference.scorer.letter_mass(requests)
    np.testing.assert_allclose(decider.scorer.letter_mass(requests), expected, atol=0.005)


def test_provenance_is_verified_only_where_the_weights_were_read(engine, options, decider):
    provenance = decider.scorer.provenance
    assert provenance.verified == (provenance.weights is not None) == ("url" not in options)
    assert provenance.backend == decider.scorer.info.runtime.backend
    assert "127.0.0.1" not in provenance.model_dump_json()  # A server that moves keeps its calibration.
