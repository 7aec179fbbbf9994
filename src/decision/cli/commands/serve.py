"""``decision serve``"""

import sys
from dataclasses import replace
from typing import Annotated, Any

import typer

from decision.cli.flags.model import with_answer_options
from decision.loading.options import ModelOptions
from decision.serve.limits import Limits
from decision.support.extras import missing_extra
from decision.support.limits import MAX_NESTING, MAX_OPTIONS, MAX_QUESTIONS, MAX_RECORD_BYTES

_EXTRA_MODULES = {"backports", "fastapi", "prometheus_client", "python_multipart", "starlette", "uvicorn"}


def _limit(text: str, most: int | None = None) -> Any:
    return typer.Option(metavar="N", min=1, max=most, help=text)


@with_answer_options
def serve(
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8000,
    max_queue: Annotated[int, _limit("Requests accepted at a time. More get status 429.")] = Limits.queue,
    max_body_bytes: Annotated[
        int | None, _limit("A body's size, decompressed. Default: 1 MiB, or 16 for images.", MAX_RECORD_BYTES)
    ] = None,
    max_nesting: Annotated[int, _limit("The depth of JSON in a state or question.", MAX_NESTING)] = Limits.nesting,
    max_questions: Annotated[int, _limit("Questions in a request.", MAX_QUESTIONS)] = Limits.questions,
    max_options: Annotated[int, _limit("Options in a question.", MAX_OPTIONS)] = Limits.options,
    max_prompt_tokens: Annotated[int, _limit("Tokens in one question's prompt.")] = Limits.prompt_tokens,
    max_request_tokens: Annotated[int, _limit("Tokens in all of a request's prompts.")] = Limits.request_tokens,
    *,
    options: ModelOptions,
) -> None:
    """Answer requests over HTTP, for the TypeSafe SDKs and a playground.

    Set DECISION_API_KEY to require that key of clients.
    """
    from decision.cli import output
    from decision.loading.load import build_decider

    try:
        from decision.serve.access import key_from_environment
        from decision.serve.server import bind, serve_until_signal
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _EXTRA_MODULES:
            raise
        raise missing_extra("serve", "decision serve") from None

    limits = Limits(
        queue=max_queue,
        body_bytes=max_body_bytes or Limits.body_bytes,
        nesting=max_nesting,
        questions=max_questions,
        options=max_options,
        prompt_tokens=max_prompt_tokens,
        request_tokens=max_request_tokens,
    )
    key = key_from_environment()
    with bind(host, port) as listener, build_decider(options) as decider:
        # Only for a local model, since a server would have to be asked.
        local = not options.remote and options.cascade_to is None
        if max_body_bytes is None and local and decider.scorer.image_obstacle() is None:
            limits = replace(limits, body_bytes=MAX_RECORD_BYTES)

        def ready(url: str) -> None:
            output.note(f"Serving {decider.model} at {url}")
            output.note(f"Open that address for the playground. Clients need {'the' if key else 'no'} key.")
            output.next_step(_client_settings(url, has_key=bool(key)), "for the SDKs")

        serve_until_signal(decider, listener, limits, key, ready)


def _client_settings(url: str, *, has_key: bool) -> str:
    if sys.platform == "win32":  # For PowerShell.
        key = "$env:DECISION_API_KEY" if has_key else '"unused"'
        return f'$env:TYPESAFE_BASE_URL = "{url}"; $env:TYPESAFE_API_KEY = {key}'
    key = '"$DECISION_API_KEY"' if has_key else "unused"
    return f"export TYPESAFE_BASE_URL={url} TYPESAFE_API_KEY={key}"
