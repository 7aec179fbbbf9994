"""The way of one ``/v1/systemone`` request, from its body to its response."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest

from decision.core.answers import Response
from decision.core.decider import Decider
from decision.core.requests import Request, parse_request
from decision.serve.batcher import Batcher
from decision.serve.bodies import REQUEST_PART, decompress, parse_body, read_parts, receive_body
from decision.serve.dialects import Dialect
from decision.serve.limits import Limits
from decision.serve.log import NOT_LOGGED, DecisionLog
from decision.serve.metrics import Metrics
from decision.serve.refusals import Refusal
from decision.serve.sizes import Size, count_tokens, measure
from decision.support.errors import InputError, quote, suggest

T = TypeVar("T")

_ALIASES = ("jev-latest", "default")
_INLINE_BYTES = 16 * 1024  # Up to here, the work on a body takes less time than handing it to a thread is worth.
_QUEUE_BYTES = 256 * 2**20  # Of the accepted bodies, decompressed. Photos fill this long before the count does.
_MAX_RETRY_SECONDS = 10  # The official clients give up rather than wait past 30 s in all.


class Answerer:
    """Used from the event loop only."""

    def __init__(
        self, decider: Decider, batcher: Batcher, limits: Limits, metrics: Metrics, log: DecisionLog | None
    ) -> None:
        self.model_names = tuple(dict.fromkeys([decider.model, *_ALIASES]))
        self._scorer = decider.scorer
        self._questions = decider.questions
        self._batcher = batcher
        self._limits = limits
        self._metrics = metrics
        self._log = log
        self._accepted = 0
        self._accepted_bytes = 0
        metrics.queue.set_function(lambda: self._accepted)

    async def answer(self, http: HttpRequest, dialect: Dialect) -> dict[str, Any]:
        started = time.perf_counter()
        body = await receive_body(http, self._limits.body_bytes)
        with dialect.naming_places():
            return await _while_connected(http, self.answer_body(body, http.headers, dialect, started))

    async def answer_body(
        self, body: bytes, headers: Headers, dialect: Dialect, started: float | None = None
    ) -> dict[str, Any]:
        """``started`` is when the body began to arrive."""
        started = started or time.perf_counter()
        if self._accepted >= self._limits.queue:
            raise self._queue_full(f"{self._limits.queue:,} requests. Try again shortly, or raise --max-queue.")
        self._accepted += 1
        try:
            response, key = await self._answer(body, headers, dialect)
        finally:
            self._accepted -= 1
        seconds = time.perf_counter() - started
        self._metrics.answered(response, seconds)
        return {**dialect.response(response), **({"id": key} if key else {}), "latency_ms": round(seconds * 1000, 3)}

    async def _answer(self, body: bytes, headers: Headers, dialect: Dialect) -> tuple[Response, str | None]:
        """And the decision's id, if the log has kept it."""
        encoding = headers.get("content-encoding", "")
        body = await _work_on(body, partial(decompress, content_encoding=encoding, limit=self._limits.body_bytes))
        if self._accepted_bytes + len(body) > _QUEUE_BYTES:
            raise self._queue_full(f"{_QUEUE_BYTES >> 20} MiB of requests. Try again shortly, or send smaller images.")
        self._accepted_bytes += len(body)
        try:
            is_multipart = headers.get("content-type", "").lower().startswith("multipart/")
            parts = await read_parts(body, headers) if is_multipart else {}
            request, size = await _work_on(body, partial(self._read, parts=parts, dialect=dialect))
            if size.needs_count:
                await asyncio.to_thread(count_tokens, request, self._limits, self._scorer)
            response = await asyncio.wrap_future(self._batcher.submit(request, size.costs))
            if self._log is None:
                return response, None
            key = await asyncio.wrap_future(self._log.keep(request, response))
            return response if key else replace(response, warnings=(*response.warnings, NOT_LOGGED)), key
        finally:
            self._accepted_bytes -= len(body)

    def _read(self, body: bytes, parts: dict[str, bytes], dialect: Dialect) -> tuple[Request, Size]:
        value = dialect.request(parse_body(parts.pop(REQUEST_PART, body)))
        if isinstance(value, dict) and (model := value.get("model")) is not None:
            if not isinstance(model, str):
                raise InputError(f"expected a model's name, not {quote(model)}.", ("model",))
            if model not in self.model_names:
                fault = f"{quote(model)} is not served here. {suggest(model, self.model_names)}"
                raise Refusal(404, fault, ("model",), code="model_not_found")
        # With no folder, no client's text is ever taken for a path.
        request = parse_request(value, None, parts, stored=self._questions)
        return request, measure(request, self._limits)

    def _queue_full(self, extent: str) -> Refusal:
        # Half of the backlog: by then there is room, and the model has not yet run dry.
        seconds = min(max(self._batcher.backlog_seconds() / 2, 0.1), _MAX_RETRY_SECONDS)
        headers = {"Retry-After": str(math.ceil(seconds)), "retry-after-ms": str(math.ceil(seconds * 1000))}
        return Refusal(429, f"the queue is full, at {extent}", headers=headers)


async def _while_connected(http: HttpRequest, work: Awaitable[T]) -> T:
    """Cancel the work when the client leaves, which after the body is all that there is left to receive."""
    # In this order, so that this thread has nothing left to do, and leaves the GIL alone, once the model starts.
    leaving, working = asyncio.ensure_future(http.receive()), asyncio.ensure_future(work)
    either: list[asyncio.Future[Any]] = [working, leaving]
    try:
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


async def _work_on(body: bytes, work: Callable[[bytes], T]) -> T:
    """A large body goes to a thread, so that other requests are not kept waiting."""
    return work(body) if len(body) <= _INLINE_BYTES else await asyncio.to_thread(work, body)
