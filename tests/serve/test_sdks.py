"""TypeSafe's own clients, unmodified, against a live server."""

import asyncio
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
import typesafe_sdk as sdk

from decision.core.decider import Decider
from tests.support.pictures import filled
from tests.support.scorers import KeywordScorer
from tests.support.servers import PATIENCE, wait_until

QUESTIONS = {
    "team": sdk.Choice(instructions="Which team?", criteria={"billing": None, "sales": {"about": "Quotes"}}),
    "urgent": sdk.Noul(instructions="Is it urgent?"),
    "severity": sdk.Score(instructions=["How", "bad?"], criteria=["low", {"level": "high"}]),
}


def connect(server, kind=sdk.TypeSafeClient, **settings):
    return kind(**{"base_url": server.url, "api_key": "s3cret", "model": "jev-latest", "timeout": PATIENCE, **settings})


def test_the_sync_client_reads_every_type_of_answer(client):
    state = {"ticket": "sales, yes, 1"}
    expected = Decider(KeywordScorer()).decide(state, {name: q.model_dump() for name, q in QUESTIONS.items()}).answers
    with connect(client) as typesafe:
        response, models = typesafe.system_one(state=state, questions=QUESTIONS), typesafe.models.list()
    assert response.choices["team"].choice == "sales"
    assert response.choices["team"].probabilities == expected["team"].probabilities
    assert response.nouls["urgent"].noul == expected["urgent"].noul
    assert response.scores["severity"].score == expected["severity"].score
    assert response.scores["severity"].legend == {0: "low", 1: {"level": "high"}}
    assert (response.model, response.usage.output_tokens) == ("keywords", 0)
    assert response.request_id.startswith("req_")
    assert [model.name for model in models.models] == ["keywords", "jev-latest", "default"]


def test_the_async_client_gets_each_its_own_answer(client):
    states = ["billing", "sales"] * 10

    async def ask_all():
        async with connect(client, sdk.AsyncTypeSafeClient) as typesafe:
            return await asyncio.gather(*(typesafe.system_one(state=state, questions=QUESTIONS) for state in states))

    assert [response.choices["team"].choice for response in asyncio.run(ask_all())] == states


def test_a_long_state_goes_compressed(client):
    with connect(client) as typesafe:
        response = typesafe.system_one(state="word " * 500 + "sales", questions=QUESTIONS)
    assert response.raw_http_response.request.headers["content-encoding"] == "zstd"
    assert response.choices["team"].choice == "sales"


def test_refusals_become_the_clients_own_errors(serve):
    server = serve(key="s3cret", questions=3)
    image = sdk.Image(filled("red"))
    refusals = [
        ({"api_key": "wrong"}, {}, sdk.TypeSafeAuthenticationError, "401 the key is missing or wrong"),
        ({}, {"model": "keyword"}, sdk.TypeSafeNotFoundError, "Did you mean 'keywords'"),
        ({}, {"questions": {"q": {"type": "box"}}}, sdk.TypeSafeUnprocessableEntityError, "questions.q.type"),
        ({}, {"state": {"photo": image}}, sdk.TypeSafeUnprocessableEntityError, "images"),
        ({}, {"questions": {**QUESTIONS, "more": QUESTIONS["team"]}}, sdk.TypeSafeAPIError, "413 questions"),
        ({"retry": sdk.RetryPolicy(max_retries=0)}, {"state": "FAIL"}, sdk.TypeSafeInternalServerError, "a failure"),
    ]
    for settings, change, error, message in refusals:
        with connect(server, **settings) as typesafe, pytest.raises(error, match=message) as raised:
            typesafe.system_one(**{"state": "sales", "questions": QUESTIONS, **change})
        assert raised.value.request_id.startswith("req_")


def test_the_client_retries_after_a_full_queue(serve, held):
    server = serve(held, queue=1)
    statuses = []

    def make_room(response):
        statuses.append(response.status_code)
        held.go.set()
        first.result()

    with ThreadPoolExecutor() as pool:
        first = pool.submit(server.ask)
        wait_until(lambda: held.passes)
        with connect(server, http_client=httpx2.Client(event_hooks={"response": [make_room]})) as typesafe:
            assert typesafe.system_one(state="sales", questions=QUESTIONS).choices["team"].choice == "sales"
    assert statuses == [429, 200]


def test_the_javascript_client(serve):
    node = shutil.which("node")
    if not node or subprocess.run([node, "-e", "require('@typesafe-ai/sdk')"], capture_output=True).returncode:
        pytest.skip("needs Node.js, and the npm package @typesafe-ai/sdk in NODE_PATH")
    command = [node, Path(__file__).with_name("sdk_client.cjs"), serve(key="s3cret").url, "s3cret"]
    seen = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=PATIENCE).stdout)
    assert seen["answers"]["team"]["choice"] == seen["longAnswer"] == "sales"
    assert seen["answers"]["urgent"]["noul"] > 0.8
    assert seen["answers"]["severity"]["legend"] == {"0": "low", "1": "high"}
    assert seen["requestId"].startswith("req_")
    assert seen["models"] == ["keywords", "jev-latest", "default"]
    assert seen["errors"] == ["AuthenticationError", "NotFoundError", "UnprocessableEntityError"]
    assert seen["longEncoding"] == ("zstd" if seen["nodeHasZstd"] else None)
