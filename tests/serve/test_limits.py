import gzip
import json
import socket
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decision.core.formats import FORMATS
from decision.core.requests import make_request
from decision.core.scores import Temperatures
from decision.core.seams import Backend, Runtime
from decision.scorers.letters import LetterScorer
from decision.scorers.readout import Readout
from decision.serve import bodies
from decision.serve.limits import Limits
from decision.serve.sizes import measure
from decision.support.errors import LimitError
from tests.support.scorers import KeywordScorer
from tests.support.servers import PATIENCE

NOUL = {"type": "noul"}


class WordCounter(KeywordScorer):
    """A prompt has a token for each word of the state."""

    counted = 0

    def prompt_tokens(self, request):
        self.counted += 1
        return [len(request.state.split())] * len(request.questions)


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize(
    ("limit", "request_of_size"),
    [
        ("questions", lambda n: ("", {f"q{i}": NOUL for i in range(n)})),
        ("options", lambda n: ("", {"q": {"criteria": [f"o{i}" for i in range(n)]}})),
        ("nesting", lambda n: (nested(n), {"q": NOUL})),
        ("nesting", lambda n: ("", {"q": {**NOUL, "instructions": nested(n)}})),
        ("prompt_tokens", lambda n: ("a " * n, {"q": NOUL})),
        ("request_tokens", lambda n: ("a " * (n // 2 + n % 2), {"q": NOUL, "r": NOUL})),
    ],
)
def test_a_limit_is_exact_and_its_error_names_the_flag(serve, limit, request_of_size):
    scorer = WordCounter()
    client = serve(scorer, **{limit: 6})
    assert client.ask(*request_of_size(6)).status_code == 200
    refused = client.ask(*request_of_size(7))
    assert refused.status_code == 413
    assert f"--max-{limit.replace('_', '-')}" in refused.json()["error"]
    assert len(scorer.seen) == 1


def test_the_body_limit_holds_however_the_body_is_sent(serve):
    client = serve(body_bytes=500)
    for size, status in [(500, 200), (501, 413)]:
        body = json.dumps({"state": "", "questions": {"q": NOUL}}).ljust(size).encode()
        forms = [(body, ""), (iter([body]), ""), (gzip.compress(body), "gzip"), (bodies.zstd.compress(body), "zstd")]
        for content, encoding in forms:
            response = client.post("/v1/systemone", content=content, headers={"content-encoding": encoding})
            assert response.status_code == status


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", bodies.zstd.compress)])
def test_a_compression_bomb_is_not_expanded(encoding, compress):
    bomb = compress(bytes(20_000_000))
    tracemalloc.start()
    try:
        with pytest.raises(LimitError):
            bodies.decompress(bomb, encoding, 100_000)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("length", "status"), [(10**12, b"413"), (100, b"408")])
def test_a_body_that_is_only_announced_is_refused(client, monkeypatch, length, status):
    monkeypatch.setattr(bodies, "UPLOAD_SECONDS", 0.05)
    with socket.create_connection(("127.0.0.1", client.base_url.port), PATIENCE) as connection:
        connection.sendall(b"POST /v1/systemone HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n{" % length)
        assert connection.recv(4096).split()[1] == status


def test_headers_that_never_end_are_refused(client):
    with socket.create_connection(("127.0.0.1", client.base_url.port), PATIENCE) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nX-Long: " + b"a" * 20_000)
        assert connection.recv(4096).split()[1] == b"400"


@pytest.mark.parametrize("body", [b"[" * 500_000, b'{"state": %s}' % (b"9" * 100_000)], ids=["deep", "digits"])
def test_json_that_would_exhaust_the_parser_is_413(client, body):
    assert client.post("/v1/systemone", content=body).status_code == 413


def test_the_tokenizer_runs_only_when_the_bytes_cannot_tell(serve):
    scorer = WordCounter()
    client = serve(scorer)
    many = {f"q{i}": NOUL for i in range(1000)}
    assert client.ask("a " * 500).status_code == 200
    assert client.ask("a " * 400_000).status_code == 413
    assert client.ask("a " * 100_000, many).status_code == 413
    assert scorer.counted == 0
    assert client.ask("a " * 2000, many).status_code == 413
    assert scorer.counted == Limits.request_tokens // 2000 + 1


class ByteBackend(Backend):
    runtime = Runtime("bytes")

    def read(self, prompts):
        raise NotImplementedError

    def count_tokens(self, prompts):
        return [sum(len(message.content.encode()) for message in prompt.messages) for prompt in prompts]


texts = st.builds(str.__mul__, st.text(max_size=3), st.sampled_from([1, 400]))
states = st.recursive(
    texts | st.integers() | st.just([0] * 300), lambda inner: st.lists(inner) | st.dictionaries(texts, inner)
)


@settings(max_examples=50)
@given(states, texts, st.integers(2, 30), st.sampled_from(sorted(FORMATS)), st.integers(2, 26), st.integers(1, 26))
def test_counting_is_never_skipped_for_a_request_past_a_limit(state, about, options, name, labels, rotations):
    request = make_request(state, {"q": {"instructions": about, "criteria": {f"o{i}": about for i in range(options)}}})
    labels = min(labels, len(getattr(FORMATS[name], "labels", range(26))))  # basal-1 has ten.
    scorer = LetterScorer("bytes", ByteBackend(), Readout(FORMATS[name], labels, rotations), Temperatures(), None)
    lengths = scorer.prompt_tokens(request)
    for limits in Limits(prompt_tokens=max(lengths) - 1), Limits(request_tokens=sum(lengths) - 1):
        try:
            size = measure(request, limits)
        except LimitError:
            continue
        assert size.needs_count
