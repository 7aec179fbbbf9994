from contextlib import ExitStack

import httpx
import pytest

from decision.core.decider import Decider
from tests.support.scorers import KeywordScorer
from tests.support.servers import PATIENCE, HeldScorer, server_thread


class Client(httpx.Client):
    def ask(self, state="billing", questions=None, headers=None, **fields):
        questions = {"team": {"type": "choice", "criteria": ["billing", "sales"]}} if questions is None else questions
        return self.post("/v1/systemone", json={"state": state, "questions": questions, **fields}, headers=headers)

    def metric(self, name):
        values = dict(line.rsplit(" ", 1) for line in self.get("/metrics").text.splitlines())
        return float(values.get(name, 0))


def _connect(server):
    client = Client(base_url=server.url, timeout=PATIENCE, trust_env=False, verify=False)
    client.url = server.url
    return client


@pytest.fixture(scope="module")
def client():
    """A client of a server with the keyword scorer and the default limits."""
    with server_thread(Decider(KeywordScorer())) as server, _connect(server) as client:
        yield client


@pytest.fixture
def serve():
    """Start a server of the test's own, and give its client."""
    with ExitStack() as stack:

        def start(model=None, **settings):
            decider = model if isinstance(model, Decider) else Decider(model or KeywordScorer())
            client = _connect(stack.enter_context(server_thread(decider, **settings)))
            stack.callback(client.close)
            return client

        yield start


@pytest.fixture
def held(serve):
    """Depends on ``serve``, so that it lets go before the server is stopped."""
    scorer = HeldScorer()
    yield scorer
    scorer.go.set()
