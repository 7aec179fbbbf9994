"""``decision latency`` on a tiny model and on loopback servers, and ``gate`` on its report."""

import json
import threading
from pathlib import Path

import pytest

from decision.core.decider import Decider
from decision.support.paths import example_path
from tests.support.mock_hosts import Reply, mock_host
from tests.support.models import tiny_model
from tests.support.scorers import KeywordScorer
from tests.support.servers import PATIENCE, server_thread

FEW = ("--warmup", 1, "--timed", 3)
UNHURRIED = ("--budget", 1e6)  # So that counts hold on the slowest machine.
REQUEST = {"state": "It is late.", "questions": {"late": {"type": "noul", "instructions": "Is it late?"}}}
ANSWER = {"model": "m", "answers": {"late": {"noul": 0.9}}}


def ask_host(cli, host, *flags):
    return cli("latency", "--url", host.url, "--request", "-", "--json", *UNHURRIED, *flags, stdin=json.dumps(REQUEST))


def test_a_local_model_is_reported_with_its_machine_and_gate_reads_the_report(cli):
    result = cli("latency", "--model", tiny_model(), *UNHURRIED, "--timed", 20, "--json", "--out", "speed.json")
    report = json.loads(result.stdout)
    assert result.exit_code == 0
    assert report == json.loads(Path("speed.json").read_text())
    assert report["format"] == 1
    assert 0 < report["p50_ms"] <= report["p95_ms"] <= report["p99_ms"]
    assert [each["name"] for each in report["workloads"]] == ["three questions", "one question", "repeated state"]
    assert report["provenance"]["weights"]
    assert {"flash attention", "compiled attention"} & set(report["machine"]["kernels"])
    assert 50e6 < report["machine"]["peak_host_bytes"] < 50e9
    assert "decision gate RUN --latency speed.json" in result.stderr

    Path("printed.json").write_text(result.stdout)
    assert (
        cli("eval", example_path("tickets.jsonl"), "--model", tiny_model(), "--limit", 2, "--out", "run").exit_code == 0
    )
    gate = ("gate", "run", "--latency", "speed.json")
    assert cli(*gate, "--max-p95-ms", report["p95_ms"] * 1.001).exit_code == 0
    assert cli(*gate, "--max-p95-ms", report["p95_ms"] * 0.999).exit_code == 1
    slowdown = (*gate, "--baseline", "run", "--baseline-latency", "printed.json", "--max-slowdown")
    assert [cli(*slowdown, limit).exit_code for limit in (1.001, 0.999)] == [0, 1]


def test_our_own_server_gets_new_states_and_the_page_plots_each_sweep(cli):
    scorer = KeywordScorer()
    with server_thread(Decider(scorer)) as server:
        result = cli("latency", "--url", server.url, *FEW, *UNHURRIED, "--sweep", "--out", "speed.html")
    assert result.exit_code == 0
    states = [json.dumps(request.state) for request in scorer.seen]
    assert len(states) - len(set(states)) == 3  # The repeated state, after its warm-up.
    assert Path("speed.html").read_text().count("<svg") == 5
    assert "the server was already running" in result.stdout
    assert "Peak memory" not in result.stdout  # It would be the client's.
    assert "p95 needs 20" in result.stderr


def test_a_busy_server_is_never_retried_and_the_exit_code_says_so(cli):
    with mock_host(lambda seen: ANSWER) as host:
        host.script += [ANSWER, ANSWER, Reply(429, headers={"retry-after": 0}), ANSWER, Reply(503)]
        result = ask_host(cli, host, "--warmup", 0, "--timed", 5)
    report = json.loads(result.stdout)
    assert (result.exit_code, report["samples"], report["failed"]) == (1, 3, 2)
    assert len(host.seen) == 2 + 5 + 1 + 5  # The probe and the first request, then new states, then a repeated one.
    assert report["tokens_per_second"] is None
    assert "2 requests failed" in result.stderr


def test_concurrent_requests_really_meet_at_the_server(cli):
    together = threading.Barrier(2)

    def answer(seen):
        # After the probe, the first request, three of the main workloads and five of the sweeps' earlier points.
        if len(host.seen) in (11, 12):
            together.wait(PATIENCE)
        return {"answers": {name: {"noul": 0.9} for name in seen.body["questions"]}}

    with mock_host(answer) as host:
        result = ask_host(cli, host, "--warmup", 0, "--timed", 1, "--sweep", "--connections", 2)
    points = json.loads(result.stdout)["sweeps"]["concurrency"]
    assert [(point["concurrency"], point["samples"]) for point in points] == [(1, 1), (2, 2)]


@pytest.mark.parametrize(("status", "exit_code"), [(422, 2), (500, 4)])
def test_a_request_that_the_server_will_not_answer_stops_at_once(cli, status, exit_code):
    with mock_host(lambda seen: Reply(status, {"error": "not this one"})) as host:
        host.script.append(ANSWER)
        result = ask_host(cli, host)
    assert (result.exit_code, result.stdout, len(host.seen)) == (exit_code, "", 2)
    assert "not this one" in result.stderr


def test_a_model_name_beside_the_url_goes_to_the_server(cli):
    with mock_host(lambda seen: ANSWER) as host:
        ask_host(cli, host, *FEW, "--model", "acme/router")
    assert {seen.body["model"] for seen in host.seen} == {"acme/router"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--request", "request.json"), "request.json: questions: missing"),
        (("--out", "request.json"), "is not a report"),
        (("--out", "speed.png"), ".json or .html or .md"),
        (("--timed", 0), "--timed: expected 1 or more"),
    ],
)
def test_bad_input_is_refused_before_the_model_loads(cli, flags, message):
    Path("request.json").write_text('{"state": "x"}')
    result = cli("latency", "--model", "./absent", *flags)
    assert result.exit_code == 2
    assert message in result.stderr
