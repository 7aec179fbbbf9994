"""Who may use the server."""

import hashlib
import hmac
import ipaddress
import logging
import os
import re
from dataclasses import dataclass

from starlette.datastructures import Headers

from decision.serve.refusals import Refusal
from decision.support.errors import InputError, quote

logger = logging.getLogger(__name__)

KEY_VARIABLE = "DECISION_API_KEY"
_HOST = re.compile(r"(?:\[(?P<bracketed>[0-9a-f:.]+)\]|(?P<name>[^:]+))(?::[0-9]*)?")


@dataclass(frozen=True, repr=False)
class Access:
    key: str | None
    loopback: bool  # Whether the server listens on this machine only.

    def check_site(self, headers: Headers) -> None:
        """Keep other sites' pages, open in a browser that can reach the server, from using it."""
        host = headers.get("host", "").lower()
        # A site can point its own name at 127.0.0.1. The browser then takes us for that site, but sends its name.
        match = _HOST.fullmatch(host)
        if self.loopback and not (match and is_loopback(match["name"] or match["bracketed"])):
            raise Refusal(403, f"the Host {quote(host)} is not this machine. Use localhost or 127.0.0.1.")
        origin = headers.get("origin")
        # Behind a proxy the Host differs from the page's origin, and only the browser knows that they are the same.
        if origin is None or headers.get("sec-fetch-site") == "same-origin":
            return
        if origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise Refusal(403, f"pages from {quote(origin)} may not use this server. Call it from your own backend.")

    def check_key(self, headers: Headers) -> None:
        if self.key is None:
            return
        scheme, _, given = headers.get("authorization", "").partition(" ")
        # Hashed first, so that not even the key's length shows in the time taken.
        digests = (hashlib.sha256(each.encode()).digest() for each in (given.strip(), self.key))
        if not hmac.compare_digest(*digests) or scheme.lower() != "bearer":
            message = "the key is missing or wrong. Send the server's key as 'Authorization: Bearer KEY'."
            raise Refusal(401, message, headers={"WWW-Authenticate": "Bearer"})


def access_at(address: str, key: str | None) -> Access:
    access = Access(key, is_loopback(address))
    if not access.loopback and key is None:
        logger.warning(
            "the server listens on %s, open to other machines. Set %s to require a key.", address, KEY_VARIABLE
        )
    return access


def key_from_environment() -> str | None:
    if KEY_VARIABLE not in os.environ:
        return None
    key = os.environ[KEY_VARIABLE].strip()
    # An empty value is usually a secret that failed to arrive, and must not open the server.
    if not key or not key.isascii() or not key.isprintable() or " " in key:
        raise InputError(f"{KEY_VARIABLE} must be printable ASCII without spaces, and not empty. Unset it for no key.")
    return key


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
