import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from decision.serve.limits import Limits
from decision.support.errors import ModelError
from tests.support.data import ROOT
from tests.support.scorers import KeywordScorer, planned, use_scorer
from tests.support.servers import PATIENCE, server_process, wait_until

# The real command, with a model that holds the state "wait" until its standard input closes.
HELD_COMMAND = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from decision.cli.main import main
from decision.core.decider import Decider
from decision.loading import plan
from tests.support.scorers import engine_of
from tests.support.scorers import KeywordScorer

class Held(KeywordScorer):
    def score(self, requests):
        while requests[0].state == "wait" and sys.stdin.read(1):
            pass
        return super().score(requests)

plan.engine_for = lambda options: engine_of(Held())
main()
"""


def ask(url):
    body = {"state": "wait", "questions": {"q": {"type": "noul"}}}
    return httpx.post(f"{url}/v1/systemone", json=body, timeout=PATIENCE, trust_env=False)


def accept_then_signal(pool, process, url, number):
    asked = [pool.submit(ask, url) for _ in range(3)]
    wait_until(lambda: "decision_queue_requests 3.0" in httpx.get(f"{url}/metrics", trust_env=False).text)
    process.send_signal(number)
    assert "Finishing the accepted requests" in process.stderr.readline()
    return asked


def test_sigterm_finishes_what_was_accepted():
    with ThreadPoolExecutor() as pool, server_process(program=("-c", HELD_COMMAND)) as (process, url):
        assert url.startswith("http://127.0.0.1:")
        asked = accept_then_signal(pool, process, url, signal.SIGTERM)
        with pytest.raises(httpx.TransportError):
            ask(url)
        process.stdin.close()
        assert [each.result().status_code for each in asked] == [200] * 3
        assert process.wait(PATIENCE) == 0
        assert process.stderr.read() == ""


def test_a_second_signal_stops_at_once():
    with ThreadPoolExecutor() as pool, server_process(program=("-c", HELD_COMMAND)) as (process, url):
        accept_then_signal(pool, process, url, signal.SIGTERM)
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE) == -signal.SIGTERM


def test_flags_and_the_key_reach_the_model_and_the_server(cli, monkeypatch):
    got = {}

    def plan(options):
        got["options"] = options
        return planned(KeywordScorer())

    def serve_until_signal(decider, listener, limits, key, ready, log):
        got.update(limits=limits, key=key)
        ready("http://127.0.0.1:1")

    monkeypatch.setattr("decision.api._serve.plan", plan)
    monkeypatch.setattr("decision.serve.server.serve_until_signal", serve_until_signal)
    monkeypatch.setenv("DECISION_API_KEY", "s3cret\n")
    limits = {name: number for number, name in enumerate(vars(Limits()), 1)}
    flags = [f"--max-{name.replace('_', '-')}={number}" for name, number in limits.items()]
    result = cli("serve", "--port", 0, "--calibration", "c.json", "--max-error", 0.05, *flags)
    assert result.exit_code == 0
    assert (got["options"].calibration, got["options"].max_error) == ("c.json", 0.05)
    assert (got["limits"], got["key"]) == (Limits(**limits), "s3cret")
    assert "s3cret" not in result.output


def test_a_model_that_cannot_answer_is_never_served(cli, monkeypatch):
    scorer = KeywordScorer()
    scorer.score = lambda requests: [ModelError("a logit is not finite.")]
    use_scorer(monkeypatch, scorer)
    monkeypatch.setattr("decision.serve.server.Server.run", lambda server: None)
    result = cli("serve", "--port", 0)
    assert result.exit_code == 4
    assert "not finite" in result.stderr


def test_a_port_in_use_is_reported_before_the_model_loads(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", "--port", taken.getsockname()[1], "--model", "./missing")
    assert result.exit_code == 2
    assert "cannot listen on 127.0.0.1" in result.stderr


@pytest.mark.parametrize("key", ["", "two words", "clé"])
def test_a_key_that_no_client_could_send_is_refused(cli, monkeypatch, key):
    monkeypatch.setenv("DECISION_API_KEY", key)
    result = cli("serve", "--port", 0, "--model", "./missing")
    assert result.exit_code == 2
    assert "DECISION_API_KEY" in result.stderr


def test_without_the_extra_the_install_command_is_given(cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "decision.serve.server")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    result = cli("serve")
    assert result.exit_code == 2
    assert "'uvicorn>=" in result.stderr
