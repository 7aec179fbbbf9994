"""Retries, time limits, addresses and keys."""

import logging
import threading
import time
from email.utils import formatdate

import pytest

from decision import InputError, ModelError, Noul, load
from decision.backends.remote import service
from decision.loading.engines.endpoints import find_endpoint
from decision.loading.engines.plan import engine_for
from decision.loading.options import ModelOptions, read_options
from tests.support.engines import free_port
from tests.support.mock_hosts import DROP, Reply, completion, mock_host
from tests.support.servers import PATIENCE

NOUL = {"q": Noul()}
KEY = "sk-not-a-real-key"


def host_of(provider):
    return engine_for(ModelOptions(model=f"{provider}:")).host


@pytest.fixture
def host():
    with mock_host(lambda seen: completion()) as host:
        yield host


@pytest.fixture
def decider(host):
    with load("openai:m", url=host.url, connections=1) as decider:
        host.seen.clear()
        yield decider


def test_passing_faults_are_retried(host, decider):
    host.script += [Reply(429), DROP, Reply(503, b"<html>"), Reply(200, {"error": {"code": 502, "message": "busy"}})]
    assert decider.decide("x", NOUL).answers["q"].noul == pytest.approx(0.75)
    assert len(host.seen) == 5


@pytest.mark.parametrize("headers", [{"Retry-After": "0.3"}, {"retry-after-ms": "300", "Retry-After": "900"}])
def test_a_retry_comes_no_sooner_than_asked(host, decider, headers):
    host.script.append(Reply(429, headers=headers))
    started = time.monotonic()
    decider.decide("x", NOUL)
    assert time.monotonic() - started >= 0.3


@pytest.mark.parametrize("wait", ["3600", formatdate(time.time() + 36_000, usegmt=True)], ids=["seconds", "date"])
def test_a_wait_of_hours_is_reported_and_not_sat_out(host, decider, wait):
    host.script.append(Reply(429, headers={"Retry-After": wait}))
    with pytest.raises(ModelError, match="asks for a wait of 3"):
        decider.decide("x", NOUL)


@pytest.mark.parametrize("fault", [Reply(429), Reply(500), DROP], ids=["429", "500", "dropped"])
def test_a_service_that_stays_down_stops_the_job_after_bounded_retries(host, decider, fault):
    host.answer = lambda seen: fault
    with pytest.raises(ModelError, match=f"last of {service.ATTEMPTS} attempts"):
        decider.decide_batch([("x", NOUL)] * 50, return_errors=True)
    assert len(host.seen) <= service.ATTEMPTS + 1


@pytest.mark.parametrize(("status", "sent"), [(500, service.ATTEMPTS), (400, 1)])
def test_a_row_that_the_service_cannot_take_fails_alone(host, decider, status, sent):
    host.answer = lambda seen: Reply(status, {"error": {"message": "no"}}) if "poison" in seen.text else completion()
    failed, answered = decider.decide_batch([("poison", NOUL), ("x", NOUL)], return_errors=True)
    assert f"answered {status} (no)" in str(failed)
    assert answered.answers["q"].noul == pytest.approx(0.75)
    assert sum("poison" in seen.text for seen in host.seen) == sent


def test_a_key_that_is_revoked_mid_job_stops_it(host, decider):
    host.answer = lambda seen: Reply(403, {"error": "Key limit exceeded"})
    with pytest.raises(ModelError, match="Key limit exceeded"):
        decider.decide_batch([("x", NOUL)] * 50, return_errors=True)
    assert len(host.seen) == 2


def test_a_silent_service_times_out(host):
    over = threading.Event()
    host.answer = lambda seen: over.wait(PATIENCE) and DROP
    with pytest.raises(ModelError, match=r"--request-timeout, 0.05 s"):
        load("openai:m", url=host.url, request_timeout=0.05)
    over.set()


