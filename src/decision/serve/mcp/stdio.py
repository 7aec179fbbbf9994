"""MCP on standard input and output."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from mcp.server.stdio import stdio_server

from decision.core.answers import Response
from decision.core.decider import Decider
from decision.core.questions import Question
from decision.core.requests import Request, parse_request
from decision.serve.dialects import Dialect
from decision.serve.mcp.tools import tool_server
from decision.support.errors import or_raise


def serve_stdio(load: Callable[[], Decider], stored: Mapping[str, Question]) -> None:
    """Until the client closes the input.

    Clients give a server only seconds to start, so another thread talks to them while this one loads the model.
    """
    waiting: SimpleQueue[tuple[Request, Future[Response]] | None] = SimpleQueue()
    ended: Future[None] = Future()
    has_streams = threading.Event()

    async def answer(arguments: dict[str, Any], dialect: Dialect) -> dict[str, Any]:
        response: Future[Response] = Future()
        # With no folder, no client's text is ever taken for a path.
        waiting.put((parse_request(dialect.request(arguments), None, stored=stored), response))
        return dialect.response(await asyncio.wrap_future(response))

    async def talk() -> None:
        server = tool_server(answer, stored)
        async with stdio_server() as (incoming, outgoing):
            has_streams.set()
            await server.run(incoming, outgoing, server.create_initialization_options())

    def talk_until_closed() -> None:
        try:
            asyncio.run(talk())
            ended.set_result(None)
        except Exception as error:
            ended.set_exception(error)
        has_streams.set()
        waiting.put(None)

    threading.Thread(target=talk_until_closed, name="mcp", daemon=True).start()
    has_streams.wait()  # From then on, whatever a library prints goes to standard error.
    with load() as decider:
        for request, response in iter(waiting.get, None):
            if response.set_running_or_notify_cancel():
                try:
                    response.set_result(or_raise(decider.answer([request])[0]))
                except Exception as error:
                    response.set_exception(error)
    ended.result()
