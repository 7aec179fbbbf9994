"""The official MCP client, against ``/mcp`` and against ``decision mcp``."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx2
import jsonschema
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from decision.core.decider import Decider
from decision.core.wire_questions import parse_questions
from tests.support.data import EXAMPLES
from tests.support.scorers import KeywordScorer, described
from tests.support.servers import PATIENCE, wait_until

QUESTIONS = {"team": {"instructions": "Which?", "criteria": ["billing", "sales"]}, "late": {"type": "noul"}}
ONE = {"state": "sales", "question": "Which?", "options": ["billing", "sales"]}
# The command, with a model that prints, and that loads only once the client has been greeted.
PROGRAM = """
import os, sys, time
from decision.cli.main import main
from decision.loading import plan
from decision.support.errors import ModelError
from tests.support.scorers import KeywordScorer, engine_of

def opened(options):
    print("A library says hello.", flush=True)
    while not os.path.exists(options.model):
        if options.model == "broken":
            raise ModelError("the weights are damaged.")
        time.sleep(0.01)
    return KeywordScorer()

plan.engine_for = lambda options: engine_of(opened)
main()
"""
ENVIRONMENT = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}


@asynccontextmanager
async def connected(server, key="s3cret", **settings):
    http = httpx2.AsyncClient(
        headers={"authorization": f"Bearer {key}"}, timeout=PATIENCE, trust_env=False, verify=False
    )
    async with http, mcp.Client(streamable_http_client(f"{server.url}/mcp", http_client=http), **settings) as client:
        yield client


def call(server, *calls, **settings):
    """The tools, and each call's result."""

    async def run():
        async with connected(server, **settings) as client:
            return (await client.list_tools()).tools, *await asyncio.gather(*(client.call_tool(*e) for e in calls))

    return asyncio.run(run())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_tools_give_the_deciders_answers(serve, mode):
    many = {"state": {"text": "sales, yes"}, "questions": QUESTIONS}
    tools, one, several = call(serve(key="s3cret"), ("decide", ONE), ("decide_many", many), mode=mode)
    expected = Decider(KeywordScorer()).decide(**many).to_wire()
    assert several.structured_content["answers"] == expected["answers"]
    assert one.structured_content.items() >= {"model": "keywords", **expected["answers"]["team"]}.items()
    assert json.loads(one.content[0].text) == one.structured_content
    assert [(each.name, each.annotations.read_only_hint) for each in tools] == [("decide", True), ("decide_many", True)]
    for tool, arguments in zip(tools, (ONE, many), strict=True):
        jsonschema.validate(arguments, tool.input_schema)


def test_text_that_looks_like_json_stays_text(serve):
    scorer, states = KeywordScorer(), {"null", "{}", '{"a": 1}', "[1]"}
    call(serve(scorer), *(("decide", {"state": state, "question": "Is it?", "type": "noul"}) for state in states))
    assert {request.state for request in scorer.seen} == states


def test_a_models_own_questions_are_named_and_may_be_left_out(serve):
    server = serve(described(KeywordScorer(), stored_questions=parse_questions(QUESTIONS)))
    calls = [("decide_many", {"state": "a"}), ("decide_many", {"state": "a", "questions": ["late"]})]
    (_, tool), *results = call(server, *calls)
    assert [list(each.structured_content["answers"]) for each in results] == [["team", "late"], ["late"]]
    assert "team (choice): Which?" in tool.description
    for _, arguments in calls:
        jsonschema.validate(arguments, tool.input_schema)


def test_a_fault_is_a_tool_error_that_names_the_argument(serve):
    faults = {
        "there is no argument 'option'. Did you mean 'options'?": {"option": ["a"]},
        "state: missing": {"state": None},
        "type: 'rank' is not a type": {"type": "rank"},
        "options: a choice needs": {"options": None},
        "options: 3 options are more than the limit of 2": {"options": list("abc")},
        "the state asked for a failure": {"state": "FAIL"},
    }
    _, *results = call(serve(options=2), *(("decide", ONE | change) for change in faults.values()))
    assert [(e.is_error, e.content[0].text[: len(start)]) for e, start in zip(results, faults, strict=True)] == [
        (True, start) for start in faults
    ]


def test_the_route_has_the_servers_key_and_limits(serve):
    server = serve(key="s3cret", body_bytes=2000)
    with pytest.raises(ExceptionGroup):
        call(server, key="wrong")
    key = {"authorization": "Bearer s3cret"}
    assert [
        server.post("/mcp", json={}).status_code,
        server.post("/mcp", json={}, headers={**key, "origin": "http://other.invalid"}).status_code,
        server.post("/mcp", json={"a": "a" * 2000}, headers=key).status_code,
        server.get("/mcp", headers=key).status_code,
    ] == [401, 403, 413, 405]


def test_calls_share_the_queue(serve, held):
    server = serve(held, queue=1)

    async def run():
        async with connected(server) as client:
            first = asyncio.ensure_future(client.call_tool("decide", ONE))
            await asyncio.to_thread(wait_until, lambda: held.passes)
            refused = server.ask().status_code, await client.call_tool("decide", ONE)
            held.go.set()
            return *refused, await first

    status, second, first = asyncio.run(run())
    assert (status, first.structured_content["choice"]) == (429, "sales")
    assert second.content[0].text.startswith("the queue is full")


def test_without_the_extra_the_other_routes_work(serve, monkeypatch):
    monkeypatch.delitem(sys.modules, "decision.serve.mcp.tools", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    server = serve()
    refused = server.post("/mcp", json={})
    assert (server.ask().status_code, refused.status_code) == (200, 404)
    assert "the 'mcp' extra" in refused.json()["error"]


def test_the_command_greets_before_its_model_has_loaded_and_keeps_its_output_clean(tmp_path):
    words = ["-c", PROGRAM, "mcp", "--model", str(tmp_path / "go"), "--questions", str(EXAMPLES / "questions.yaml")]

    async def run(errors):
        started = mcp.StdioServerParameters(command=sys.executable, args=words, env=ENVIRONMENT)
        async with asyncio.timeout(PATIENCE), mcp.Client(mcp.stdio_client(started, errors)) as client:
            await client.list_tools()
            (tmp_path / "go").touch()
            calls = [("decide", ONE | {"state": "FAIL"}), ("decide", ONE), ("decide_many", {"state": "shipping"})]
            return [await client.call_tool(*each) for each in calls]

    with (tmp_path / "errors").open("w") as errors:
        failed, one, own = asyncio.run(run(errors))
    assert (failed.is_error, one.structured_content["choice"]) == (True, "sales")
    assert own.structured_content["answers"]["team"]["choice"] == "shipping"
    assert (tmp_path / "errors").read_text().startswith("A library says hello.\n")


def test_a_model_that_cannot_load_ends_the_command_while_the_client_still_waits():
    command = [sys.executable, "-c", PROGRAM, "mcp", "--model", "broken"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, env=ENVIRONMENT, text=True
    ) as process:
        try:
            assert process.wait(PATIENCE) == 4
        finally:
            process.kill()
        assert process.stderr.read().endswith("error: the weights are damaged.\n")