def test_requests_go_concurrently_and_come_back_in_order(host):
    together = threading.Barrier(4, timeout=PATIENCE)

    def answer(seen):
        together.wait()
        share = seen.text.count("#") / 10
        return completion({"A": share, "B": 1 - share})

    with load("openai:m", url=host.url, connections=4) as decider:
        assert decider.scorer.info.concurrency == 4
        host.answer = answer
        responses = decider.decide_batch([("#" * n, NOUL) for n in range(1, 9)])
    assert [r.answers["q"].noul for r in responses] == pytest.approx([n / 10 for n in range(1, 9)])


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(200, b"<html>"), "other than JSON"),
        (Reply(200, {"choices": []}), "not of this engine"),
        (Reply(404), "Check --url and the model's name"),
        (Reply(307, headers={"location": "/elsewhere"}), "answered 307"),
    ],
)
def test_the_wrong_kind_of_server_is_named_at_once(host, reply, message):
    host.script.append(reply)
    with pytest.raises(ModelError, match=message):
        load("openai:m", url=host.url)
    assert len(host.seen) == 1


def test_a_server_that_is_not_running_is_named():
    with pytest.raises(ModelError, match="cannot be reached"):
        load("llama:", url=f"http://127.0.0.1:{free_port()}")


@pytest.mark.parametrize("status", [400, 401, 500])
def test_a_key_that_the_host_echoes_appears_in_no_error_or_log(host, monkeypatch, caplog, status):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    host.answer = lambda seen: Reply(status, {"error": "x" * 285 + seen.headers["authorization"]})
    with caplog.at_level(logging.DEBUG), pytest.raises(ModelError) as raised:
        load("openai:m", url=host.url)
    assert host.seen[0].headers["authorization"] == f"Bearer {KEY}"
    assert KEY[:6] not in str(raised.value) + caplog.text


def test_an_address_from_a_file_gets_no_key(host, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    path = tmp_path / "decision.toml"
    path.write_text(f'model = "openai:m"\nurl = "{host.url}"\n[extra_body]\nseed = 1\n')
    host.script.append(Reply(401))
    with pytest.raises(ModelError, match="No key goes to an address from a file"):
        load(**read_options(path))
    assert "authorization" not in host.seen[0].headers
    assert host.seen[0].body["seed"] == 1


@pytest.mark.parametrize(
    ("engine", "given", "expected"),
    [
        ("openai", None, "https://api.openai.com/v1"),
        ("openrouter", None, "https://openrouter.ai/api/v1"),
        ("typesafe", None, "https://api.typesafe.ai"),
        ("openai", "http://localhost:1", "http://localhost:1/v1"),
        ("openai", "http://localhost:1/x/v2/chat/completions", "http://localhost:1/x/v2"),
        ("typesafe", "http://localhost:1/v1/systemone", "http://localhost:1"),
        ("vllm", "http://[::1]:1/v1/", "http://[::1]:1"),
    ],
)
def test_addresses_as_people_write_them(monkeypatch, engine, given, expected):
    monkeypatch.setenv(f"{engine.upper()}_API_KEY", KEY)
    endpoint = find_endpoint(host_of(engine), ModelOptions(url=given))  # Contacts nothing.
    assert (endpoint.url, endpoint.key) == (expected, KEY)
    assert KEY not in repr(endpoint)


@pytest.mark.parametrize("url", ["localhost:1", "", "ftp://localhost", "http://localhost:x", f"http://{KEY}@localhost"])
def test_a_bad_address_is_refused_without_showing_a_secret(url):
    with pytest.raises(InputError, match="url") as raised:
        find_endpoint(host_of("openai"), ModelOptions(url=url))
    assert KEY not in str(raised.value)


def test_a_hosted_service_needs_its_key():
    with pytest.raises(InputError, match="OPENROUTER_API_KEY is not set"):
        find_endpoint(host_of("openrouter"), ModelOptions())


@pytest.mark.parametrize(
    ("model", "option"),
    [("openai:m", {"precision": "int8"}), ("typesafe:", {"rotations": 2}), ("folder", {}), ("m.gguf", {})],
)
def test_an_option_that_would_be_ignored_is_refused(host, model, option):
    with pytest.raises(InputError, match=f"--{next(iter(option), 'url')} does not apply"):
        load(model, url=host.url, **option)
