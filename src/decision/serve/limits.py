"""The server's limits. Imported for ``--help``, so nothing here may be slow to import."""

from dataclasses import dataclass

from decision.support.limits import MAX_NESTING, MAX_OPTIONS, MAX_QUESTIONS

LOG_DAYS = 30


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Each is set by the flag ``--max-<name>``."""

    body_bytes: int = 1024 * 1024  # As sent, and again after decompression.
    nesting: int = MAX_NESTING
    questions: int = MAX_QUESTIONS
    options: int = MAX_OPTIONS
    prompt_tokens: int = 32_768
    request_tokens: int = 262_144
    queue: int = 256  # Requests that have arrived and are not yet answered.
