"""A loopback HTTP server that a test scripts, for the faults that a real host will not produce on demand."""

import json
import math
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = object()  # Closes the connection with no reply.


@dataclass
class Reply:
    status: int = 200
    body: object = None  # JSON, or bytes.
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    path: str
    body: object
    headers: object

    @property
    def text(self):
        return json.dumps(self.body)


class MockHost(ThreadingHTTPServer):
    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer  # Given a Seen, gives a Reply, a JSON body or DROP.
        self.script = []  # Replies that go first.
        self.seen = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, *_):
        """A client that gave up is part of some tests."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        seen = Seen(self.path, json.loads(content) if content else None, self.headers)
        self.server.seen.append(seen)
        reply = self.server.script.pop(0) if self.server.script else self.server.answer(seen)
        if reply is DROP:
            return
        reply = reply if isinstance(reply, Reply) else Reply(body=reply)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"content-length": len(body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def mock_host(answer):
    with MockHost(answer) as host:
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield host
        finally:
            host.shutdown()


def completion(probabilities=None, **fields):
    """A chat completion that lists these tokens. A negative "probability" is sent as the log-probability itself."""
    listed = (probabilities or {"A": 0.75, "B": 0.25}).items()
    top = [{"token": token, "logprob": math.log(p) if p > 0 else p} for token, p in listed]
    choice = {"message": {"content": "A"}, "finish_reason": "length", "logprobs": {"content": [{"top_logprobs": top}]}}
    return {"model": "m", "choices": [choice], "usage": {"prompt_tokens": 10}, **fields}


def vllm_stand_in(folder, *, knows_token_ids=True):
    """vLLM's three routes as its source has them, computed by transformers. vLLM itself is too large for a test."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    turn = threading.Lock()

    def answer(seen):
        if seen.path == "/v1/models":
            return {"data": [{"id": "served", "root": str(folder), "max_model_len": 2048}]}
        if seen.path == "/tokenize":
            return {"tokens": tokenizer.encode(seen.body["prompt"], add_special_tokens=False)}
        if len(seen.body["logprob_token_ids"]) > 128:
            return {"error": {"code": 400, "message": "logprob_token_ids is greater than max allowed: 128"}}
        with turn, torch.inference_mode():
            logprobs = model(torch.tensor([seen.body["prompt"]])).logits[0, -1].log_softmax(-1)
        natural = logprobs.topk(seen.body["logprobs"]).indices.tolist()
        ids = [natural[0], *seen.body["logprob_token_ids"]] if knows_token_ids else natural
        return {"choices": [{"logprobs": {"top_logprobs": [{f"token_id:{i}": logprobs[i].item() for i in ids}]}}]}

    return answer
