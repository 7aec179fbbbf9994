"""Every way in which the server says no, in the wire format's error shape."""

import logging
import traceback
from collections.abc import Mapping

from starlette.responses import JSONResponse

from decision.support.errors import DecisionError, InputError, LimitError

logger = logging.getLogger(__name__)

# By status: the error's ``type``, and what the OpenAPI document says of it.
KINDS = {
    400: ("unreadable_body", "The body is not JSON, or cannot be decompressed."),
    401: ("bad_key", "The server has a key, and the request does not carry it."),
    403: ("forbidden", "The request comes from another site's page, or names a foreign host."),
    404: ("not_found", "No such model or path."),
    405: ("method_not_allowed", "The path does not take this method."),
    408: ("slow_body", "The body did not arrive in time."),
    413: ("over_limit", "The request is past one of the server's limits."),
    422: ("invalid_request", "The request cannot be answered."),
    429: ("queue_full", "The queue is full. Try again after `Retry-After` seconds."),
    500: ("server_error", "The model or the server failed."),
    503: ("engine_down", "The process that runs the model has died, and is being started again."),
    507: ("log_failed", "The log cannot be written, so no outcome was stored."),
}


class Refusal(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        path: tuple[str | int, ...] = (),
        headers: Mapping[str, str] | None = None,
        code: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.cause = DecisionError(message, path)
        self.headers = headers
        self.code = code  # For OpenAI's shape of an error.

    def response(self) -> JSONResponse:
        place = ["body", *self.cause.path] if self.cause.path or self.status in (400, 413, 422) else []
        detail = {"loc": place, "msg": self.cause.message, "type": KINDS[self.status][0]}
        return JSONResponse({"error": str(self.cause), "detail": [detail]}, self.status, self.headers)


def refusal_for(error: Exception, request_id: str) -> Refusal:
    """What the client is told. A failure of ours is logged without its message, which may quote the state."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, InputError):
        return Refusal(413 if isinstance(error, LimitError) else 422, error.message, error.path)
    if isinstance(error, DecisionError):
        logger.error("The model failed on request %s. The response gives the cause.", request_id)
        return Refusal(500, error.message, error.path)
    frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    logger.error("Request %s failed with %s:\n%s", request_id, type(error).__name__, frames)
    return Refusal(500, f"the server failed. Its log has the details under {request_id}.")
