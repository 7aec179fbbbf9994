"""Where a remote engine listens, and the user's settings for calls to it."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx


@dataclass(frozen=True)
class Endpoint:
    url: str  # Without a closing slash.
    key: str | None = field(default=None, repr=False)
    key_remedy: str = ""  # What to say when the service wants another key.
    connections: int = 1
    timeout: float = 120.0
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    retry: bool = True

    def extended(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """The body with the user's extra fields. An object adds to ours, a null removes ours, and the rest replace."""
        merged = dict(body)
        for key, value in self.extra_body.items():
            both_objects = isinstance(value, dict) and isinstance(body.get(key), dict)
            merged[key] = {**body[key], **value} if both_objects else value
        return {key: value for key, value in merged.items() if value is not None}


def is_loopback(url: str) -> bool:
    host = httpx.URL(url).host
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
