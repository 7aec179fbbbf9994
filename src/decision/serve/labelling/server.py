"""Serving the page, and the three routes that it calls."""

import logging
import secrets
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from decision.core.questions import as_text
from decision.label.answers import TagAnswers
from decision.label.session import Session
from decision.label.status import Status
from decision.label.workflow import Labelling
from decision.serve.access import Access, is_loopback
from decision.serve.gateway import Gateway
from decision.serve.metrics import Metrics
from decision.serve.refusals import Refusal
from decision.support.errors import InputError

logger = logging.getLogger(__name__)

_FILES = {
    "/": ("labelling/index.html", "text/html"),
    "/style.css": ("labelling/style.css", "text/css"),
    "/page.js": ("labelling/page.js", "text/javascript"),
    "/icon.svg": ("playground/icon.svg", "image/svg+xml"),
}


class _Answer(BaseModel):
    text: str
    question: str
    words: list[str] | None


def create_page(labelling: Labelling, session: Session, access: Access) -> FastAPI:
    app = FastAPI(openapi_url=None)
    questions = {
        name: {
            "instructions": as_text(each.asked.instructions),
            "options": each.describe(),
            "several": isinstance(each, TagAnswers),
            "none": None if each.none is None else each.words[each.none],
        }
        for name, each in labelling.sheet.texts.questions.items()
    }

    def saved(change: Callable[[], None]) -> dict[str, Any]:
        try:
            change()
        except OSError as error:
            raise Refusal(500, f"the label could not be saved in {labelling.out}: {error.strerror}.") from None
        return session.view

    @app.get("/questions")
    async def get_questions() -> dict[str, Any]:
        return questions

    @app.get("/row")
    async def get_row() -> dict[str, Any]:
        return session.view

    @app.post("/label")
    def post_label(answer: _Answer) -> dict[str, Any]:
        return saved(lambda: session.answer(answer.text, answer.question, answer.words))

    @app.post("/undo")
    def post_undo() -> dict[str, Any]:
        return saved(session.undo)

    async def get_file(http: Request) -> Response:
        name, media_type = _FILES[http.scope["path"]]
        return Response((files("decision.serve") / name).read_bytes(), media_type=media_type)

    async def refuse(http: Request, error: Exception) -> Response:
        return (error if isinstance(error, Refusal) else Refusal(422, str(error))).response()

    for path in _FILES:
        app.add_route(path, get_file)
    for kind in (InputError, Refusal):
        app.add_exception_handler(kind, refuse)
    app.add_middleware(Gateway, access=access, metrics=Metrics(), open_paths=_FILES, counted_paths=())
    return app


def serve_page(
    labelling: Labelling, listener: socket.socket, ready: Callable[[str], None], finished: Callable[[Status], object]
) -> None:
    """Until a signal comes. Beyond this machine the page needs a key, which the URL that ``ready`` is given holds."""
    host, port = listener.getsockname()[:2]
    access = Access(None, True) if is_loopback(host) else Access(secrets.token_urlsafe(12), False)
    shown = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host

    def announce(status: Status) -> None:
        finished(status)
        logger.info("The sheet is finished: %s. Ctrl-C stops the page.", status.finished)

    session = Session(labelling, announce)
    app = create_page(labelling, session, access)
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None, timeout_graceful_shutdown=5))
    http = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    listener.listen()
    http.start()
    # The model keeps this thread, where a signal interrupts it. Whatever it was doing is done again.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            ready(f"http://{shown}:{port}/" + f"#{access.key}" * bool(access.key))
            session.work()
    finally:
        signal.signal(signal.SIGTERM, earlier)
        server.should_exit = True
        http.join()
