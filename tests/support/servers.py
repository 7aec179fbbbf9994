"""A live server on loopback, in this process or its own, and a scorer that a test can hold up."""

import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from decision.serve.limits import Limits
from decision.serve.server import Server, bind
from tests.support.scorers import KeywordScorer

PATIENCE = 120  # Seconds. Only a test that is failing waits this long.


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


class HeldScorer(KeywordScorer):
    """Records its passes, and holds each until ``go`` is set."""

    def __init__(self):
        super().__init__()
        self.passes = []
        self.go = threading.Event()

    def score(self, requests):
        self.passes.append(requests)
        assert self.go.wait(PATIENCE)
        return super().score(requests)


@contextmanager
def server_thread(decider, key=None, log=None, **limits):
    with bind("127.0.0.1", 0) as listener:
        server = Server(decider, listener, Limits(**limits), key, log)
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.stop()
            thread.join(PATIENCE)
            assert not thread.is_alive()


@contextmanager
def server_process(*arguments, program=("-m", "decision")):
    """Run ``decision serve ARGUMENTS`` on a free port, without a key. Gives the process and its URL."""
    command = [sys.executable, *program, "serve", "--port", "0", *map(str, arguments)]
    environment = {name: value for name, value in os.environ.items() if name != "DECISION_API_KEY"}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            said = ""
            while not (match := re.search(r"TYPESAFE_BASE_URL=(\S+)", said)):
                line = process.stderr.readline()
                assert line, f"the server did not start:\n{said}"
                said += line
            yield process, match[1]
        finally:
            process.kill()


def connect(url):
    """The standard library's client, which takes the least CPU from the server beside it."""
    return HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)


def post(connection, body, headers):
    connection.request("POST", "/v1/systemone", body, headers)
    response = connection.getresponse()
    return response.status, response.read()


def post_all(url, requests, clients):
    """Send ``(body, headers)`` pairs from so many connections at once. Gives ``(status, body)`` pairs, in order."""
    own = threading.local()
    with ExitStack() as stack, ThreadPoolExecutor(clients) as pool:

        def send(request):
            if not hasattr(own, "connection"):
                own.connection = stack.enter_context(closing(connect(url)))
            return post(own.connection, *request)

        return list(pool.map(send, requests))
