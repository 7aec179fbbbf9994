"""Where a remote model's requests go, and which key goes with them."""

import logging
import os
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

import httpx

from decision.backends.remote.endpoint import Endpoint, is_loopback
from decision.loading.options import ModelOptions, UrlFromFile
from decision.support.errors import InputError, quote, within
from decision.support.values import parse_json, plain_json

logger = logging.getLogger(__name__)

# These say what is asked, and of which model. A run's provenance would be untrue if they could be replaced.
_OUR_FIELDS = ("model", "models", "messages", "prompt", "state", "questions", "stream", "n")


@dataclass(frozen=True)
class Host:
    """Where a provider's server usually is."""

    url: str
    key_variable: str  # This and the next are the names that the engine's own client or server reads.
    url_variable: str | None = None
    connections: int = 8
    versioned: bool = False  # Whether the address includes /v1, as OpenAI's clients have it.


def find_endpoint(host: Host, options: ModelOptions) -> Endpoint:
    given = options.url if options.url is not None else os.environ.get(host.url_variable or "") or host.url
    url = _base_url(given, versioned=host.versioned)
    variable = host.key_variable
    if isinstance(options.url, UrlFromFile) and url != host.url:
        key = None
        remedy = f"No key goes to an address from a file. If you trust it with {variable}, pass it as --url."
    else:
        key = _key(variable)
        remedy = f"Check {variable}." if key else f"Set {variable} to its key."
    if not is_loopback(url):
        if key is None and url == host.url:
            raise InputError(f"{variable} is not set. Set it to your key, or name a server of your own with --url.")
        logger.info("States are sent to %s.", url)
        if key and url.startswith("http:"):
            logger.warning("%s is sent there unencrypted. Use https, or unset it.", variable)
    return with_limits(Endpoint(url, key, remedy, host.connections), options)


def with_limits(endpoint: Endpoint, options: ModelOptions) -> Endpoint:
    return replace(
        endpoint,
        connections=options.connections or endpoint.connections,
        timeout=options.request_timeout or endpoint.timeout,
        extra_body=_extra_body(options.extra_body),
    )


def _base_url(given: str, *, versioned: bool) -> str:
    """Users write the root, the root with /v1, or the whole route. All mean the same."""
    given = given.strip()
    if any(mark in given for mark in "@?#"):  # Not quoted, since it may hold a secret.
        raise InputError("an address cannot hold a user, password or query. Keys come from the environment.", ("url",))
    try:
        parts, url = urlsplit(given), httpx.URL(given)
        usable = parts.scheme in ("http", "https") and url.host and parts.port != 0 and " " not in given
    except (ValueError, httpx.InvalidURL):
        usable = False
    if not usable:
        raise InputError(f"expected an address such as http://127.0.0.1:8000, not {quote(given)}.", ("url",))
    path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/systemone")
    return f"{parts.scheme}://{parts.netloc}{(path or '/v1') if versioned else path.removesuffix('/v1')}"


def _key(variable: str) -> str | None:
    key = os.environ.get(variable, "").strip()
    if not all("!" <= character <= "~" for character in key):
        raise InputError(f"{variable} holds a space or a character that no key has. Copy the key again.")
    return key or None


def _extra_body(text: str | None) -> dict[str, Any]:
    with within("extra_body"):
        extra = {} if text is None else plain_json(parse_json(text))
        if not isinstance(extra, dict):
            raise InputError(f"expected a JSON object, not {quote(extra)}.")
        if reserved := [name for name in _OUR_FIELDS if name in extra]:
            raise InputError(f"{quote(reserved[0])} cannot be replaced. Remove it.")
    return dict(sorted(extra.items()))
