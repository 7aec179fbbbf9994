"""Clients that stall, and an engine that dies."""

import socket
import time
from contextlib import suppress

import pytest

from decision.core.decider import Decider
from decision.serve import connections
from tests.support.scorers import KeywordScorer
from tests.support.servers import PATIENCE, HeldScorer, connect, server_thread, wait_until

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


def open_socket(url):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
    connection.settimeout(PATIENCE)
    connection.connect(("127.0.0.1", connect(url).port))
    return connection


def stall_on_replies(server, connection):
    """Ask for far more than the sockets' buffers hold, and read none of it."""
    connection.sendall(b"GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n" * 2000)
    wait_until(lambda: any(each.flow.write_paused for each in list(server._http.server_state.connections)))


def test_a_client_that_reads_no_replies_does_not_hold_up_a_stop(monkeypatch):
    monkeypatch.setattr(connections, "REPLY_SECONDS", 10 * PATIENCE)
    monkeypatch.setattr(connections, "REPLY_SECONDS_WHEN_STOPPING", 0.05)
    with server_thread(Decider(KeywordScorer())) as server:  # Leaving this asserts that the server stopped.
        stall_on_replies(server, connection := open_socket(server.url))
    connection.close()
    assert not server._http.server_state.connections


def test_a_client_that_reads_no_replies_is_dropped(monkeypatch):
    monkeypatch.setattr(connections, "REPLY_SECONDS", 0.5)
    with server_thread(Decider(KeywordScorer())) as server, open_socket(server.url) as connection:
        stall_on_replies(server, connection)
        wait_until(lambda: not server._http.server_state.connections)


@pytest.mark.parametrize("sent", [b"", HEALTH[:-2]], ids=["nothing", "half"])
def test_headers_that_stop_are_timed_out(client, monkeypatch, sent):
    monkeypatch.setattr(connections, "HEADER_SECONDS", 0.05)
    with open_socket(client.url) as connection:
        connection.sendall(sent)
        with suppress(ConnectionResetError):
            assert connection.recv(4096) == b""


def test_headers_that_drip_are_timed_out_on_a_used_connection_too(client, monkeypatch):
    def drip():
        for _ in range(10_000):
            connection.sendall(b"a")
            time.sleep(0.005)

    with open_socket(client.url) as connection:
        connection.sendall(HEALTH)
        assert connection.recv(4096).split()[1] == b"200"
        monkeypatch.setattr(connections, "HEADER_SECONDS", 0.1)
        connection.sendall(HEALTH[:-2] + b"X-Slow: ")
        with pytest.raises(ConnectionError):
            drip()


def test_neither_a_slow_model_nor_an_idle_connection_is_timed_out(serve, monkeypatch):
    class Slow(KeywordScorer):
        def score(self, requests):
            time.sleep(0.7)
            return super().score(requests)

    monkeypatch.setattr(connections, "HEADER_SECONDS", 0.5)
    client = serve(Slow())
    stream = client.ask().extensions["network_stream"]
    time.sleep(0.7)
    assert client.get("/health").extensions["network_stream"] is stream


def test_health_notices_a_dead_engine_and_has_it_started_again(serve):
    class Mortal(HeldScorer):
        alive = True

        def is_alive(self):
            return self.alive

        def score(self, requests):
            scored = super().score(requests)
            self.alive = True
            return scored

    client = serve(scorer := Mortal())
    assert client.get("/health").status_code == 200
    scorer.alive = False
    responses = [client.get("/health") for _ in range(3)]
    scorer.go.set()
    assert {(each.status_code, each.json()["detail"][0]["type"]) for each in responses} == {(503, "engine_down")}
    wait_until(lambda: client.get("/health").status_code == 200)
    assert len(scorer.seen) <= 2  # A second may be sent just as the first ends.
