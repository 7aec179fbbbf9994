"""The HTTP client that every remote engine shares: concurrency, time limits, retries, and a key that stays secret."""

import json
import random
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel

from decision.backends.remote.endpoint import Endpoint, is_loopback
from decision.support.errors import DecisionError, InputError, ModelError, first_line
from decision.support.limits import MAX_REPLY_BYTES
from decision.support.storage import validate
from decision.support.threads import run_together

Item = TypeVar("Item")
Result = TypeVar("Result")
Reply = TypeVar("Reply", bound=BaseModel)

ATTEMPTS = 5
FIRST_WAIT_SECONDS = 0.5  # Doubled after each attempt.
LONGEST_WAIT_SECONDS = 120

_CONNECT_SECONDS = 10


class RequestFailedError(ModelError):
    """One request failed, and the service goes on answering others."""


class RefusedError(InputError):
    """The service will not take this request, such as one that is too long."""


class WrongAddressError(ModelError):
    """Nothing listens there, or a server of another kind."""


class _ForbiddenError(ModelError):
    """A content filter, or a key that is no longer good."""


class _PassingFault(Exception):
    def __init__(self, cause: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(cause)
        self.status = status
        self.wait = wait  # What the service asked for.


class Service:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        try:
            self._client = httpx.Client(
                headers={"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {},
                timeout=httpx.Timeout(endpoint.timeout, connect=min(endpoint.timeout, _CONNECT_SECONDS)),
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=endpoint.connections),
                trust_env=not is_loopback(endpoint.url),  # A proxy cannot reach this machine's own ports.
            )
        except (ImportError, ValueError, httpx.InvalidURL):  # Not quoted, since a proxy's address may hold a password.
            remedy = "Give an http:// proxy, or for SOCKS run: pip install 'httpx[socks]'"
            raise InputError(f"the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. {remedy}") from None
        self._thread = threading.local()  # ``abandoned`` is the event of the ``map`` that this thread works for.
        self._known_good: dict[str, Mapping[str, Any] | None] = {}  # By path, the first body that was answered.

    def map(self, call: Callable[[Item], Result], items: Sequence[Item]) -> list[Result | DecisionError]:
        """Run ``call`` concurrently. An item's own fault takes its place; any other ends them all and is raised."""
        abandoned = threading.Event()
        results: dict[int, Result | DecisionError] = {}
        waiting = deque(range(len(items)))

        def take() -> int | None:
            with suppress(IndexError):
                return None if abandoned.is_set() else waiting.popleft()
            return None

        def work() -> None:
            self._thread.abandoned = abandoned
            while (index := take()) is not None:
                try:
                    results[index] = call(items[index])
                except (InputError, RequestFailedError) as error:
                    results[index] = error

        try:
            run_together(work, min(len(items), self.endpoint.connections))
        finally:
            abandoned.set()  # After a fault or an interrupt, nothing more is sent.
        return [results[index] for index in range(len(items))]

    def call(self, path: str, reply: type[Reply], body: Mapping[str, Any] | None = None) -> Reply:
        """POST the body, or without one GET."""
        found = self._with_retries(path, body)
        self._known_good.setdefault(path, body)
        try:
            return validate(reply, found)
        except InputError as error:
            fault = f"sent a reply that is not of this engine: {error} Check --url."
            raise WrongAddressError(self._said(fault)) from None

    def close(self) -> None:
        self._client.close()

    def _with_retries(self, path: str, body: Mapping[str, Any] | None) -> object:
        abandoned: threading.Event = getattr(self._thread, "abandoned", threading.Event())
        attempt = 1
        while True:
            try:
                return self._send(path, body)
            except _ForbiddenError as error:
                raise (RefusedError if self._answers_others(path) else ModelError)(error.message) from None
            except _PassingFault as fault:
                if not self.endpoint.retry:
                    raise RequestFailedError(self._said(f"{fault}.")) from None
                backoff = FIRST_WAIT_SECONDS * 2 ** (attempt - 1) * random.uniform(0.75, 1.25)
                wait = backoff if fault.wait is None else fault.wait
                if wait > LONGEST_WAIT_SECONDS:
                    raise ModelError(self._said(f"{fault}, and asks for a wait of {wait:,.0f} s. Try later.")) from None
                if attempt == ATTEMPTS or abandoned.wait(wait):
                    own = fault.status != 429 and not abandoned.is_set() and self._answers_others(path)
                    kind = RequestFailedError if own else ModelError
                    raise kind(self._said(f"{fault}, at the last of {attempt} attempts.")) from None
            attempt += 1

    def _answers_others(self, path: str) -> bool:
        """Tells a service that is down from a request that it chokes on, which must not hold up a whole job."""
        if path not in self._known_good:
            return False
        try:
            self._send(path, self._known_good[path])
        except (_PassingFault, DecisionError):
            return False
        return True

    def _send(self, path: str, body: Mapping[str, Any] | None) -> object:
        try:
            response = self._fetch(path, body)
        except httpx.TimeoutException:
            raise _PassingFault(f"did not answer within --request-timeout, {self.endpoint.timeout:g} s") from None
        except httpx.ConnectError as error:
            if not self._known_good:  # It never answered, so the address is more likely wrong than the service busy.
                cause = f"cannot be reached: {first_line(error)}. Check --url, and that the server is running."
                raise WrongAddressError(self._said(cause)) from None
            raise _PassingFault(f"cannot be reached: {first_line(error)}") from None
        except httpx.HTTPError as error:
            raise _PassingFault(f"dropped the connection: {first_line(error).rstrip('.')}") from None

        try:
            found = response.json()
        except (ValueError, RecursionError):
            found = None
        status = response.status_code
        error_field = found.get("error") if isinstance(found, dict) else None
        if status == 200 and error_field:  # OpenRouter reports a provider's fault so.
            code = error_field.get("code") if isinstance(error_field, dict) else None
            status = code if isinstance(code, int) and code >= 400 else 502
        if status != 200:
            raise self._fault(status, path, _explanation(found, response), response.headers)
        if found is None:
            raise WrongAddressError(self._said(f"answered {path} with something other than JSON. Check --url."))
        return found

    def _fetch(self, path: str, body: Mapping[str, Any] | None) -> httpx.Response:
        """The whole reply, bounded in size and in time: httpx's own limit is on each read, and padding resets it."""
        deadline = time.monotonic() + self.endpoint.timeout
        content = bytearray()
        with self._client.stream("GET" if body is None else "POST", self.endpoint.url + path, json=body) as response:
            for chunk in response.iter_bytes():
                content += chunk
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("")
                if len(content) > MAX_REPLY_BYTES:
                    raise ModelError(self._said(f"sent a reply of more than {MAX_REPLY_BYTES >> 20} MiB. Check --url."))
        waits = {name: value for name, value in response.headers.items() if name.startswith("retry-after")}
        return httpx.Response(response.status_code, headers=waits, content=bytes(content))

    def _fault(self, status: int, path: str, explanation: str, headers: httpx.Headers) -> Exception:
        # The key goes before the text is cut, or half of it could stay.
        cause = f"answered {status} ({self._without_key(explanation)[:300]})"
        if status in (408, 429) or (status >= 500 and status != 501):
            return _PassingFault(cause, status, _asked_wait(headers))
        if status in (400, 413, 422):
            return RefusedError(self._said(f"{cause}."))
        if status in (401, 403):
            return (_ForbiddenError if status == 403 else ModelError)(
                self._said(f"{cause}. {self.endpoint.key_remedy}")
            )
        if status == 402:
            return ModelError(self._said(f"{cause}. Add credit to the account."))
        return WrongAddressError(self._said(f"{cause} for {path}. Check --url and the model's name."))

    def _said(self, message: str) -> str:
        return self._without_key(f"{self.endpoint.url} {message}")

    def _without_key(self, text: str) -> str:
        if not (key := self.endpoint.key):
            return text
        # A placeholder such as "x", which people give local servers, is also part of ordinary words.
        return (
            text.replace(key, "[key]") if len(key) >= 8 else re.sub(rf"(?<![\w.]){re.escape(key)}(?!\w)", "[key]", text)
        )


def _explanation(found: object, response: httpx.Response) -> str:
    said = _message(found) or response.text or response.reason_phrase
    match found:
        # OpenRouter's own message is only "Provider returned error". The provider's reply is text inside it.
        case {"error": {"metadata": {"raw": raw} as metadata}}:
            with suppress(TypeError, ValueError, RecursionError):
                raw = json.loads(raw)
            said = f"{said}: {metadata.get('provider_name') or 'it'} said: {_message(raw)}"
    return " ".join(str(said).split()).rstrip(".")


def _message(found: object) -> object:
    for key in ("error", "message", "detail"):  # Servers nest their message under any of these.
        if isinstance(found, dict) and found.get(key):
            found = found[key]
    return found


def _asked_wait(headers: httpx.Headers) -> float | None:
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            return max(0.0, float(headers[name]) * seconds)
        except (KeyError, ValueError):
            continue
    try:
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError):
        return None
