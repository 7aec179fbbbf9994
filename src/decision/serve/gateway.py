"""What every request passes through: the access checks, the request id, the safety headers, and errors as responses."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from decision.serve import openai
from decision.serve.access import Access
from decision.serve.metrics import Metrics
from decision.serve.refusals import refusal_for

_CLIENT_LEFT = 499  # As nginx counts it. Never sent.
_ID_HEADERS = (b"x-typesafe-request-id", b"x-request-id")  # Where TypeSafe's SDKs look, and OpenAI's.
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


@dataclass(frozen=True)
class Gateway:
    """ASGI middleware."""

    app: ASGIApp
    access: Access
    metrics: Metrics
    open_paths: Collection[str]  # These need no key.
    counted_paths: Collection[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_id = f"req_{secrets.token_hex(12)}"
        status = _CLIENT_LEFT

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                ids = [(name, request_id.encode()) for name in _ID_HEADERS]
                message["headers"] = [*message["headers"], *ids, *_HEADERS]
            await send(message)

        try:
            headers = Headers(scope=scope)
            self.access.check_site(headers)
            if scope["path"] not in self.open_paths:
                self.access.check_key(headers)
            await self.app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            refusal = refusal_for(error, request_id)
            response = openai.error_response(refusal) if scope["path"] == openai.PATH else refusal.response()
            await response(scope, receive, send_with_headers)
        if scope["path"] in self.counted_paths:
            self.metrics.requests.labels(status).inc()
