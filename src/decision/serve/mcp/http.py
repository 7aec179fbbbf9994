"""The server's ``/mcp``: no sessions and no streams, with the queue, the limits and the log of the other routes."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from starlette.datastructures import Headers
from starlette.requests import Request as HttpRequest
from starlette.types import Message, Receive, Scope, Send

from decision.core.questions import Question
from decision.serve.answering import Answerer
from decision.serve.bodies import receive_body
from decision.serve.dialects import Dialect
from decision.serve.refusals import Refusal
from decision.support.errors import InputError
from decision.support.extras import needing_extra

if TYPE_CHECKING:
    from mcp.server.lowlevel import Server

PATH = "/mcp"


@dataclass(frozen=True)
class McpRoute:
    """An ASGI app. The SDK is an extra and slow to import, so that waits for the first request."""

    answerer: Answerer
    stored: Mapping[str, Question]
    body_limit: int

    @cached_property
    def _server(self) -> "Server[Any]":
        try:
            with needing_extra("mcp", PATH):
                from decision.serve.mcp.tools import tool_server
        except InputError:  # Its command would show a client our paths.
            raise Refusal(
                404, f"{PATH} needs the 'mcp' extra. On the server, decision mcp says how to add it."
            ) from None
        return tool_server(self._answer, self.stored)

    async def _answer(self, arguments: dict[str, Any], dialect: Dialect) -> dict[str, Any]:
        return await self.answerer.answer_body(json.dumps(arguments).encode(), Headers(), dialect)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread = [await receive_body(HttpRequest(scope, receive), self.body_limit)]
        server = await asyncio.to_thread(lambda: self._server)
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        async def receive_again() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        # One for each request, since it holds no session. The gateway has checked the host, the origin and the key.
        manager = StreamableHTTPSessionManager(
            server,
            stateless=True,
            json_response=True,
            json_cancel_on_disconnect=True,
            max_request_body_size=self.body_limit,
        )
        async with manager.run():
            await manager.handle_request(scope, receive_again, send)
