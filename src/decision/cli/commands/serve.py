"""``decision serve``"""

import sys
from pathlib import Path
from typing import Any

from decision import api
from decision.cli.command import Given, command
from decision.cli.flags.model import ANSWER_FLAGS
from decision.cli.flags.parameters import AUDIT_RECORD, flag, switch
from decision.serve.limits import LOG_DAYS, Limits
from decision.support.limits import MAX_NESTING, MAX_OPTIONS, MAX_QUESTIONS, MAX_RECORD_BYTES

_BODY = "A body's size, decompressed. Default: 1 MiB, or 16 for images."


def _limit(name: str, text: str, most: int | None = None) -> Any:
    return flag(f"max_{name}", int, "N", text, getattr(Limits, name), min=1, max=most)


@command(
    flag("host", str, "ADDRESS", "0.0.0.0 lets other machines in.", "127.0.0.1"),
    flag("port", int, "N", "0 takes any free port.", 8000, min=0, max=65535),
    flag("questions", str, "FILE", "Questions for requests that give none, or only names. Default: the model's own."),
    flag("log", Path, "FILE", "Keep every decision in this SQLite file, and take outcomes. Default: keep nothing."),
    flag("log_days", float, "N", f"Delete logged decisions without an outcome after N days. Default: {LOG_DAYS}."),
    switch("no_log_states", "Keep the states out of the log."),
    AUDIT_RECORD,
    _limit("queue", "Requests accepted at a time. More get status 429."),
    flag("max_body_bytes", int, "N", _BODY, min=1, max=MAX_RECORD_BYTES),
    _limit("nesting", "The depth of JSON in a state or question.", MAX_NESTING),
    _limit("questions", "Questions in a request.", MAX_QUESTIONS),
    _limit("options", "Options in a question.", MAX_OPTIONS),
    _limit("prompt_tokens", "Tokens in one question's prompt."),
    _limit("request_tokens", "Tokens in all of a request's prompts."),
    model=ANSWER_FLAGS,
)
def serve(given: Given) -> None:
    """Answer requests over HTTP, for the TypeSafe SDKs and a playground.

    Set DECISION_API_KEY to require that key of clients.
    """
    from decision.cli import output

    def ready(model: str, url: str) -> None:
        from decision.serve.access import key_from_environment

        has_key = bool(key_from_environment())
        output.note(f"Serving {model} at {url}")
        output.note(f"Open that address for the playground. Clients need {'the' if has_key else 'no'} key.")
        output.next_step(_client_settings(url, has_key=has_key), "for the SDKs")

    api.serve(**given.keywords, ready=ready)


def _client_settings(url: str, *, has_key: bool) -> str:
    if sys.platform == "win32":  # For PowerShell.
        key = "$env:DECISION_API_KEY" if has_key else '"unused"'
        return f'$env:TYPESAFE_BASE_URL = "{url}"; $env:TYPESAFE_API_KEY = {key}'
    key = '"$DECISION_API_KEY"' if has_key else "unused"
    return f"export TYPESAFE_BASE_URL={url} TYPESAFE_API_KEY={key}"
