"""Listening, running and stopping."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import nullcontext

import uvicorn

from decision.core.decider import Decider
from decision.serve.access import access_at
from decision.serve.app import create_app
from decision.serve.batcher import Batcher
from decision.serve.connections import Connection
from decision.serve.health import warm_up
from decision.serve.limits import Limits
from decision.serve.log import DecisionLog, LogSettings
from decision.serve.metrics import Metrics
from decision.support.errors import InputError, quote

logger = logging.getLogger(__name__)

# Longer than clients and load balancers keep an idle connection (30 and 60 s), so that they never reuse a closed one.
_KEEP_ALIVE_SECONDS = 75


def bind(host: str, port: int) -> socket.socket:
    """Take the address, so that a fault shows before the model loads. Connections are refused until it has."""
    try:
        # asyncio turns off Nagle's algorithm, and with it a 40 ms delay, only on sockets that name their protocol.
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError):
        raise InputError(f"the host {quote(host)} is not known. Give --host an address such as 127.0.0.1.") from None
    listener = socket.socket(family, kind, protocol)
    try:
        if os.name == "posix":  # On Windows this would allow two servers on one port.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise InputError(f"cannot listen on {host} port {port}: {error.strerror}. Change --port or --host.") from None
    return listener


class _Http(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        logger.info("Finishing the accepted requests. Interrupt again to stop at once.")
        await super().shutdown(sockets)


class Server:
    def __init__(
        self, decider: Decider, listener: socket.socket, limits: Limits, key: str | None, log: LogSettings | None = None
    ) -> None:
        host, port = listener.getsockname()[:2]
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://[{shown}]:{port}" if ":" in shown else f"http://{shown}:{port}"
        self._listener = listener
        metrics = Metrics()
        self._batcher = Batcher(decider, metrics)
        self._log = DecisionLog(log, decider) if log else None
        config = uvicorn.Config(
            create_app(decider, self._batcher, limits, access_at(host, key), metrics, self._log),
            http=Connection,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        self._http = _Http(config)
        listener.listen(config.backlog)

    def run(self) -> None:
        """Serve until ``stop``, and then until all that was accepted is answered.

        HTTP gets a new thread and the model keeps this one, on which it was loaded: frameworks tie their thread
        pools and device streams to a thread.
        """
        failures: list[BaseException] = []

        def serve_http() -> None:
            try:
                self._http.run([self._listener])
            except BaseException as error:
                failures.append(error)
            finally:
                self._batcher.close()

        with self._log or nullcontext():
            threading.Thread(target=serve_http, name="http", daemon=True).start()
            self._batcher.run()
        if failures:
            raise failures[0]

    def stop(self) -> None:
        self._http.should_exit = True


def serve_until_signal(
    decider: Decider,
    listener: socket.socket,
    limits: Limits,
    key: str | None,
    ready: Callable[[str], None],
    log: LogSettings | None = None,
) -> None:
    """``ready`` is given the server's URL. SIGTERM or Ctrl-C stops it in good order, and a second stops it at once."""
    warm_up(decider)  # If it fails, /health must not say ok.
    server = Server(decider, listener, limits, key, log)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore_handlers() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def stop(*_: object) -> None:
        restore_handlers()
        server.stop()

    for number in handlers:
        signal.signal(number, stop)
    try:
        ready(server.url)
        server.run()
    finally:
        restore_handlers()
